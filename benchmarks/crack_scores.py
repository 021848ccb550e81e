"""The groups `thresholds` and `centerline` on the 282 real pairs of TUT, beside the ways that papers compute them."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import evaluate
import numpy as np
from PIL import Image
from skimage.morphology import disk, skeletonize, thin

import segdata
from benchmarks.harness import Bench

# The published model's hard scores take every level from 1 as crack.
THRESHOLD = 0.003
STEPS = np.arange(100)

Files = tuple[Path, Path]


def run(bench: Bench) -> None:
    pairs = _linked_pairs(bench, bench.pick(12, 282))
    cv2.setNumThreads(1)  # the peers' threads are the harness's
    score = partial(segdata.score, "predictions", references="references", metric="cracknex_eval", threshold=THRESHOLD)
    score(scores=["thresholds", "centerline"])  # loads the kernels, which the rows of whole commands include
    peers = {
        "thresholds": [("NumPy histograms", _histogram_recipe, 2, 3), ("a loop over 100 thresholds", _loops, 100, 1)],
        "centerline": [("scikit-image and OpenCV", _centerline_recipe, 20, 1)],
    }
    for group, recipes in peers.items():
        ours = partial(score, scores=group, intervals=False)
        [timing] = bench.time(ours, repeat=5)
        for name, recipe, target, repeat in recipes:
            # Ten times the slow peers would take a quarter of an hour.
            if bench.size != "tenfold" or repeat > 1:
                _, peer = bench.agreeing(ours, partial(recipe, bench, pairs), 1e-9, repeat)
                bench.report(f"segdata.score, {group}", len(pairs), timing, peer, name, at_least=target)
        [with_intervals] = bench.time(partial(score, scores=group))
        bench.report(f"segdata.score, {group}, with intervals", len(pairs), with_intervals)
        words = ["predictions", "--references", "references", "--metric", "cracknex_eval", "--scores", group]
        bench.report(f"segdata score, {group}", len(pairs), bench.command("score", *words, "--threshold", THRESHOLD))
        _through_evaluate(bench, group, pairs)


def _linked_pairs(bench: Bench, count: int) -> list[Files]:
    """Past the real pairs, they repeat."""
    real = sorted((bench.data / "tut/results").glob("*_pre.png"))
    pairs = []
    for folder in ("predictions", "references"):
        Path(folder).mkdir()
    for number in range(count):
        prediction = real[number % len(real)]
        pair = Path(f"predictions/{number}.png"), Path(f"references/{number}.png")
        os.symlink(prediction, pair[0])
        os.symlink(prediction.with_name(prediction.name.replace("_pre.", "_lab.")), pair[1])
        pairs.append(pair)
    return pairs


def _through_evaluate(bench: Bench, group: str, pairs: Sequence[Files]) -> None:
    metric = evaluate.load(segdata.metric_path("cracknex_eval"), scores=[group], threshold=THRESHOLD)
    distinct = [(levels / np.float32(255), truth) for levels, truth in map(_read, pairs[:282])]
    predictions, references = zip(*(distinct[number % 282] for number in range(len(pairs))), strict=True)
    [timing] = bench.time(lambda: metric.compute(predictions=list(predictions), references=list(references)))
    bench.report(f"compute(), {group}, float arrays", len(pairs), timing)


def _read(pair: Files) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(Image.open(pair[0])), np.asarray(Image.open(pair[1])) > 0


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), 1)


def _threshold_scores(pooled: np.ndarray, by_image: np.ndarray, for_ois: np.ndarray, for_miou: np.ndarray) -> dict:
    """Each argument is images by steps by (true positives, false positives, false negatives, true negatives)."""

    def f1(counts: np.ndarray) -> np.ndarray:
        return _share(2 * counts[..., 0], 2 * counts[..., 0] + counts[..., 1] + counts[..., 2])

    wrong = for_miou[..., 1] + for_miou[..., 2]
    ious = [_share(for_miou[..., right], for_miou[..., right] + wrong) for right in (0, 3)]
    return {
        "ods": f1(pooled.sum(axis=0)).max(),
        "ods_per_image": f1(by_image).mean(axis=0).max(),
        "ois": f1(for_ois).max(axis=1).mean(),
        "best_miou_per_image": np.mean(ious, axis=(0, 1)).max(),
    }


def _histogram_recipe(bench: Bench, pairs: Sequence[Files]) -> dict:
    def counts(pair: Files) -> np.ndarray:
        levels, truth = _read(pair)
        on_crack = np.bincount(levels[truth], minlength=256)
        off_crack = np.bincount(levels.ravel(), minlength=256) - on_crack
        false_negatives, true_negatives = (each.cumsum()[255 * STEPS // 100] for each in (on_crack, off_crack))
        found = on_crack.sum() - false_negatives, off_crack.sum() - true_negatives
        return np.column_stack([*found, false_negatives, true_negatives])

    table = np.array(bench.shared(counts, pairs))
    return _threshold_scores(table, table, table, table)


def _loops(bench: Bench, pairs: Sequence[Files]) -> dict:
    """As SCSegamba's evaluator does it: each score cuts every image at every threshold, and sums masks of it."""

    def counts(arrays: tuple[np.ndarray, np.ndarray]) -> list[list[int]]:
        levels, truth = arrays
        found = []
        for step in STEPS:
            cut = levels / 255 > step / 100
            found.append([np.sum(cut & truth), np.sum(cut & ~truth), np.sum(~cut & truth), np.sum(~cut & ~truth)])
        return found

    arrays = bench.shared(_read, pairs)
    return _threshold_scores(*(np.array(bench.shared(counts, arrays)) for _ in range(4)))


def _centerline_recipe(bench: Bench, pairs: Sequence[Files]) -> dict:
    def near(one: np.ndarray, other: np.ndarray, radius: int) -> int:
        return np.count_nonzero(one & cv2.dilate(other.view(np.uint8), disk(radius)).view(bool))

    def counts(pair: Files) -> list[float]:
        levels, truth = _read(pair)
        guess = levels > 0
        true_line, guessed_line = thin(truth), thin(guess)
        found = near(true_line, guessed_line, 4)
        line_pixels = true_line.sum() + guessed_line.sum() - near(guessed_line, true_line, 4)
        recall, precision = _inside(skeletonize, truth, guess), _inside(skeletonize, guess, truth)
        cl_dice = 2 * recall * precision / (recall + precision) if recall + precision else 0
        return [found, line_pixels, cl_dice, near(guess, truth, 2), guess.sum(), near(truth, guess, 2), truth.sum()]

    found, line_pixels, cl_dice, right, guessed, recalled, true = np.sum(bench.shared(counts, pairs), axis=0)
    return {
        "cl_iou": found / line_pixels,
        "cl_dice": cl_dice / len(pairs),
        "tolerant_precision": right / guessed,
        "tolerant_recall": recalled / true,
    }


def _inside(thinning: Callable[[np.ndarray], np.ndarray], mask: np.ndarray, other: np.ndarray) -> float:
    skeleton = thinning(mask)
    return np.count_nonzero(skeleton & other) / max(np.count_nonzero(skeleton), 1)
