"""The other commands as whole processes, with their Python twins, and the batch reader."""

import os
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import segdata
from benchmarks import parking_data
from benchmarks.cracks import write_lcsd
from benchmarks.harness import Bench
from segdata.builders.crack_drawing import jpeg_bytes
from segdata.builders.imagenet_s.lists import PATHS
from tests.making import tar_bytes, write_tree
from tests.servers.hub import Hub


def run(bench: Bench) -> None:
    if bench.size == "real":
        bench.report("segdata --help", 1, bench.command("--help", repeat=5), under_seconds=0.3)
        bench.report("segdata demo", 4, bench.command("demo"))
    _lcsd(bench, *bench.pick((20, 8), (102, 41), (1020, 410)))
    _batches(bench, bench.pick(100, 1262, 12_617))
    # Ten times ImageNet's names would take an hour, so the three sizes are a hundredth, a tenth and the whole.
    _imagenet_train(bench, bench.pick(11_833, 1_183_322, 118_332))


def _lcsd(bench: Bench, train: int, test: int) -> None:
    folder, rows = write_lcsd(Path("lcsd"), train, test), train + test
    source, guesses = folder / "source", folder / "predictions"
    against = {"dataset": "lcsd"}
    # The command, its arguments, its options, its items, and what to undo between it and its twin.
    steps = [
        ("prepare", ["lcsd"], {"source": source}, rows, lambda: segdata.remove("lcsd")),
        ("prepare", ["lcsd"], {}, rows, None),
        ("validate", ["lcsd"], {}, rows, None),
        ("list", [], {}, 4, None),
        ("link", [], {}, 4, None),
        ("episodes", ["lcsd"], {"out": "episodes.json"}, 10 * test, None),
        ("score", [guesses], against, test, None),
        ("score", [guesses], against | {"html": "report.html"}, test, None),
        ("compare", [guesses, source / "val/mask"], against, test, None),
        ("show", ["lcsd"], {"html": "data.html"}, rows, None),
        ("export", ["lcsd", "exported"], {}, rows, lambda: shutil.rmtree("exported")),
        ("publish", ["lcsd"], {"repo": "bench/lcsd"}, rows, None),
        ("remove", ["lcsd"], {}, rows, lambda: segdata.prepare("lcsd", source=source)),
    ]
    with (
        Hub() as hub,
        patch.dict(os.environ, HF_ENDPOINT=hub.url, HF_TOKEN="hf_bench", HF_HUB_OFFLINE="0"),
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", False),
    ):
        for command, arguments, options, items, undo in steps:
            flags = [word for name, value in options.items() for word in (f"--{name}", value)]
            task = command + {
                "prepare": ", nothing changed" * (not options),
                "score": " --html" * ("html" in options),
            }.get(command, "")
            process = bench.command(command, *arguments, *flags, repeat=3 if task == "score" else 1)
            bench.report(f"segdata {task}, LCSD", items, process, under_seconds=1 if task == "score" else None)
            if undo:
                undo()
            [twin] = bench.time(partial(getattr(segdata, command), *arguments, **options), repeat=1)
            bench.report(f"segdata.{task}, LCSD", items, twin)


def _batches(bench: Bench, count: int) -> None:
    parking_data.write_hub_files(Path("hub"), count, 512)
    segdata.prepare("parkseg12k", source="hub", name="bench_batches")
    stock = segdata.load("bench_batches", "published", "train").shuffle(0)

    def plain():
        for batch in stock.iter(16):
            np.stack([np.dstack([rgb, nir]) for rgb, nir in zip(batch["image"], batch["nir"], strict=True)])
            np.stack(batch["mask"])

    timings = bench.time(lambda: sum(1 for _ in segdata.BatchReader("bench_batches", "published")), plain, repeat=1)
    bench.report("BatchReader, 512x512 four-band, first pass", len(stock), *timings, "stock datasets", at_least=2)
    segdata.remove("bench_batches")


def _imagenet_train(bench: Bench, count: int) -> None:
    photo, wnids = jpeg_bytes(np.zeros((8, 8, 3), np.uint8)), [f"n{number:08}" for number in range(919)]
    source = write_tree(Path("imagenet"), {PATHS["categories"].format(919): "\n".join(wnids)})
    for at, wnid in enumerate(wnids):
        write_tree(
            source,
            {f"{wnid}.tar": tar_bytes({f"{wnid}_{number}.JPEG": photo for number in range(at, count, 919)})},
        )
    words = ("--config", "s919", "--splits", "train", "--source", source, "--name", "bench_train")
    bench.report(
        "segdata prepare imagenet_s, train, tars of 8x8 photos",
        count,
        bench.command("prepare", "imagenet_s", *words),
    )
