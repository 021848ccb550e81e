"""What a researcher would write for a scene that fits in memory."""

import json
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from pyproj import Transformer
from rasterio.features import shapes


def predict(bench, model, scene, out, tuned, size=512, overlap=64):
    """Overlapping windows, weighted towards their middles.

    The plain script leaves rasterio at its defaults and calls the model in a loop. The `tuned` one gives GDAL every
    core, compresses at the quickest level as segdata does, and calls the model from a thread for each core.
    """
    threads = {"num_threads": "all_cpus"} if tuned else {}
    with rasterio.open(scene, **threads) as file:
        pixels, profile = np.moveaxis(file.read(), 0, -1), file.profile
    height, width, _ = pixels.shape
    ramp = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) + 1, overlap).astype(np.float32)
    weight = np.outer(ramp, ramp)
    total, weights = np.zeros((2, height, width), np.float32)
    tops, lefts = ([*range(0, length - size, size - overlap), length - size] for length in (height, width))

    def predict_row(top):
        for left in lefts:
            window = slice(top, top + size), slice(left, left + size)
            total[window] += model(pixels[window][None])[0] * weight
            weights[window] += weight

    if tuned:
        # Rows of windows that overlap must not be added at the same time.
        for first in range(3):
            bench.shared(predict_row, tops[first::3])
    else:
        for top in tops:
            predict_row(top)
    profile = {key: profile[key] for key in ("driver", "width", "height", "crs", "transform")}
    options = {"tiled": True, "compress": "deflate"} | ({"zlevel": 1, **threads} if tuned else {})
    with rasterio.open(out, "w", count=1, dtype="uint8", **profile, **options) as file:
        file.write((total >= 0.5 * weights).view(np.uint8), 1)


def polygons(path, out):
    """rasterio traces on one thread, and holds Python's lock while it does."""
    with rasterio.open(path, num_threads="all_cpus") as file:
        mask, transform, crs = file.read(1), file.transform, file.crs
    lots = np.array([shapely.geometry.shape(outline) for outline, _ in shapes(mask, mask > 0, transform=transform)])
    areas = shapely.area(lots)
    if out.endswith(".gpkg"):
        Path(out).unlink(missing_ok=True)
        pyogrio.raw.write(out, shapely.to_wkb(lots), [areas], ["area_m2"], crs=crs.to_wkt(), geometry_type="Polygon")
        return
    to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    geometries = shapely.to_geojson(shapely.transform(lots, to_degrees, interleaved=False))
    features = (
        f'{{"type": "Feature", "properties": {json.dumps({"area_m2": area})}, "geometry": {geometry}}}'
        for area, geometry in zip(areas, geometries, strict=True)
    )
    Path(out).write_text('{"type": "FeatureCollection", "features": [' + ",".join(features) + "]}")
