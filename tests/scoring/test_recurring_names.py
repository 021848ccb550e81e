"""A file name that recurs in two splits gives ids that start with the split."""

import numpy as np
import pytest
from PIL import Image

import segdata


def test_predictions_under_the_bare_names_get_advice_that_leads_to_a_score(tmp_path):
    source, predictions = tmp_path / "source", tmp_path / "predictions"
    mask = Image.fromarray(np.tri(16, dtype=np.uint8) * 255)
    noise = np.random.default_rng(0)
    for split in ("train", "test"):
        for kind in ("images", "masks"):
            (source / split / kind).mkdir(parents=True)
        Image.fromarray(noise.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(source / split / "images/001.png")
        mask.save(source / split / "masks/001.png")
    segdata.prepare("folder", name="mine", source=source)
    predictions.mkdir()
    mask.save(predictions / "001.png")

    with pytest.raises(segdata.DataError, match=r"test_001\.png in place of 001\.png"):
        segdata.score(predictions, dataset="mine")
    (predictions / "001.png").rename(predictions / "test_001.png")
    assert segdata.score(predictions, dataset="mine")["iou"] == 1
