"""Scenes of any size, written a strip at a time from a pattern that repeats."""

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.features import shapes
from rasterio.windows import Window

from benchmarks.parking_data import SIZE, lot_masks

CRS, TRANSFORM = "EPSG:32616", rasterio.Affine(0.3, 0, 400_000, 0, -0.3, 4_400_000)
_TILES = 4


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def write_real_scene(path, data, side, **options):
    """The real NAIP chips, side by side."""
    chips = [read(chip) for chip in sorted((data / "geo/naip_cities").glob("*.tif"))]
    _write(path, np.block([chips[row * 7 : row * 7 + 7] for row in range(8)]), side, photometric="rgb", **options)


def write_mask(path, side):
    """A prediction with ragged edges, specks and holes."""
    _write(path, _lots(0)[None].view(np.uint8), side)


def write_drawn_scene(path, labels, zones, side):
    """A scene whose NIR is dark on a ragged prediction, with the true lots as polygons, and nine zones."""
    pattern = np.full((4, _TILES * SIZE, _TILES * SIZE), 140, np.uint8)
    pattern[3, _lots(0)] = 40
    _write(path, pattern, side, photometric="rgb", compress="zstd", zstd_level=1)

    truth = _lots(1)
    lots = np.array([shapely.geometry.shape(outline) for outline, _ in shapes(truth.view(np.uint8), truth)])
    corners = [(x, y) for x in range(0, side, len(truth)) for y in range(0, side, len(truth))]
    repeated = np.concatenate([shapely.transform(lots, lambda points, at=at: points + at) for at in corners])
    _write_polygons(labels, repeated[(shapely.bounds(repeated)[:, :2] < side).all(axis=1)])
    left, top = np.indices((3, 3)).reshape(2, -1) * side / 3
    _write_polygons(zones, shapely.box(left, top, left + side / 3, top + side / 3))


def _lots(which):
    """Predictions (0) or references (1), as one square."""
    return np.block([[lot_masks(row * _TILES + column)[which] for column in range(_TILES)] for row in range(_TILES)])


def _write(path, pattern, side, **options):
    bands, height, width = pattern.shape
    strip = np.tile(pattern, (1, 1, -(-side // width)))[:, :, :side]
    profile = {"tiled": True, "compress": "deflate", "num_threads": "all_cpus", "bigtiff": "if_safer"} | options
    with rasterio.open(path, "w", "GTiff", side, side, bands, CRS, TRANSFORM, "uint8", **profile) as file:
        for top in range(0, side, height):
            rows = min(height, side - top)
            file.write(strip[:, :rows], window=Window(0, top, side, rows))


def _write_polygons(path, in_pixels):
    on_map = shapely.transform(in_pixels, lambda points: np.column_stack(TRANSFORM * points.T))
    ids = [np.arange(len(on_map))]
    pyogrio.raw.write(path, shapely.to_wkb(on_map), ids, ["id"], crs=CRS, geometry_type="Polygon")
