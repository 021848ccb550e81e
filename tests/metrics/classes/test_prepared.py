"""Scoring datasets of classes from the store, whose masks hold indices whatever their source stored."""

import numpy as np
import pytest

import segdata
from tests.making import image_bytes, write_tree
from tests.metrics.classes.shapes import NAMES, classes_of, dataset_files

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
IDS = [1, 2, 3, 4, 0]
# Black and white are classes here, as 0 and 255 are not in a prepared mask.
COLOURS = [(255, 255, 255), (0, 0, 0), (9, 90, 200), (200, 9, 9), (1, 2, 3)]


def prepare(folder, stored):
    values = [value if isinstance(value, int) else "#" + bytes(value).hex() for value in stored]
    table = "".join(
        f"{name},{value}\n" for name, value in zip(["name", *NAMES, "ignore"], ["value", *values], strict=True)
    )
    write_tree(folder, {"classes.csv": table})
    source = write_tree(folder / "source", dataset_files(stored))
    segdata.prepare("folder", name="mine", source=source, labels=folder / "classes.csv")


def score(folder, values, **options):
    files = {f"{n}.png": image_bytes(np.array(values, np.uint8)[classes_of(n)]) for n in range(12, 16)}
    return segdata.score(write_tree(folder / "predictions", files), "mine", split="test", intervals=False, **options)


def test_predictions_hold_indices_or_with_the_option_the_sources_ids(tmp_path, semantic):
    prepare(tmp_path, IDS)
    found = score(tmp_path, [0, 1, 2, 3, 0], out=tmp_path / "result.json")
    assert (found["per_class_iou"], found["class_names"]) == ([1] * 4, NAMES)
    with pytest.raises(segdata.DataError, match='`prediction_ids` as "stored"'):
        score(tmp_path, IDS)
    stored = score(tmp_path, IDS, prediction_ids="stored")
    assert (stored["miou"], stored["signature"]) == (1, found["signature"])
    assert segdata.score(tmp_path / "result.json", subset=["12", "13"])["miou"] == 1

    metric = semantic.load(dataset="mine")
    for row in segdata.load("mine", split="test"):
        metric.add(prediction=np.zeros((64, 64), int), row=row)
    assert metric.compute()["per_class_iou"] == score(tmp_path, [0] * 5)["per_class_iou"]


@pytest.mark.parametrize("habit", [{"ignore_index": 0}, {"ignore_index": 255}, {"reduce_zero_label": True}])
def test_options_that_describe_the_source_change_nothing(tmp_path, habit):
    prepare(tmp_path, IDS)
    assert score(tmp_path, [0, 1, 2, 3, 0], **habit)["per_class_iou"] == [1] * 4


def test_predictions_that_leave_out_an_ignored_class_0_are_refused(tmp_path):
    segdata.prepare("folder", name="mine", source=write_tree(tmp_path / "source", dataset_files(IDS)), ignore_index=0)
    with pytest.raises(segdata.DataError, match=r"100\.0% are right with 1 added"):
        score(tmp_path, [0, 1, 2, 3, 0])
    assert score(tmp_path, IDS)["miou"] == 1
    assert score(tmp_path, [0, 1, 2, 3, 0], prediction_ids="index")["miou"] == 0
    assert score(tmp_path, [1] * 5)["caveats"] == []


def test_predictions_that_count_from_1_are_refused(tmp_path):
    prepare(tmp_path, COLOURS)
    with pytest.raises(segdata.DataError, match=r"100\.0% are right with 1 taken"):
        score(tmp_path, IDS)


def test_a_colour_coded_dataset_takes_colours_or_indices(tmp_path):
    prepare(tmp_path, COLOURS)
    assert score(tmp_path, COLOURS)["per_class_iou"] == score(tmp_path, [0, 1, 2, 3, 0])["per_class_iou"] == [1] * 4


def test_mean_iou_takes_the_classes_and_the_ignored_pixels_from_the_dataset(tmp_path):
    prepare(tmp_path, IDS)
    assert score(tmp_path, [0, 1, 2, 3, 0], metric="mean_iou")["per_category_iou"] == [1] * 4
    with pytest.raises(segdata.UsageError, match="semantic_eval"):
        score(tmp_path, [0, 1, 2, 3, 0], metric="luss_eval")
