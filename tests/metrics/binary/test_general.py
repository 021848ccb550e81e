"""`binary_eval` against scikit-learn."""

import evaluate
import numpy as np
import pytest
from sklearn import metrics

import segdata


def compute(predictions, references, **options):
    metric = evaluate.load(segdata.metric_path("binary_eval"), **options)
    return metric.compute(predictions=list(predictions), references=list(references))


def test_every_score_is_scikit_learns_with_ignored_pixels_left_out():
    random = np.random.default_rng(0)
    references = random.choice(np.uint8([0, 1, 255]), (5, 20, 30), p=[0.7, 0.2, 0.1])
    predictions = np.uint8((references == 1) ^ (random.random(references.shape) < 0.2))
    result = compute(predictions, references, ignore_index=255)
    pooled = references[references != 255], predictions[references != 255]
    images = [(truth[truth != 255], guess[truth != 255]) for truth, guess in zip(references, predictions, strict=True)]
    expected = {
        "iou": metrics.jaccard_score(*pooled),
        "dice": metrics.f1_score(*pooled),
        "precision": metrics.precision_score(*pooled),
        "recall": metrics.recall_score(*pooled),
        "miou": metrics.jaccard_score(*pooled, average="macro"),
        "pixel_accuracy": metrics.accuracy_score(*pooled),
        "iou_per_image": np.mean([metrics.jaccard_score(*image) for image in images]),
        "dice_per_image": np.mean([metrics.f1_score(*image) for image in images]),
    }
    assert {key: result[key] for key in expected} == pytest.approx(expected)


def test_a_blank_prediction_scores_0_and_post_processing_drops_a_speck():
    reference = np.zeros((100, 100), np.uint8)
    reference[10:60, 10:60] = 1
    speckled = reference.copy()
    speckled[90, 90] = 1
    assert compute([np.zeros_like(reference)], [reference])["iou"] == 0
    result = compute([speckled], [reference], postprocess="holes", pixel_size=0.5)
    assert result["stages"]["raw"]["iou"] < result["iou"] == 1
