"""Writing GeoTIFFs."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from segdata.geo.bands import BANDS
from segdata.geo.grid import Grid

_BLOCK = 256


def encode_geotiff(pixels: np.ndarray, grid: Grid, nodata: float | None = None) -> bytes:
    """An HxW mask, HxWx3 red, green and blue, or HxWx4 with NIR, which is never tagged alpha."""
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    profile = _profile(grid, len(bands), bands.dtype)
    if len(bands) >= 3:
        profile |= {"photometric": "RGB", "alpha": "UNSPECIFIED"}
    with rasterio.MemoryFile() as memory:
        with memory.open(compress="deflate", nodata=nodata, **profile) as file:
            if len(bands) == len(BANDS):
                file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.undefined]
                file.descriptions = BANDS
            file.write(bands)
        return memory.read()


class StripWriter:
    """Writes a tiled, compressed GeoTIFF from the top down, holding only the rows that are not yet whole.

    Whatever is never `put` holds the nodata value. Compressing goes on beside the caller, on GDAL's threads.
    """

    def __init__(self, path: Path, grid: Grid, bands: int, dtype: np.dtype, nodata: float, most_rows: int) -> None:
        """`most_rows` is the greatest height of what is put."""
        self._nodata, self._top = nodata, 0
        self._rows = np.full((bands, _BLOCK + most_rows, grid.width), nodata, dtype)
        layout = {
            "tiled": True,
            "blockxsize": _BLOCK,
            "blockysize": _BLOCK,
            "bigtiff": "if_safer",
            "interleave": "band",
        }
        coding = {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", "photometric": "minisblack"}
        self.dataset = rasterio.open(path, "w", nodata=nodata, **_profile(grid, bands, dtype), **layout, **coding)

    def put(self, values: np.ndarray, column: int, row: int) -> None:
        """BxHxW values. Nothing may later be put above this row."""
        self._write_rows_above(row - row % _BLOCK)
        _, height, width = values.shape
        self._rows[:, row - self._top :, column:][:, :height, :width] = values

    def finish(self) -> None:
        self._write_rows_above(self.dataset.height)
        self.dataset.close()

    def _write_rows_above(self, row: int) -> None:
        """Whole rows of blocks are written at once, as a compressed block cannot be changed in place."""
        held = self._rows.shape[1]
        while self._top < row:
            count = min(row - self._top, held - held % _BLOCK)
            self.dataset.write(self._rows[:, :count], window=Window(0, self._top, self.dataset.width, count))
            self._rows[:, : held - count] = self._rows[:, count:]
            self._rows[:, held - count :] = self._nodata
            self._top += count


def _profile(grid: Grid, bands: int, dtype: np.dtype) -> dict[str, Any]:
    profile = {"driver": "GTiff", "width": grid.width, "height": grid.height, "count": bands, "dtype": dtype}
    if grid.crs is not None:
        profile |= {"crs": grid.crs, "transform": rasterio.Affine(*grid.transform)}
    return profile
