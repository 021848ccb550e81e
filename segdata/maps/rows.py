"""A row with `image` and `nir` columns, as one array or as a GeoTIFF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from segdata.errors import DataError, UsageError, about, warn
from segdata.files.output import write_whole
from segdata.geo.grid import Grid
from segdata.masks.binary import BinaryRule
from segdata.masks.photos import decode_photo
from segdata.masks.reading import read_mask
from segdata.options import PathLike


def four_bands(row: Mapping[str, Any]) -> np.ndarray:
    """Red, green, blue and NIR as an HxWx4 uint8 array, from a row in any format, decoded or not."""
    if row.get("image") is None or row.get("nir") is None:
        raise UsageError("four_bands takes one row that has both `image` and `nir`.")
    rgb, nir = _pixels(row["image"], "RGB"), _pixels(row["nir"], "L")
    if nir.ndim == 3 and rgb.shape == (3, *nir.shape[1:]) and len(nir) == 1:  # torch puts channels first
        rgb, nir = np.moveaxis(rgb, 0, -1), nir[0]
    if rgb.shape != (*nir.shape, 3) or nir.ndim != 2 or {rgb.dtype.name, nir.dtype.name} != {"uint8"}:
        raise UsageError(
            f"four_bands takes one row of uint8 pictures, and got `image` {rgb.shape} {rgb.dtype} "
            f"and `nir` {nir.shape} {nir.dtype}."
        )
    return np.dstack([rgb, nir])


def write_geotiff(row: Mapping[str, Any], path: PathLike, *, mask: Any = None, nodata: float | None = None) -> Path:
    """Write the row's four bands, or in their place a `mask` (a prediction, say) on the row's grid."""
    from segdata.geo.geotiff import encode_geotiff

    pixels = four_bands(row)
    height, width = pixels.shape[:2]
    grid = Grid.from_columns(width, height, row.get("crs"), row.get("transform"))
    if mask is not None:
        with about("The mask"):
            pixels = BinaryRule().read(read_mask(mask)).foreground.astype(np.uint8)
            if pixels.shape != (height, width):
                raise DataError(f"is {pixels.shape[1]}x{pixels.shape[0]}, and its row is {width}x{height}.")
    if grid.crs is None:
        warn("The row has no coordinates, so it is written as a plain TIFF, which a GIS cannot place.")
    return write_whole(path, encode_geotiff(pixels, grid, nodata))


def _pixels(cell: Any, mode: str) -> np.ndarray:
    return decode_photo(cell["bytes"], mode) if isinstance(cell, dict) else np.asarray(cell)
