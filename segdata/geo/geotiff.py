"""Reading GeoTIFFs a window at a time, and writing them, with rasterio alone.

Pillow drops a fourth band and narrows 16-bit values, both in silence.
"""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window
from scipy.ndimage import map_coordinates

from segdata.common.limits import check_pixels
from segdata.errors import DataError, about
from segdata.files.archives import spool
from segdata.files.entries import Entry
from segdata.geo.bands import BANDS
from segdata.geo.crs import reproject
from segdata.geo.grid import Grid, Transform

TIFF_SUFFIXES = (".tif", ".tiff")
_GDAL_SETTINGS = {
    # Listing a folder of thousands of tiles on every open takes longer than the read.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    # GDAL's default keeps a twentieth of the machine's memory in blocks that were already read.
    "GDAL_CACHEMAX": 2**28,
}
_READ_WHOLE_BYTES = 2**26

# Tiles without coordinates are expected. A filter for each call would not be safe on threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Raster:
    """An open GeoTIFF. Values are read as stored: no band is ever taken for transparency."""

    def __init__(self, dataset: Any, name: str) -> None:
        self.dataset, self.name = dataset, name
        self.grid = Grid(dataset.width, dataset.height)
        if dataset.crs and not dataset.transform.is_identity:
            if dataset.transform.is_degenerate:
                raise DataError(f"{name} has pixels of no size on the ground. Georeference it again.")
            transform = Transform(*dataset.transform[:6])
            self.grid = Grid(dataset.width, dataset.height, _crs_text(dataset.crs.to_wkt()), transform)
        self._require_readable(*dataset.block_shapes[0])

    @property
    def colours(self) -> list[str]:
        return [colour.name for colour in self.dataset.colorinterp]

    def palette(self) -> np.ndarray | None:
        if self.colours[0] != "palette":
            return None
        return np.array([colour[:3] for _, colour in sorted(self.dataset.colormap(1).items())], np.uint8)

    def read(self, bands: Sequence[int], window: tuple[int, int, int, int] | None = None) -> np.ndarray:
        """A (column, row, width, height) window, or everything, as (height, width, bands)."""
        window = window or (0, 0, self.grid.width, self.grid.height)
        self._require_readable(*window[2:])
        try:
            return np.moveaxis(self.dataset.read(list(bands), window=Window(*window)), 0, -1)
        except RasterioError as error:
            raise DataError(f"{self.name} is damaged: {error.__cause__ or error}. Copy it again.") from None

    def nodata(self, pixels: np.ndarray, window: tuple[int, int, int, int] | None = None) -> np.ndarray:
        """Where these pixels hold no data: every band has the nodata value, or the file masks them."""
        missing = np.isnan(pixels).any(axis=2) if pixels.dtype.kind == "f" else np.zeros(pixels.shape[:2], bool)
        if self.dataset.nodata is not None:
            missing |= (pixels == self.dataset.nodata).all(axis=2)
        if window and self.dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            missing |= self.dataset.read_masks(1, window=Window(*window)) == 0
        return missing

    def covers(self, grid: Grid) -> bool:
        """Whether every pixel centre of that grid lies in this raster."""
        centres = grid.corners() + np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
        places = self._places(grid, centres)
        return bool(((places >= 0) & (places <= [self.grid.width, self.grid.height])).all())

    def resampled(self, grid: Grid, bilinear: bool) -> np.ndarray:
        """The first band at the pixel centres of a grid that this raster covers."""
        centres = np.indices((grid.height, grid.width))[::-1].reshape(2, -1).T + 0.5
        places = self._places(grid, centres)
        start = np.maximum(np.floor(places.min(axis=0)) - 1, 0).astype(int)
        end = np.minimum(np.ceil(places.max(axis=0)) + 1, [self.grid.width, self.grid.height]).astype(int)
        values = self.read([1], (*start.tolist(), *(end - start).tolist()))[..., 0]
        at = (places - start - 0.5).T[::-1]
        return map_coordinates(values, at, order=int(bilinear), mode="nearest").reshape(grid.height, grid.width)

    def _places(self, grid: Grid, pixels: np.ndarray) -> np.ndarray:
        return self.grid.to_pixels(reproject(grid.to_map(pixels), grid.crs, self.grid.crs))

    def _require_readable(self, width: int, height: int) -> None:
        with about(f"A block or window of {self.name}"):
            check_pixels(width, height)


@contextmanager
def open_raster(entry: Entry) -> Iterator[Raster]:
    """A file in a folder is read in place. A large one in an archive is copied out first."""
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(**_GDAL_SETTINGS))
        with about(entry.path):
            path = entry.file if entry.on_disk else _unpacked(entry, stack)
        try:
            dataset = stack.enter_context(rasterio.open(path, driver="GTiff"))
        except RasterioError as error:
            raise DataError(f"{entry.path} cannot be read as a GeoTIFF: {error}") from None
        yield Raster(dataset, entry.path)


def _unpacked(entry: Entry, stack: ExitStack) -> str:
    if entry.size <= _READ_WHOLE_BYTES:
        return stack.enter_context(rasterio.MemoryFile(entry.read() or b"\0", filename=entry.name)).name
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="segdata-"))
    return spool(entry, Path(folder, "scene.tif")).file


def grid_in(data: bytes) -> Grid:
    """The grid of a TIFF that is known to decode."""
    with rasterio.MemoryFile(data) as memory, memory.open(driver="GTiff") as dataset:
        return Raster(dataset, "the file").grid


def encode_geotiff(pixels: np.ndarray, grid: Grid, nodata: float | None = None) -> bytes:
    """A (height, width) mask, or (height, width, 4) red, green, blue and NIR, never tagged alpha."""
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    profile = {"width": grid.width, "height": grid.height, "count": len(bands), "dtype": bands.dtype}
    if grid.crs is not None:
        profile |= {"crs": grid.crs, "transform": rasterio.Affine(*grid.transform)}
    if len(bands) == len(BANDS):
        profile |= {"photometric": "RGB", "alpha": "UNSPECIFIED"}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", compress="deflate", nodata=nodata, **profile) as file:
            if len(bands) == len(BANDS):
                file.colorinterp = [
                    ColorInterp.red,
                    ColorInterp.green,
                    ColorInterp.blue,
                    ColorInterp.undefined,
                ]
                file.descriptions = BANDS
            file.write(bands)
        return memory.read()


@lru_cache(maxsize=256)
def _crs_text(wkt: str) -> str:
    """A code only where it is exactly this CRS: a near match would move the tile."""
    authority = rasterio.CRS.from_wkt(wkt).to_authority(confidence_threshold=100)
    return ":".join(authority) if authority else wkt
