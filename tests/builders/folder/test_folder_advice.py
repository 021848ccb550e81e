"""What `prepare folder` says of classes that may be misread, and where following it leads."""

import numpy as np
import pytest

import segdata
from segdata.errors import DataError
from tests.builders.folder.test_folder import COLOURS, MASKS, as_values, prepared, source, table
from tests.making import image_bytes, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")


def test_a_void_colour_is_pointed_out_and_can_be_ignored(tmp_path):
    rows = [f"{name},{r},{g},{b}\n" for name, (r, g, b) in zip(["a", "b", "c", "Void"], COLOURS, strict=True)]
    listed = {"class_dict.csv": "name,r,g,b\n" + "".join(rows)}
    folder = source(tmp_path / "in", lambda mask: image_bytes(COLOURS[mask]), **listed)
    assert "'Void' is scored as a class: if it marks unlabelled pixels, give --ignore-index 3." in prepared(folder)[1]
    mask, notes = prepared(folder, ignore_index=3)
    np.testing.assert_array_equal(mask, np.uint8([0, 1, 2, 255])[MASKS[0]])
    assert "is scored as a class" not in notes


def test_names_for_ids_that_start_at_1_lead_to_a_table(tmp_path):
    folder = source(tmp_path / "in", as_values(0, 1, 2, 3), **{"class_names.txt": "a\nb\nc\n"})
    with pytest.raises(DataError, match="start at 1 or skip numbers") as refusal:
        prepared(folder, ignore_index=0)
    assert "have no class" not in str(refusal.value)
    write_tree(tmp_path, {"table.csv": table(a=1, b=2, c=3, ignore=0)})
    mask, _ = prepared(folder, labels=tmp_path / "table.csv")
    np.testing.assert_array_equal(mask, np.uint8([255, 0, 1, 2])[MASKS[0]])


def test_skipped_ids_and_an_unread_list_of_classes_are_pointed_out(tmp_path):
    folder = source(tmp_path / "in", as_values(0, 2, 5, 7), **{"classes.csv": table(a=0, b=2, c=5, d=7)})
    notes = prepared(folder)[1]
    assert "No mask holds 4 of these ids" in notes and "classes.csv was not read" in notes
    np.testing.assert_array_equal(prepared(folder, labels=folder / "classes.csv")[0], MASKS[0])


@pytest.mark.parametrize("options", [{"ignore_index": 0}, {"foreground": 2}, {"tile_size": 32}])
def test_scores_on_an_export_compare_with_those_on_its_source(tmp_path, options):
    prepared(source(tmp_path / "in", as_values(0, 1, 2, 3)), **options)
    segdata.export("mine", tmp_path / "out")
    segdata.prepare("folder", source=tmp_path / "out", name="again")
    first, second = (segdata.score(tmp_path / "out/test/masks", name, intervals=False) for name in ("mine", "again"))
    assert first["signature"] == second["signature"]


@pytest.mark.parametrize(("suffix", "form"), [("png", {}), ("png", {"mode": "1"}), ("jpg", {"format": "JPEG"})])
def test_black_on_white_is_asked_about_and_either_answer_is_followed(tmp_path, suffix, form):
    line = np.zeros(MASKS[0].shape, bool)
    line[:, :4] = True
    folder = source(tmp_path / "in", lambda _: image_bytes(np.uint8(255) * ~line, **form), suffix)
    with pytest.raises(DataError, match="give --background 255"):
        prepared(folder)
    np.testing.assert_array_equal(prepared(folder, background=255)[0], line)
    np.testing.assert_array_equal(prepared(folder, background=0, replace=True)[0], ~line)


def test_one_test_image_has_no_range_and_show_searches_for_no_scenes(tmp_path, cli):
    prepared(source(tmp_path / "in", as_values(0, 1, 2, 3)))
    shown = cli("score", tmp_path / "in/test/masks", "--dataset", "mine").out
    assert "1 image\n" in shown and "Range" not in shown and "There is no interval" in shown
    assert "same scene" not in cli("show", "mine", "--html", tmp_path / "mine.html").err
