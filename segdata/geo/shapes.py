"""Small steps on arrays of shapely geometries."""

import numpy as np
import shapely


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


def as_multipolygons(geometries: np.ndarray) -> np.ndarray:
    """One for one, without the lines and points that cutting can leave."""
    members, owners = shapely.get_parts(geometries, return_index=True)
    is_polygon = shapely.get_type_id(members) == shapely.GeometryType.POLYGON
    result = np.full(len(geometries), shapely.MultiPolygon())
    if is_polygon.any():
        shapely.multipolygons(members[is_polygon], indices=owners[is_polygon], out=result)
    return result
