"""Masks to polygons and back. Polygons are arrays of shapely objects, in (column, row) pixels."""

from itertools import chain, pairwise

import numpy as np
import shapely
from rasterio import Affine, features

# rasterio warns about an identity transform, so rows are mirrored on the way in and out.
_MIRROR = np.array([1.0, -1.0])


def trace(mask: np.ndarray) -> np.ndarray:
    """The exact outlines of the true pixels. Pixels that meet only at a corner stay apart,
    because joining them gives invalid polygons."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return np.empty(0, object)
    used = np.ascontiguousarray(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], bool)
    shapes = features.shapes(used.astype(np.uint8), used, 4, Affine(1, 0, columns[0], 0, -1, -rows[0]))
    polygons = [shape["coordinates"] for shape, _ in shapes]
    rings = list(chain.from_iterable(polygons))
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    offsets = tuple(np.cumsum([0, *map(len, parts)]) for parts in (rings, polygons))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points * _MIRROR, offsets)


def burn(polygons: np.ndarray, width: int, height: int) -> np.ndarray:
    """The pixels whose centres lie in a polygon."""
    if not len(polygons):
        return np.zeros((height, width), bool)
    shapes = [{"type": "Polygon", "coordinates": rings} for rings in ring_lists(polygons, _MIRROR)]
    return features.rasterize(shapes, (height, width), transform=Affine.scale(1, -1), dtype="uint8").view(
        bool
    )


def ring_lists(polygons: np.ndarray, scale: np.ndarray | float = 1.0) -> list[list[list[list[float]]]]:
    """Each polygon's coordinates as GeoJSON nests them, without shapely's slow walk over the points."""
    if not len(polygons):
        return []
    _, points, (ring_starts, polygon_starts) = shapely.to_ragged_array(polygons, include_z=False)
    flat = (points * scale).tolist()
    rings = [flat[start:end] for start, end in pairwise(ring_starts.tolist())]
    return [rings[start:end] for start, end in pairwise(polygon_starts.tolist())]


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
