"""SEGDATA_HOME may be a folder in use. Nothing in it is deleted or overwritten unless segdata made it."""

import os
import shutil
from pathlib import Path

import datasets
import pytest

import segdata
from segdata.common.workers import Workers
from segdata.files.tree import Sources
from segdata.preparing.plan import Job
from segdata.store.paths import dataset_folder, home
from tests.making import crack_files, read_tree, write_tree
from tests.servers.files import FileServer

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")


def fetch(server, name, **checks):
    job = Job("lcsd", "lcsd", None, [], None, Sources([]), Workers())
    return job.fetch_url(f"{server.url}/{name}", name, **checks)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("SEGDATA_MIRROR")
    with FileServer({"/list.txt": b"theirs", "/notes.txt": b"theirs"}) as running:
        yield running


def test_prepare_and_remove_leave_a_folder_in_use_as_it_was():
    mine = {"work/lcsd/model.pt": b"weights", "downloads/lcsd/paper.pdf": b"pdf", "prepared/lcsd/data/notes.txt": b"x"}
    mine |= {f"work/lcsd/source/{name}": content for name, content in crack_files().items()}
    write_tree(home(), mine)
    segdata.prepare("lcsd", source=home() / "work/lcsd/source")
    for path in dataset_folder("lcsd").rglob("*"):
        os.utime(path, (0, 0))
    assert segdata.prepare("lcsd")["status"] == "unchanged"
    assert len(segdata.remove("lcsd")["kept"]) == 2
    assert {name: held for name, held in read_tree(home()).items() if ".segdata-work" not in name} == mine


@pytest.mark.parametrize("file", ["downloads/thesis/chapter.tex", "prepared/thesis/README.md"])
def test_remove_does_not_take_a_users_folder_for_a_dataset(cli, file):
    write_tree(home(), {file: b"mine"})
    assert "Unknown dataset" in cli("remove", "thesis", status=2).err
    assert "thesis" not in cli("list").out and read_tree(home()) == {file: b"mine"}


def test_a_users_readme_in_the_datasets_place_stops_prepare(tmp_path):
    write_tree(home(), {"prepared/lcsd/README.md": b"mine"})
    with pytest.raises(segdata.UsageError, match="not segdata's"):
        segdata.prepare("lcsd", source=write_tree(tmp_path, crack_files()))
    assert read_tree(home()) == {"prepared/lcsd/README.md": b"mine"}


def test_a_download_never_replaces_a_users_file_and_only_downloads_are_removed(server):
    write_tree(home(), {"downloads/lcsd/notes.txt": b"mine"})
    with pytest.raises(segdata.DataError, match="segdata did not put it there"):
        fetch(server, "notes.txt", size=6)
    assert fetch(server, "list.txt")[0].read() == b"theirs"
    segdata.remove("lcsd")
    assert read_tree(home()) == {"downloads/lcsd/notes.txt": b"mine"}


def test_remove_takes_all_of_segdatas_own_files(tiny):
    list(segdata.BatchReader("tiny", cache=True))
    assert segdata.remove("tiny")["kept"] == [] and not dataset_folder("tiny").exists()


def test_a_project_that_was_copied_with_its_links_followed_links_again(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    segdata.link()
    assert datasets.load_dataset("segdata/tiny").num_rows == {"train": 8, "test": 4}
    segdata.prepare("tiny", source=write_tree(tiny, crack_files(test=5)), replace=True)
    assert datasets.load_dataset("segdata/tiny").num_rows == {"train": 8, "test": 5}
    assert segdata.validate("tiny")["ok"]


def test_save_split_does_not_overwrite_what_the_dataset_is_made_of(tiny):
    with pytest.raises(segdata.UsageError, match="would overwrite"):
        segdata.save_split("tiny", tiny / "val/mask/c008.png")
    assert read_tree(tiny) == crack_files()
