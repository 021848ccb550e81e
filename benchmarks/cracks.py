"""Crack scoring and episodes, beside the plain NumPy and Pillow ways."""

import os
from functools import cache, partial
from pathlib import Path

import evaluate
import numpy as np
from PIL import Image

import segdata
from benchmarks.harness import Bench
from segdata.builders.crack_drawing import draw_crack
from segdata.builders.darkness_filter import darkness_filter
from segdata.metrics.benchmarks.cracknex import CrackMetric
from segdata.sampling.drawing import Pool, draw_episodes

DISTINCT = 143


def run(bench: Bench) -> None:
    _arrays(bench, bench.pick(41, 2000))
    _files(bench, bench.pick(41, 1500))
    _episodes(bench, *bench.pick((20, 8), (102, 41), (1020, 410)))
    queries, supports = (
        [f"{kind}{n}" for n in range(bench.pick(count // 10, count))] for kind, count in (("q", 1500), ("s", 9000))
    )
    [drawn] = bench.time(lambda: draw_episodes(queries, Pool(supports), "cross_light", [1, 5], range(5)))
    bench.report("drawing 1-shot and 5-shot episodes, 5 seeds", 10 * len(queries), drawn, under_seconds=2)


@cache
def _sample(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A photo, its mask and a speckled prediction, as the darkness filter gives on LCSD."""
    photo, mask = draw_crack(1000 + number, 400, brightness=12)
    return (
        photo,
        mask,
        darkness_filter(photo) | (darkness_filter(photo[::-1]) & darkness_filter(photo[:, ::-1])),
    )


def write_lcsd(folder: Path, train: int, test: int) -> Path:
    """In the Hub's layout, with predictions/ beside it. Past DISTINCT samples, files repeat as hard links."""
    for number in range(train + test):
        photo, mask, guess = _sample(number % DISTINCT)
        split = "val" if number < test else "train"
        files = {
            f"source/{split}/image/c{number}.jpg": photo,
            f"source/{split}/mask/c{number}.png": mask * np.uint8(255),
        }
        files |= {f"predictions/c{number}.png": guess * np.uint8(255)} if split == "val" else {}
        for kind, (name, pixels) in enumerate(files.items()):
            first = folder / f"{number % DISTINCT}-{kind}{name[-4:]}"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not first.exists():
                Image.fromarray(pixels).save(first)
            os.link(first, folder / name)
    return folder


def _recipe(guesses, truths) -> dict[str, float]:
    ious = []
    for guess, truth in zip(guesses, truths, strict=True):
        union = np.logical_or(guess, truth).sum()
        ious.append(np.logical_and(guess, truth).sum() / union if union else 1)
    return {"miou": np.mean(ious)}


def _opened(folder: Path, names: list[str]):
    return (np.asarray(Image.open(folder / name)) for name in names)


def _arrays(bench: Bench, count: int) -> None:
    core, metric = CrackMetric(), evaluate.load(segdata.metric_path("cracknex_eval"))

    def counted(guesses, truths):
        return core.headline(
            core.settle([core.count_pair(*pair, {}) for pair in zip(guesses, truths, strict=True)]).rows
        )

    def batched(guesses, truths):
        return metric.compute(predictions=guesses, references=truths)

    def added(guesses, truths):
        for guess, truth in zip(guesses, truths, strict=True):
            metric.add(prediction=guess, reference=truth)
        return metric.compute()

    for kind, one in (("bool", True), ("uint8", np.uint8(255))):
        distinct = [[_sample(number)[side] * one for number in range(DISTINCT)] for side in (2, 1)]
        masks = [[side[number % DISTINCT] for number in range(count)] for side in distinct]
        for name, way, target in (
            ("counting", counted, 2),
            ("compute()", batched, 1.5),
            ("add()", added, 1.5),
        ):
            timings = bench.agreeing(partial(way, *masks), partial(_recipe, *masks), 1e-12, repeat=5)
            bench.report(f"cracknex_eval {name}, {kind} arrays", count, *timings, "NumPy recipe", at_least=target)


def _files(bench: Bench, count: int) -> None:
    folder = write_lcsd(Path("files"), 0, count)
    guesses, truths = folder / "predictions", folder / "source/val/mask"

    def plain():
        names = [path.name for path in truths.iterdir()]
        return _recipe(_opened(guesses, names), _opened(truths, names))

    ours = partial(segdata.score, guesses, references=truths, metric="cracknex_eval", intervals=False)
    bench.report(
        "segdata.score, crack PNGs",
        count,
        *bench.agreeing(ours, plain, 1e-12, repeat=5),
        "Pillow and the recipe",
        at_least=2,
    )


def _episodes(bench: Bench, train: int, test: int) -> None:
    source = write_lcsd(Path("episodes"), train, test) / "source"
    segdata.prepare("lcsd", source=source, name="bench_episodes")
    drawn = segdata.episodes("bench_episodes", shots=5)["episodes"]

    def plain():
        for episode in drawn:
            for split, id_ in [("val", episode["query"]), *(("train", id_) for id_ in episode["supports"])]:
                np.asarray(Image.open(source / f"{split}/image/{id_}.jpg"))
                np.asarray(Image.open(source / f"{split}/mask/{id_}.png"))

    timings = bench.time(lambda: sum(1 for _ in segdata.EpisodeSampler("bench_episodes", shots=5)), plain)
    bench.report("EpisodeSampler, 5-shot, first pass", len(drawn), *timings, "decoding each file each time", at_least=5)
