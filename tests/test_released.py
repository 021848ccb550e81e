"""What earlier releases stored must still open. The files under released/ are never made again."""

import shutil

import datasets
import pytest

import segdata
from segdata.builders.parkseg12k import Parkseg12k
from segdata.store.paths import home
from tests.conftest import ROOT
from tests.making import crack_files, write_tree

FORMAT_1 = ROOT / "tests/released/format-1"


def test_a_prepared_dataset_its_episodes_and_its_result(tmp_path):
    shutil.copytree(FORMAT_1 / "prepared", home() / "prepared")
    segdata.link()
    assert segdata.validate("tiny")["ok"]
    assert datasets.load_dataset("segdata/tiny").num_rows == {"train": 2, "test": 2}
    assert [episode.query.id for episode in segdata.EpisodeSampler.from_file(FORMAT_1 / "episodes.json")] == [
        "c002",
        "c003",
    ]
    masks = write_tree(tmp_path, crack_files(2, 2)) / "val/mask"
    assert segdata.compare(FORMAT_1 / "cracks-result.json", masks, "tiny")["miou"]["difference"] == 0


def test_a_result_of_class_masks(tmp_path):
    segdata.save_prediction([[0, 1, 1]], tmp_path / "a.png")
    found = segdata.compare(
        FORMAT_1 / "luss-result.json", tmp_path, references=tmp_path, metric="luss_eval", num_classes=2
    )
    assert (found["miou"]["a"], found["miou"]["b"]) == pytest.approx((1.5 / 3, 2 / 3))


def test_a_split_file(tmp_path):
    standin = Parkseg12k.standin(tmp_path)
    segdata.prepare(
        "parkseg12k", source=standin.source, name="lots", split_file=FORMAT_1 / "split.json", **standin.prepare_options
    )
    assert set(segdata.load("lots", split="test")["city"]) == {"Fairlea", "Glenrock"}
