"""Moving points between coordinate systems, and measuring them in true metres."""

from functools import lru_cache

import numpy as np
import pyproj

from segdata.errors import DataError

LONLAT = "EPSG:4326"
_ELLIPSOID = pyproj.Geod(ellps="WGS84")


def reproject(points: np.ndarray, source: str | None, target: str | None) -> np.ndarray:
    """(x, y) pairs in another CRS. Longitude always comes first."""
    if source == target:
        return points
    moved = np.stack(_transformer(source, target).transform(*points.T), axis=1)
    if not np.isfinite(moved).all():
        x, y = points[~np.isfinite(moved).all(axis=1)][0]
        raise DataError(f"The point ({x:.8g}, {y:.8g}) cannot be in {source}. Check the file's CRS.")
    return moved


def in_degrees(points: np.ndarray, crs: str | None) -> np.ndarray:
    """(longitude, latitude) pairs, with longitudes from -180 to 180."""
    lon, lat = reproject(points, crs, LONLAT).T
    if (np.abs(lat) > 90).any():
        raise DataError(f"A latitude of {np.abs(lat).max():.8g} is not in degrees. Check the file's CRS.")
    return np.stack([np.where(lon > 180, lon - 360, lon), lat], axis=1)


def metres_per_radian(latitudes: np.ndarray) -> np.ndarray:
    """At each latitude, the length of a radian east and of a radian north, on the ellipsoid."""
    lat = np.radians(latitudes)
    flattened = 1 - _ELLIPSOID.es * np.sin(lat) ** 2
    east = _ELLIPSOID.a * np.cos(lat) / flattened**0.5
    north = _ELLIPSOID.a * (1 - _ELLIPSOID.es) / flattened**1.5
    return np.stack([east, north], axis=1)


@lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise DataError(
            f"Coordinates in {source!s:.60} cannot be converted to {target!s:.60}. "
            "Give the file a CRS that is tied to the Earth."
        ) from None
