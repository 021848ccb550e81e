"""Masks to polygons and back. Polygons are arrays of shapely objects, in (column, row) pixels."""

from itertools import chain

import msgspec
import numpy as np
import shapely
from rasterio import Affine, features

from segdata.geo.grid import Window
from segdata.geo.warping import WRAPPING_ARRAYS


def trace(mask: np.ndarray) -> np.ndarray:
    """The exact outlines of the true pixels.

    Pixels that meet only at a corner stay apart, because joining them gives invalid polygons.
    """
    # GDAL's time goes by pixels, so it is shown only the rows and columns at which something changes.
    rows, columns = (
        np.flatnonzero(np.diff(mask, axis=axis, prepend=False, append=False).any(axis=1 - axis)) for axis in (0, 1)
    )
    if not len(rows):
        return np.empty(0, object)
    short = mask[rows[:-1]].take(columns[:-1], axis=1)
    # Mirrored, because rasterio warns about an identity transform.
    shapes = features.shapes(short.view(np.uint8), short, 4, Affine(1, 0, 1, 0, -1, 0))
    with WRAPPING_ARRAYS:
        polygons = [shape["coordinates"] for shape, _ in shapes]
    rings = list(chain.from_iterable(polygons))
    x, y = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).astype(int).reshape(-1, 2).T
    offsets = tuple(np.cumsum([0, *map(len, parts)]) for parts in (rings, polygons))
    points = np.stack([columns[x - 1], rows[-y]], axis=1).astype(float)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)


def burn(polygons: np.ndarray, width: int, height: int) -> np.ndarray:
    """The pixels whose centres lie in a polygon, as GDAL burns them.

    Scoring burns each tile once a stage, and handing rasterio the vertices takes longer than all of this.
    """
    rings, polygon_of = shapely.get_rings(polygons, return_index=True)
    points, ring_of = shapely.get_coordinates(rings, return_index=True)
    # Where each side crosses the middle of a row of pixels.
    first_row = np.ceil(points[:, 1] - 0.5).clip(0, height).astype(int)
    counts = np.abs(np.diff(first_row)) * (np.diff(ring_of) == 0)
    side = np.repeat(np.arange(len(counts)), counts)
    row = np.minimum(first_row[side], first_row[side + 1]) + np.arange(len(side)) - (counts.cumsum() - counts)[side]
    upward = first_row[side] > first_row[side + 1]
    (x0, y0), (x1, y1) = points[side + upward].T, points[side + 1 - upward].T
    column = np.floor((row + 0.5 - y0) * (x1 - x0) / (y1 - y0) + x0 + 0.5).clip(0, width).astype(int)
    # In order, a polygon's crossings are the starts and the ends of its runs of pixels.
    crossings = row * width + column
    crossings = crossings[np.lexsort((crossings, polygon_of[ring_of[side]]))]
    starts, ends = np.sort(crossings[::2]), np.sort(crossings[1::2])
    starts[1:] = np.maximum(starts[1:], ends[:-1])  # where polygons overlap
    lengths = np.diff(np.stack([starts, ends], axis=1).ravel(), prepend=0, append=width * height)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def burn_values(polygons: np.ndarray, values: np.ndarray, background: int, window: Window) -> np.ndarray:
    """A window in which each pixel has the value of the last polygon that holds its centre."""
    column, row, width, height = window
    burnt = np.full((height, width), background, values.dtype)
    filled = ~shapely.is_empty(polygons)
    if filled.any():
        # Text is the quickest way from shapely to the nested lists that rasterio takes.
        shapes = map(msgspec.json.decode, shapely.to_geojson(polygons[filled]))
        with WRAPPING_ARRAYS:
            pairs = zip(shapes, values[filled].tolist(), strict=True)
            features.rasterize(pairs, out=burnt, transform=Affine.translation(column, row))
    return burnt


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    """The single, non-empty polygons in these geometries."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def repaired(polygons: np.ndarray) -> np.ndarray:
    """The same polygons, one for one, with the invalid ones made valid."""
    result = polygons.copy()
    broken = ~shapely.is_valid(polygons)
    result[broken] = shapely.make_valid(polygons[broken], method="structure", keep_collapsed=False)
    return result
