"""What a researcher would write without segdata. Run as a script, it decodes a folder of Parquet once."""

import io
import json
import sys
from pathlib import Path

import numpy as np


def numpy_scores(bench, count, guesses, truths):
    return _pooled(bench.shared(lambda pair: count(*pair), zip(guesses, truths, strict=True)))


def recipe_counts(guess, truth):
    """The recipe that circulates."""
    guess, truth = np.asarray(guess, bool), np.asarray(truth, bool)
    parking = (guess & truth).sum(), (guess | truth).sum()
    background = (~guess & ~truth).sum(), (~guess | ~truth).sum()
    return *parking, *background, (guess == truth).sum(), truth.size


def tuned_counts(guess, truth):
    """The least that NumPy can do. It checks no value, and makes no digest of the reference."""
    guess, truth = np.asarray(guess, bool), np.asarray(truth, bool)
    both, either = np.count_nonzero(guess & truth), np.count_nonzero(guess | truth)
    neither = truth.size - either
    return both, either, neither, truth.size - both, both + neither, truth.size


def _pooled(counts):
    totals = np.sum(counts, axis=0)
    parking, background, accuracy = totals[::2] / totals[1::2]
    return {"parking_iou": parking, "background_iou": background, "pixel_accuracy": accuracy}


def post_processed_scores(bench, folder):
    """The four steps on each tile, with one reprojection of each file and a spatial index."""
    import rasterio
    import shapely
    from rasterio.features import rasterize, shapes
    from rasterio.warp import transform_geom
    from shapely.geometry import Polygon, shape

    paths = sorted((folder / "predictions").glob("*.tif"))
    with rasterio.open(paths[0]) as file:
        crs = file.crs

    def read(name):
        features = json.loads((folder / f"{name}.geojson").read_text())["features"]
        moved = transform_geom("EPSG:4326", crs, [feature["geometry"] for feature in features])
        return [(shape(geometry), f["properties"]) for geometry, f in zip(moved, features, strict=True)]

    obstacles = [outline for outline, _ in read("buildings")]
    obstacles += [line.buffer(1.75 * int(tags["lanes"]), cap_style="flat") for line, tags in read("roads")]
    tree = shapely.STRtree(obstacles)

    def cleaned(path):
        with rasterio.open(path) as file:
            mask, transform = file.read(1), file.transform
        lots = []
        for geometry, _ in shapes(mask, mask > 0, transform=transform):
            lot = shape(geometry)
            lot = Polygon(lot.exterior, [hole for hole in lot.interiors if Polygon(hole).area >= 60])
            if lot.area >= 60:
                lot = lot.simplify(0.5)
                lots.append(lot.difference(shapely.union_all(tree.geometries[tree.query(lot)])))
        lots = [lot for lot in lots if not lot.is_empty]
        return rasterize(lots, mask.shape, transform=transform, dtype="uint8") if lots else np.zeros_like(mask)

    def reference(path):
        with rasterio.open(folder / "masks" / path.name) as file:
            return file.read(1)

    return _pooled(bench.shared(lambda path: tuned_counts(cleaned(path), reference(path)), paths))


def decode_once(folder):
    import pyarrow.parquet as pq
    from PIL import Image

    for path in sorted(folder.glob("*.parquet")):
        for batch in pq.ParquetFile(path).iter_batches(100):
            for row in batch.to_pylist():
                for cell in row.values():
                    np.asarray(Image.open(io.BytesIO(cell["bytes"])))


if __name__ == "__main__":
    decode_once(Path(sys.argv[1]))
