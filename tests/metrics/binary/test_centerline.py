import evaluate
import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import skeletonize, thin

import segdata
from segdata.metrics.binary.centerline import Centerline

KEYS = list(Centerline.TITLES)


def load(metric="cracknex_eval", **options):
    return evaluate.load(segdata.metric_path(metric), scores=["centerline"], **options)


def scores(predictions, references, **options):
    result = load(**options).compute(predictions=list(predictions), references=list(references))
    return {key: result[key] for key in KEYS}


def blobs(count, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(count, 48, 60)), (0, 2, 2)) > 0.1


def by_the_definitions(predictions, references, line_radius=4, tolerance=2):
    def near(ones, others, radius):
        pairs = zip(ones, others, strict=True)
        return sum((one & (ndimage.distance_transform_edt(~other) <= radius)).sum() for one, other in pairs)

    predicted_lines, true_lines = [thin(mask) for mask in predictions], [thin(mask) for mask in references]
    found = near(true_lines, predicted_lines, line_radius)
    false = np.sum(predicted_lines) - near(predicted_lines, true_lines, line_radius)
    shares = [
        (predicted[skeletonize(true)].mean(), true[skeletonize(predicted)].mean())
        for predicted, true in zip(predictions, references, strict=True)
    ]
    precision = near(predictions, references, tolerance) / np.sum(predictions)
    recall = near(references, predictions, tolerance) / np.sum(references)
    return {
        "cl_iou": found / (np.sum(true_lines) + false),
        "cl_dice": np.mean([2 * a * b / (a + b) for a, b in shares]),
        "tolerant_precision": precision,
        "tolerant_recall": recall,
        "tolerant_f1": 2 * precision * recall / (precision + recall),
    }


@pytest.mark.parametrize("metric", ["cracknex_eval", "parkseg12k_eval"])
def test_the_scores_follow_their_definitions(metric):
    predictions, references = blobs(4, seed=0), blobs(4, seed=1)
    assert scores(predictions, references, metric=metric) == pytest.approx(by_the_definitions(predictions, references))


def test_the_radii_are_options_and_are_in_the_signature():
    predictions, references = blobs(2, seed=0), blobs(2, seed=1)
    metric = load(centerline_radius=1.5, tolerance_radius=7)
    result = metric.compute(predictions=list(predictions), references=list(references))
    assert {key: result[key] for key in KEYS} == pytest.approx(by_the_definitions(predictions, references, 1.5, 7))
    assert "centerline_radius=1.5,tolerance_radius=7" in result["signature"]


@pytest.mark.parametrize("radius", [-1, 51, float("nan"), "wide"])
def test_a_radius_out_of_range_is_refused(radius):
    with pytest.raises(segdata.UsageError, match="tolerance_radius"):
        scores(blobs(1, seed=0), blobs(1, seed=1), tolerance_radius=radius)


def test_a_line_found_one_pixel_to_the_side_is_forgiven():
    reference = np.zeros((20, 20), bool)
    reference[:, 10] = True
    result = load().compute(predictions=[np.roll(reference, 1)], references=[reference])
    assert (result["crack_iou"], result["cl_dice"], result["cl_iou"], result["tolerant_f1"]) == (0, 0, 1, 1)


def test_two_empty_masks_score_1_and_one_scores_0():
    [mask], empty = blobs(1, seed=0), np.zeros((48, 60), bool)
    assert scores([empty], [empty]) == scores([mask, empty], [mask, empty]) == dict.fromkeys(KEYS, 1)
    assert scores([empty], [mask]) == scores([mask], [empty]) == dict.fromkeys(KEYS, 0)


def test_what_is_predicted_on_ignored_pixels_changes_nothing():
    predictions, references = blobs(3, seed=0), blobs(3, seed=1)
    marked = references.astype(np.uint8)
    marked[:, :20] = 255
    marked[2] = 255
    expected = by_the_definitions(predictions[:2, 20:], references[:2, 20:])
    assert scores(predictions, marked, ignore_index=255) == pytest.approx(expected)


def test_episodes_get_the_scores_with_intervals(tiny):
    metric, pairs = load(), {}
    for episode in segdata.EpisodeSampler("tiny", shots=1, num_seeds=2):
        reference = episode.query.mask > 0
        prediction = np.roll(reference, int(episode.query.id[1:]), axis=1)
        metric.add(prediction=prediction, episode=episode)
        pairs[episode.query.id] = prediction, reference
    result = metric.compute(intervals=True)["by_shots"]["1"]
    expected = by_the_definitions(*zip(*pairs.values(), strict=True))
    assert {key: result[key] for key in KEYS} == pytest.approx(expected)
    low, high = result["intervals"]["tolerant_f1"]
    assert low < expected["tolerant_f1"] < high
