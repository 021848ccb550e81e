"""ParkSeg12k: scoring, post-processing, polygons and preparing, each beside a plain script."""

import shutil
from functools import partial

import evaluate
import numpy as np

import segdata
from benchmarks import parking_data, parking_peers

PEERS = [("NumPy recipe", parking_peers.recipe_counts, 3), ("NumPy, tuned", parking_peers.tuned_counts, None)]


def run(bench):
    score_arrays(bench)
    post_process(bench)
    prepare_parquet(bench)


def score_arrays(bench):
    count = bench.pick(100, 1262)
    # Past the real size the same arrays come round again, so that they fit in memory.
    pairs = [parking_data.lot_masks(seed) for seed in range(min(count, 1262))]
    metric = evaluate.load(segdata.metric_path("parkseg12k_eval"))
    for kind, one in (("bool", True), ("uint8", np.uint8(255))):
        guesses, truths = ([mask * one for mask in side] * (count // len(pairs)) for side in zip(*pairs, strict=True))
        for name, count_pair, target in PEERS:
            ours, plain = bench.agreeing(
                partial(metric.compute, predictions=guesses, references=truths),
                partial(parking_peers.numpy_scores, bench, count_pair, guesses, truths),
                1e-12,
            )
            bench.report(f"parkseg12k_eval, {kind} arrays", count, ours, plain, name, at_least=target)


def post_process(bench):
    side, buildings = bench.pick((5, 5_000), (20, 100_000), (63, 300_000))
    folder = bench.folder / "town"
    parking_data.write_town(folder, side, buildings)
    files = {name: folder / f"{name}.geojson" for name in ("buildings", "roads")}
    request = {"references": folder / "masks", "metric": "parkseg12k_eval", "postprocess": "paper", **files}
    # The script cleans each tile on its own, so it differs a little at their edges.
    ours, plain = bench.agreeing(
        lambda: segdata.score(folder / "predictions", intervals=False, **request),
        lambda: parking_peers.post_processed_scores(bench, folder),
        0.005,
        repeat=2,
    )
    task = f"segdata.score, post-processed, {buildings:,} buildings"
    bench.report(task, side**2, ours, plain, "rasterio and shapely script", at_least=2)
    flags = [word for name, value in request.items() for word in (f"--{name}", value)]
    bench.report("segdata score --postprocess paper", side**2, bench.command("score", folder / "predictions", *flags))
    traced = bench.command("polygons", folder / "predictions", "--out", "lots.geojson", *flags[4:])
    bench.report("segdata polygons --postprocess paper", side**2, traced)
    shutil.rmtree(folder)


def prepare_parquet(bench):
    # Ten times the real size would take 60 GB of disk, and edge matching grows with the square of the rows.
    count, size = bench.pick((300, 512), (12_617, 512), (40_000, 64))
    folder = bench.folder / "hub"
    parking_data.write_hub_files(folder, count, size)
    decoded = bench.process(parking_peers.__file__, folder)
    prepared = bench.command("prepare", "parkseg12k", "--source", folder)
    assert len(segdata.save_split("parkseg12k", "split.json")["rows"]) == 3
    task = f"segdata prepare parkseg12k, Parquet of {size}x{size} JPEG tiles"
    bench.report(task, count, prepared, decoded, "decoding it once with Pillow", at_least=1 / 1.5, under_mb=2000)
    segdata.remove("parkseg12k")
    shutil.rmtree(folder)
