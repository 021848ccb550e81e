import io
import os
import stat
import tarfile
import zipfile

import pytest

from segdata import DataError, SegdataWarning
from segdata.files.tree import Sources
from tests.making import read_tree, tar_bytes, write_tree, zip_bytes

FILES = {"a/é 1.png": b"one" * 999, "a/b/2.PNG": b"two", "empty": b""}
PACKED = {
    "x.zip": zip_bytes(FILES),
    "stored.zip": zip_bytes(FILES, zipfile.ZIP_STORED),
    "bzip2.zip": zip_bytes(FILES, zipfile.ZIP_BZIP2),
    "x.tar": tar_bytes(FILES),
    "x.tar.gz": tar_bytes({f"./{name}": content for name, content in FILES.items()}, "gz"),
    "x.TAR.XZ": tar_bytes(FILES, "xz"),
    "tars.tar": tar_bytes({"in.tar": tar_bytes(FILES)}),
    "zips.zip": zip_bytes({"in.zip": zip_bytes(FILES)}),
    "mixed.zip": zip_bytes({"in.tgz": tar_bytes(FILES, "gz")}, zipfile.ZIP_STORED),
    "macos.zip": zip_bytes(
        {"a/e~~ 1.png": FILES["a/é 1.png"], "a/b/2.PNG": b"two", "empty": b"", ".DS_Store": b""}
    ).replace(b"e~~", "e\u0301".encode()),
}


def contents(path):
    with Sources(path) as sources:
        return {entry.name: entry.read() for entry in sources.files}


@pytest.mark.parametrize("name", PACKED)
def test_archives_read_like_folders(tmp_path, name):
    write_tree(tmp_path, {name: PACKED[name]})
    assert contents(tmp_path) == contents(tmp_path / name) == {"é 1.png": b"one" * 999, "2.PNG": b"two", "empty": b""}
    assert list(read_tree(tmp_path)) == [name]


@pytest.mark.parametrize("pack", [zip_bytes, tar_bytes])
@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "/tmp/out.png", "..\\out.png", "C:\\out.png"])
def test_members_that_point_outside_are_refused(tmp_path, pack, name):
    write_tree(tmp_path, {f"in/x.{pack.__name__[:3]}": pack({name: b"x"})})
    with pytest.raises(DataError, match="points outside"):
        contents(tmp_path / "in")
    assert len(read_tree(tmp_path)) == 1


def test_links_in_archives_are_never_followed(tmp_path):
    (tmp_path / "secret").write_text("secret")
    with tarfile.open(tmp_path / "x.tar", "w") as tar, zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE):
            member = tarfile.TarInfo(f"link{kind.decode()}.png")
            member.type, member.linkname = kind, str(tmp_path / "secret")
            tar.addfile(member, io.BytesIO())
        link = zipfile.ZipInfo("link.png")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, str(tmp_path / "secret"))
    with pytest.warns(SegdataWarning, match="holds links"):
        assert contents([tmp_path / "x.tar", tmp_path / "x.zip"]) == {}


@pytest.mark.parametrize(
    ("name", "keep"), [("x.zip", 100), ("x.tar", 2000), ("x.tar", 4608), ("x.tar.gz", 100), ("x.zip", 0)]
)
def test_an_archive_that_is_cut_short_is_refused(tmp_path, name, keep):
    with pytest.raises(DataError, match="cut short"):
        contents(write_tree(tmp_path, {name: PACKED[name][:keep]}))


def test_a_flipped_byte_in_a_zip_member_is_noticed(tmp_path):
    with pytest.raises(DataError, match="CRC"):
        contents(write_tree(tmp_path, {"x.zip": PACKED["stored.zip"].replace(b"two", b"tw0")}))


def test_archives_nest_only_so_deep(tmp_path):
    data = b""
    for _ in range(6):
        data = zip_bytes({"x.zip": data})
    with pytest.raises(DataError, match="archives within archives"):
        contents(write_tree(tmp_path, {"x.zip": data}))


def test_a_broken_link_names_its_cause_and_a_pipe_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    assert contents(tmp_path) == {"pipe.png": b""}
    (tmp_path / "gone.png").symlink_to("nowhere")
    with pytest.raises(DataError, match="No such file"):
        contents(tmp_path)
