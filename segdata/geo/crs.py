"""Moving points between coordinate systems, and measuring them in true metres."""

from functools import lru_cache

import numpy as np
import pyproj

from segdata.errors import DataError
from segdata.geo.grid import Grid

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


def to_lonlat(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    lon, lat = reproject(grid.to_map(pixels), grid.crs, LONLAT).T
    if (np.abs(lat) > 90).any():
        raise DataError(f"A latitude of {np.abs(lat).max():.8g} is not in degrees. Check the file's CRS.")
    return np.stack([np.where(lon > 180, lon - 360, lon), lat], axis=1)


def metres_per_pixel(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    """At each point, the 2x2 matrix that takes a (column, row) step to metres east and north.

    Measured on the ellipsoid, because map units are feet, degrees or stretched metres as often as not.
    """
    here, *steps = (to_lonlat(grid, pixels + step) for step in np.array([[0, 0], [1, 0], [0, 1]]))
    degrees = (np.stack(steps, axis=2) - here[:, :, None] + 180) % 360 - 180
    lat = np.radians(here[:, 1])
    flattened = 1 - _ELLIPSOID.es * np.sin(lat) ** 2
    east = _ELLIPSOID.a * np.cos(lat) / flattened**0.5
    north = _ELLIPSOID.a * (1 - _ELLIPSOID.es) / flattened**1.5
    return np.radians(degrees) * np.stack([east, north], axis=1)[:, :, None]


@lru_cache(maxsize=256)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise DataError(
            f"Coordinates in {source!s:.60} cannot be converted to {target!s:.60}. "
            "Give the file a CRS that is tied to the Earth."
        ) from None
