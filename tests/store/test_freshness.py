import shutil
from dataclasses import replace

import numpy as np
import pytest

import segdata
from segdata.builders.lcsd import Lcsd
from tests.making import crack_files, image_bytes, write_tree, zip_bytes

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
CORRECTED = {"val/mask/c008.png": image_bytes(np.eye(64, dtype=np.uint8) * 255)}


def is_stale(name="tiny"):
    [listed] = [entry for entry in segdata.list()["datasets"] if entry["name"] == name]
    return bool(listed["stale"])


def test_score_validate_list_and_load_say_that_the_masks_were_corrected(tiny, cli):
    write_tree(tiny, CORRECTED)
    assert "c008.png has changed" in " ".join(segdata.score(tiny / "val/mask", "tiny")["caveats"])
    assert "older than its source" in cli("validate", "tiny").out and "(stale)" in cli("list").out
    with pytest.warns(segdata.SegdataWarning, match="Run `segdata prepare tiny`"):
        segdata.load("tiny")
    cli("prepare", "tiny")
    result = segdata.score(tiny / "val/mask", "tiny")
    assert (result["miou"], result["caveats"], is_stale()) == (1, [], False)


@pytest.mark.parametrize(
    "use",
    [
        lambda: segdata.BatchReader("tiny"),
        lambda: segdata.EpisodeSampler("tiny", shots=1, training=True),
        lambda: segdata.export("tiny", "exported"),
        lambda: segdata.statistics("tiny"),
    ],
    ids=["batches", "training episodes", "export", "statistics"],
)
def test_whatever_reads_the_old_masks_says_so(tiny, use):
    write_tree(tiny, CORRECTED)
    with pytest.warns(segdata.SegdataWarning, match="c008.png has changed"):
        use()


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        (lambda source: write_tree(source, {"val/mask/new.png": b""}), True),
        (lambda source: (source / "val/mask/c008.png").unlink(), True),
        (lambda source: write_tree(source, {"predictions/c008.png": b"", "val/mask/.DS_Store": b""}), False),
        (shutil.rmtree, False),
    ],
    ids=["added", "deleted", "unrelated", "cleared away"],
)
def test_only_a_change_to_the_samples_makes_it_stale(tiny, change, stale):
    change(tiny)
    assert is_stale() == stale


def test_a_replaced_archive_is_noticed_and_its_neighbours_are_not(tmp_path):
    segdata.prepare("lcsd", source=write_tree(tmp_path, {"a.zip": zip_bytes(crack_files())}) / "a.zip", name="tiny")
    write_tree(tmp_path, {"other.zip": b""})
    assert not is_stale()
    write_tree(tmp_path, {"a.zip": zip_bytes(crack_files() | CORRECTED)})
    assert is_stale()


def test_a_new_recipe_rebuilds(tiny, monkeypatch):
    old_plan = Lcsd.plan

    def new_plan(job, found):
        plan = old_plan(job, found)
        return replace(plan, config=replace(plan.config, recipe="2"))

    monkeypatch.setattr(Lcsd, "plan", staticmethod(new_plan))
    result = segdata.prepare("tiny")
    assert (result["status"], result["configs"]["default"]["recipe"]) == ("prepared", "2")
    assert segdata.prepare("tiny")["status"] == "unchanged"


def test_a_mask_that_is_corrected_while_the_dataset_is_prepared_makes_it_stale(tmp_path, monkeypatch):
    source, build = write_tree(tmp_path / "source", crack_files()), Lcsd.build

    def build_and_correct(*arguments):
        made = build(*arguments)
        write_tree(source, CORRECTED)
        return made

    monkeypatch.setattr(Lcsd, "build", build_and_correct)
    segdata.prepare("lcsd", source=source, name="tiny")
    assert is_stale()
