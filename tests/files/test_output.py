import os
import stat
import threading
from pathlib import Path

import pytest

from segdata import UsageError
from segdata.files.output import check_outputs, replacing, write_whole
from segdata.files.tree import Sources
from tests.making import write_tree, zip_bytes


def test_a_link_is_written_through_and_its_file_keeps_its_mode():
    write_tree(Path("shared"), {"result.json": "old"})
    os.chmod("shared/result.json", 0o600)
    os.symlink("shared/result.json", "link.json")
    write_whole("link.json", "new")
    assert os.path.islink("link.json") and Path("shared/result.json").read_text() == "new"
    assert stat.S_IMODE(os.stat("link.json").st_mode) == 0o600


def test_a_pipe_and_a_device_are_written_to_and_stay():
    os.mkfifo("pipe")
    heard = []
    reader = threading.Thread(target=lambda: heard.append(Path("pipe").read_text()))
    reader.start()
    write_whole("pipe", "through")
    reader.join()
    write_whole(os.devnull, "away")
    assert heard == ["through"] and Path("pipe").is_fifo() and Path(os.devnull).is_char_device()


def test_a_failure_leaves_the_old_file_and_nothing_else():
    write_whole("a.gpkg", "old")
    with pytest.raises(RuntimeError), replacing("a.gpkg") as partial:
        partial.write_text("half")
        raise RuntimeError
    assert os.listdir() == ["a.gpkg"] and Path("a.gpkg").read_text() == "old"


def test_an_output_under_a_file_is_refused_before_any_work():
    Path("results").write_text("old")
    with pytest.raises(UsageError, match="results is a file"):
        check_outputs({"out": "results/run/a.json"})


def test_a_name_that_ends_in_a_slash_is_a_folder():
    for write in (lambda: write_whole("results/", "x"), lambda: check_outputs({"out": "results/"})):
        with pytest.raises(UsageError, match="is a folder"):
            write()
    assert os.listdir() == []


@pytest.mark.parametrize("out", ["sub.zip", "./sub.zip", "soft.zip", "hard.zip", "roads.shp", "roads.dbf"])
def test_an_input_is_known_under_any_of_its_names(out):
    write_tree(Path.cwd(), {"sub.zip": zip_bytes({"a.png": "x"}), "roads.shp": "x", "roads.dbf": "x"})
    os.symlink("sub.zip", "soft.zip")
    os.link("sub.zip", "hard.zip")
    with Sources("sub.zip") as sources, pytest.raises(UsageError, match="--out would overwrite"):
        check_outputs({"out": out}, [*sources.files, "roads.shp"])


def test_two_outputs_may_not_be_one_file_but_an_earlier_output_may_be_replaced():
    with pytest.raises(UsageError, match="--out and --html both name"):
        check_outputs({"out": "r", "html": "./r"})
    write_tree(Path.cwd(), {"r": "earlier", "input": "x"})
    check_outputs({"out": "r", "html": None}, ["input"])
