import json
import shutil
from pathlib import Path

import evaluate
import numpy as np
import pytest

import segdata
from tests.conftest import ROOT
from tests.making import crack_files, write_tree

RANDOM = np.random.default_rng(0)
REFERENCES = RANDOM.random((24, 8, 8)) > 0.6
GOOD, BAD = (REFERENCES ^ (RANDOM.random(REFERENCES.shape) < noise) for noise in (0.1, 0.3))


@pytest.fixture
def metric():
    return evaluate.load(segdata.metric_path("cracknex_eval"))


def test_a_result_from_compute_is_shown_again_with_intervals(metric, cli):
    computed = metric.compute(predictions=GOOD, references=REFERENCES, out="good.json")
    assert segdata.score("good.json", intervals=False) == computed
    assert segdata.score("good.json") == metric.compute(predictions=GOOD, references=REFERENCES, intervals=True)
    assert r"\toprule" in cli("score", "good.json", "--format", "latex").out
    cli("score", "good.json", "--html", "report.html")
    assert f"{100 * computed['miou']:.2f}" in Path("report.html").read_text()
    assert "scored already" in cli("score", "good.json", "--threshold", 0.5, status=2).err


def test_pairs_without_ids_are_paired_by_their_references(metric):
    ids, order = [f"i{n}" for n in range(24)], RANDOM.permutation(24)
    metric.compute(predictions=BAD, references=REFERENCES, ids=ids, out="a.json")
    metric.compute(predictions=GOOD, references=REFERENCES, ids=ids, out="b.json")
    metric.compute(predictions=BAD, references=REFERENCES, out="bare a.json")
    metric.compute(predictions=GOOD[order], references=REFERENCES[order], out="bare b.json")
    wanted = segdata.compare("a.json", "b.json")["miou"]
    assert wanted["difference"] > 0.1 and wanted["p_value"] < 0.01
    assert segdata.compare("bare a.json", "bare b.json")["miou"] == wanted
    assert segdata.compare("a.json", "bare b.json")["miou"] == wanted


def test_both_sides_are_resampled_by_the_units_that_either_knows(metric):
    metric.compute(predictions=BAD, references=REFERENCES, out="a.json")
    metric.compute(predictions=GOOD, references=REFERENCES, units=np.arange(24) // 4, out="b.json")
    for sides in (("a.json", "b.json"), ("b.json", "a.json")):
        assert segdata.compare(*sides)["miou"]["p_value"] == 2 / 2**6


def test_images_can_be_left_out_of_a_saved_result(metric):
    metric.compute(predictions=GOOD, references=REFERENCES, ids=range(24), out="all.json")
    fewer = metric.compute(predictions=GOOD[2:], references=REFERENCES[2:], ids=range(2, 24), intervals=True)
    found = segdata.score("all.json", exclude="0,1")
    assert (found["miou"], found["intervals"], found["complete"]) == (fewer["miou"], fewer["intervals"], False)


def test_further_groups_are_saved_and_those_that_both_have_are_compared(metric):
    metric.compute(predictions=BAD, references=REFERENCES, out="plain.json")
    for name, predictions in (("a.json", BAD), ("b.json", GOOD)):
        result = metric.compute(predictions=predictions, references=REFERENCES, scores="centerline", out=name)
    assert segdata.compare("a.json", "b.json")["cl_dice"]["b"] == result["cl_dice"]
    assert "cl_dice" not in segdata.compare("plain.json", "b.json")


def test_an_edited_score_and_a_newer_format_are_refused(metric):
    metric.compute(predictions=GOOD, references=REFERENCES, out="good.json")
    held = json.loads(Path("good.json").read_text())
    for change, words in (({"result": held["result"] | {"miou": 1.0}}, "edited"), ({"format": 3}, "newer")):
        Path("changed.json").write_text(json.dumps(held | change))
        with pytest.raises(segdata.DataError, match=words):
            segdata.score("changed.json")


def test_the_name_that_a_user_chose_is_not_in_the_signature(tmp_path):
    source = write_tree(tmp_path, crack_files(2, 2))
    for name in ("mine", "yours"):
        segdata.prepare("lcsd", source=source, name=name)
        result = segdata.score(source / "val/mask", name, out=f"{name}.json")
        assert result["dataset"] == name and name not in result["signature"] and result["published"] == []
    shutil.copy(ROOT / "tests/released/format-1/cracks-result.json", "released.json")
    for other in ("yours.json", "released.json"):
        assert segdata.compare("mine.json", other)["miou"]["difference"] == 0
