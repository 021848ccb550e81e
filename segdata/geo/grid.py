"""A raster's size and its place on the ground."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from segdata.errors import DataError

SAME_PLACE_PIXELS = 0.02


class Transform(NamedTuple):
    """In rasterio's order: x = a * column + b * row + c, and y = d * column + e * row + f."""

    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
    e: float = 1.0
    f: float = 0.0


_IDENTITY = Transform()


@dataclass(frozen=True)
class Grid:
    """`crs` is an authority's code or WKT, or None for a tile without coordinates."""

    width: int
    height: int
    crs: str | None = None
    transform: Transform = _IDENTITY

    @classmethod
    def from_columns(cls, width: int, height: int, crs: str | None, transform: str | None) -> "Grid":
        """The grid of a row, from its `crs` and `transform` columns."""
        if crs is None and transform is None:
            return cls(width, height)
        try:
            a, b, c, d, e, f = map(float, json.loads(transform or ""))
            if crs and math.isfinite(a + b + c + d + e + f) and a * e != b * d:
                return cls(width, height, crs, Transform(a, b, c, d, e, f))
        except (TypeError, ValueError):
            pass
        raise DataError(
            f"crs {crs!r} and transform {transform!r} do not place a tile. Give both, the transform "
            'as the text of six numbers, such as "[0.6, 0, 390114, 0, -0.6, 3737575]".'
        )

    @classmethod
    def of_file(cls, data: bytes, width: int, height: int) -> "Grid":
        """The grid of a mask's file, which has coordinates only if it is a GeoTIFF."""
        if not data.startswith((b"II", b"MM")):
            return cls(width, height)
        from segdata.geo.geotiff import grid_in

        return grid_in(data)

    @classmethod
    def of_row(cls, row: Mapping[str, Any], width: int, height: int) -> "Grid":
        """The grid of a mask of this row. A resized mask would be misplaced, which `bbox` shows."""
        grid = cls.from_columns(width, height, row.get("crs"), row.get("transform"))
        if grid.crs and row.get("bbox") is not None:
            known = np.asarray(row["bbox"], float)
            # Wide enough for a bbox that a NumPy or torch format has narrowed to float32.
            if np.abs(grid.bbox() - known).max() > 1e-5 + (known[3] - known[1]) / 100:
                raise DataError(f"is {width}x{height}, which is not the size of its tile. Resize it to that.")
        return grid

    def columns(self) -> dict[str, str | list[float] | None]:
        """A row's `crs`, `transform` and `bbox`. The transform is text, which no format narrows."""
        if self.crs is None:
            return dict.fromkeys(("crs", "transform", "bbox"))
        return {"crs": self.crs, "transform": json.dumps(self.transform), "bbox": self.bbox()}

    def window(self, column: int, row: int, width: int, height: int) -> "Grid":
        x, y = self.to_map(np.array([[column, row]]))[0].tolist()
        return replace(self, width=width, height=height, transform=self.transform._replace(c=x, f=y))

    def corners(self) -> np.ndarray:
        """The outline in pixels, as (column, row) pairs."""
        return np.array([[0, 0], [self.width, 0], [self.width, self.height], [0, self.height]], float)

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.transform, (2, 3))
        return pixels @ matrix[:, :2].T + matrix[:, 2]

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        matrix = np.reshape(self.transform, (2, 3))
        return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    def matches(self, other: "Grid") -> bool:
        """Whether the two have the same pixels in the same places."""
        if (self.width, self.height, self.crs) != (other.width, other.height, other.crs):
            return False
        drift = self.to_pixels(other.to_map(other.corners())) - self.corners()
        return bool(np.abs(drift).max() <= SAME_PLACE_PIXELS)

    def bbox(self) -> list[float]:
        """West, south, east and north in degrees. West is above east across the antimeridian."""
        from segdata.geo.crs import to_lonlat

        lon, lat = to_lonlat(self, self.corners()).T
        if np.ptp(lon) > 180:
            return [float(edge) for edge in (lon[lon > 0].min(), lat.min(), lon[lon < 0].max(), lat.max())]
        return [float(edge) for edge in (lon.min(), lat.min(), lon.max(), lat.max())]
