"""Whole scenes: `predict_scene`, `polygons` and `score`, beside plain scripts and at a size that no memory holds."""

import shutil

import numpy as np
import pyogrio
import shapely

import segdata
from benchmarks import scenes_data, scenes_peers

PREDICT = "import segdata; segdata.predict_scene(lambda batch: batch[..., 3] < 72, 'huge/scene.tif', 'huge/mask.tif')"


def run(bench):
    in_memory(bench)
    past_memory(bench, bench.pick(4_000, 30_000, 60_000))


def model(batch):
    """What is dark in the near-infrared is paved."""
    return (batch[..., 3] < 72).astype(np.float32)


def in_memory(bench):
    side = bench.pick(2_048, 6_000, 12_000)
    for coding, options in (("uncompressed", {"compress": None}), ("deflate", {"predictor": 2})):
        scenes_data.write_real_scene("scene.tif", bench.data, side, **options)
        ours, plain, tuned = bench.time(
            lambda: segdata.predict_scene(model, "scene.tif", "ours.tif"),
            lambda: scenes_peers.predict(bench, model, "scene.tif", "plain.tif", tuned=False),
            lambda: scenes_peers.predict(bench, model, "scene.tif", "tuned.tif", tuned=True),
        )
        for peer in ("plain.tif", "tuned.tif"):
            assert np.array_equal(scenes_data.read("ours.tif"), scenes_data.read(peer))
        task = f"predict_scene, {coding} NAIP pixels"
        bench.report(task, side**2, ours, plain, "plain rasterio script", at_least=2)
        bench.report(f"{task}, beside a tuned script", side**2, ours, tuned, "the script on every core")

    scenes_data.write_mask("lots.tif", side)
    for suffix in ("gpkg", "geojson"):
        ours, plain = bench.time(
            lambda suffix=suffix: segdata.polygons("lots.tif", f"ours.{suffix}"),
            lambda suffix=suffix: scenes_peers.polygons("lots.tif", f"plain.{suffix}"),
        )
        found, expected = (shapely.from_wkb(pyogrio.raw.read(f"{name}.{suffix}")[2]) for name in ("ours", "plain"))
        assert len(found) == len(expected) and np.isclose(shapely.area(found).sum() / shapely.area(expected).sum(), 1)
        bench.report(f"polygons to .{suffix}, pixels", side**2, ours, plain, "rasterio and shapely script", at_least=2)


def past_memory(bench, side):
    folder = bench.folder / "huge"
    folder.mkdir()
    scenes_data.write_drawn_scene(folder / "scene.tif", folder / "labels.gpkg", folder / "zones.gpkg", side)
    size = f"{side:,} x {side:,} pixels"
    bench.report(f"predict_scene, {size}", side**2, bench.process("-c", PREDICT), under_mb=1000)
    traced = bench.command("polygons", "huge/mask.tif", "--out", "huge/lots.gpkg", "--zones", "huge/zones.gpkg")
    bench.report(f"segdata polygons --zones, {size}", side**2, traced, under_mb=1000)
    against = ("--references", "huge/labels.gpkg", "--metric", "binary_eval", "--scores", "objects")
    scored = bench.command("score", "huge/mask.tif", *against, "--out", "huge/result.json")
    assert segdata.score("huge/result.json", intervals=False)["iou"] > 0.7
    bench.report(f"segdata score against polygons, with objects, {size}", side**2, scored, under_mb=1000)
    shutil.rmtree(folder)
