"""Lots as RFC 7946 GeoJSON: longitude and latitude, outlines anticlockwise, cut at the antimeridian."""

from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from segdata.geo.sheets import Sheet
from segdata.geo.tracing import polygon_parts, repaired

_DECIMALS = 9  # a tenth of a millimetre
_LONGEST_SIDE_PIXELS = 256  # a side that is straight on the map is a curve in degrees


def lot_features(lots: np.ndarray, sheet: Sheet) -> list[dict[str, Any]]:
    """A feature for each lot, with its area and its tiles. Without coordinates, it stays in pixels."""
    if not len(lots):
        return []
    ids = list(sheet.tiles)
    tiles: list[list[str]] = [[] for _ in lots]
    lot_of, tile_of = shapely.STRtree(sheet.outlines).query(lots, "intersects")
    inside = ~shapely.touches(lots[lot_of], sheet.outlines[tile_of])
    for lot, tile in zip(lot_of[inside], tile_of[inside], strict=True):
        tiles[lot].append(ids[tile])
    shapes = lots if sheet.frame.crs is None else _in_degrees(lots, sheet)
    parts, owners = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    coordinates: list[list[Any]] = [[] for _ in lots]
    for owner, rings in zip(owners, _ring_lists(parts), strict=True):
        coordinates[owner] += [rings] if rings else []
    return [
        {
            "type": "Feature",
            "properties": {"area_m2": round(area, 2), "tiles": sorted(names)},
            "geometry": {"type": "Polygon", "coordinates": found[0]}
            if len(found) == 1
            else {"type": "MultiPolygon", "coordinates": found},
        }
        for area, names, found in zip(sheet.square_metres(lots).tolist(), tiles, coordinates, strict=True)
        if found
    ]


def _in_degrees(lots: np.ndarray, sheet: Sheet) -> np.ndarray:
    dense = shapely.segmentize(lots, _LONGEST_SIDE_PIXELS)
    shapes = shapely.transform(dense, lambda points: sheet.frame.to_lonlat(points).round(_DECIMALS))
    bounds = shapely.bounds(shapes)
    for index in np.flatnonzero(bounds[:, 2] - bounds[:, 0] > 180):
        shapes[index] = _cut_at_antimeridian(shapes[index])
    return repaired(shapes)


def _cut_at_antimeridian(lot: shapely.Geometry) -> shapely.Geometry:
    whole = repaired(shapely.transform(np.array([lot]), lambda points: points + (points < 0) * [360, 0]))
    west, east = (polygon_parts(shapely.intersection(whole, shapely.box(x, -90, x + 180, 90))) for x in (0, 180))
    return shapely.multipolygons([*west, *shapely.transform(east, lambda points: points - [360, 0])])


def _ring_lists(polygons: np.ndarray) -> list[list[list[list[float]]]]:
    """Each polygon's coordinates as GeoJSON nests them, without shapely's slow walk over the points."""
    if not len(polygons):
        return []
    _, points, (ring_starts, polygon_starts) = shapely.to_ragged_array(polygons, include_z=False)
    flat = points.tolist()
    rings = [flat[start:end] for start, end in pairwise(ring_starts.tolist())]
    return [rings[start:end] for start, end in pairwise(polygon_starts.tolist())]
