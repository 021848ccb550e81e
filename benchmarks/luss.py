"""Every ImageNet-S score, beside peers that compute mIoU alone."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import evaluate
import imagecodecs
import numpy as np
import torch
from PIL import Image, ImageDraw
from torchmetrics.classification import MulticlassJaccardIndex

import segdata
from benchmarks.harness import Bench
from segdata.metrics import uncertainty
from segdata.metrics.benchmarks.luss import LussMetric
from segdata.metrics.units import Units

DISTINCT = 250


def run(bench: Bench) -> None:
    count = bench.pick(75, 752)
    plain = _arrays(bench, count, 50, 0, (4, 1))
    many = _arrays(bench, count, 919, 0, (4, 1))
    bench.report("luss_eval compute(), K = 919", count, many, plain, "the same at K = 50", at_least=1 / 1.2)
    _arrays(bench, count, 50, 0.02, (None, None))
    _arrays(bench, count // 5, 50, 1, (None, None))
    _files(bench, count, 0, (3, 1 / 1.3))
    _files(bench, count, 0.02, (None, None))
    count = bench.pick(752, 12_419)
    guesses, truths = _write(Path("whole"), count, 919, 0)
    flags = ("--references", truths, "--metric", "luss_eval", "--num-classes", 919)
    bench.report("segdata score, K = 919, with intervals", count, bench.command("score", guesses, *flags), under_mb=400)
    if bench.size != "tenfold":
        fitted = bench.command("score", guesses, *flags, "--match", "fit")
        bench.report("segdata score --match fit, K = 919", count, fitted, under_mb=400)
    metric = LussMetric(num_classes=919)
    distinct = [metric.count_pair(*_pair(number, 919, 0), {}) for number in range(DISTINCT * 4)]
    rows = [type(distinct[0])(distinct[number % len(distinct)].counts, 0) for number in range(count)]
    [timing] = bench.time(lambda: uncertainty.intervals(Units(metric, rows), resamples=1000))
    bench.report("1,000 resamples, K = 919", count, timing, under_seconds=3)
    _pair.cache_clear()


@cache
def _pair(number: int, classes: int, speckle: float) -> tuple[np.ndarray, np.ndarray]:
    """One to five ragged objects at ImageNet's usual sizes. The prediction moves them, and mistakes some."""
    random = np.random.default_rng(number)
    size = [(500, 375), (375, 500), (500, 333), (640, 480)][number % 4]
    guess, truth = (Image.new("I", size) for _ in range(2))
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    for _ in range(random.integers(1, 6)):
        label, other = (int(share * classes) + 1 for share in random.random(2))
        reach = random.uniform(25, 190) * (
            1 + sum(random.normal(0, 0.25 / k) * np.sin(k * angles + random.normal()) for k in range(2, 14))
        )
        outline = random.uniform(0.2, 0.8, 2) * size + reach[:, None] * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        ImageDraw.Draw(truth).polygon(outline.ravel().tolist(), 1000 if random.random() < 0.05 else label)
        moved = outline + random.normal(0, 6, 2) + random.normal(0, 2, outline.shape)
        ImageDraw.Draw(guess).polygon(moved.ravel().tolist(), label if random.random() < 0.7 else other)
    noisy = np.array(guess)
    spoiled = random.random(noisy.shape) < speckle
    noisy[spoiled] = random.integers(0, classes + 1, spoiled.sum())
    return noisy, np.array(truth)


def _bincount(pairs, classes: int) -> dict[str, float]:
    labels = classes + 1
    confusion = np.zeros(labels**2, np.int64)
    for guess, truth in pairs:
        kept = truth != 1000
        confusion += np.bincount(truth[kept] * labels + guess[kept], minlength=labels**2)
    confusion = confusion.reshape(labels, labels)
    shared = confusion.diagonal()
    return {"miou": (shared / np.maximum(confusion.sum(0) + confusion.sum(1) - shared, 1)).mean()}


def _kind(speckle: float) -> str:
    return f", {speckle:.0%} speckle" if speckle else ""


def _arrays(bench: Bench, count: int, classes: int, speckle: float, targets):
    pairs = [_pair(number % DISTINCT, classes, speckle) for number in range(count)]
    guesses, truths = zip(*pairs, strict=True)
    metric = evaluate.load(segdata.metric_path("luss_eval"), num_classes=classes)

    def jaccard():
        peer = MulticlassJaccardIndex(classes + 1, ignore_index=1000, validate_args=False)
        for guess, truth in pairs:
            peer.update(torch.from_numpy(guess), torch.from_numpy(truth))
        return peer.compute()

    def added():
        for guess, truth in pairs:
            metric.add(prediction=guess, reference=truth)
        return metric.compute()

    ours = partial(metric.compute, predictions=guesses, references=truths)
    batched, plain = bench.agreeing(ours, partial(_bincount, pairs, classes), 1e-12)
    if classes == 50:
        one_by_one, torched = bench.time(added, jaccard)
        task = f"luss_eval compute(), int32 arrays{_kind(speckle)}"
        bench.report(task, count, batched, torched, "torchmetrics, checks off", at_least=targets[0])
        bench.report(task, count, batched, plain, "np.bincount", at_least=targets[1])
        if not speckle:
            bench.report("luss_eval add(), int32 arrays", count, one_by_one, plain, "np.bincount", at_least=targets[1])
    return batched


def _write(folder: Path, count: int, classes: int, speckle: float) -> list[Path]:
    """As the authors' code saves them, with Pillow. Past DISTINCT pairs, files repeat as hard links."""
    sides = [folder / "predictions", folder / "references"]
    for at, side in enumerate(sides):
        side.mkdir(parents=True)
        for number in range(count):
            if number < DISTINCT:
                ids = _pair(number, classes, speckle)[at]
                Image.fromarray(np.dstack([ids % 256, ids // 256, 0 * ids]).astype(np.uint8)).save(
                    side / f"{number}.png"
                )
            else:
                os.link(side / f"{number % DISTINCT}.png", side / f"{number}.png")
    return sides


def _files(bench: Bench, count: int, speckle: float, targets) -> None:
    guesses, truths = _write(Path(f"files-{speckle}"), count, 50, speckle)

    def ids(path: Path) -> np.ndarray:
        rgb = np.asarray(Image.open(path))
        return rgb[..., 0] + 256 * rgb[..., 1].astype(np.int32)

    def plain():
        return _bincount(((ids(guesses / path.name), ids(path)) for path in truths.iterdir()), 50)

    def decode():
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(
                pool.map(
                    lambda path: imagecodecs.png_decode(path.read_bytes()).shape,
                    [*guesses.iterdir(), *truths.iterdir()],
                )
            )

    ours = partial(segdata.score, guesses, references=truths, metric="luss_eval", num_classes=50, intervals=False)
    scored, peer = bench.agreeing(ours, plain, 1e-12)
    task = f"segdata.score, ImageNet-S PNGs{_kind(speckle)}"
    bench.report(task, count, scored, peer, "Pillow and np.bincount", at_least=targets[0])
    bench.report(task, count, scored, *bench.time(decode), "decoding alone, on threads", at_least=targets[1])
