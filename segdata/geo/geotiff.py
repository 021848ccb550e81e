"""Writing GeoTIFFs."""

import numpy as np
import rasterio
from rasterio.enums import ColorInterp

from segdata.geo.bands import BANDS
from segdata.geo.grid import Grid
from segdata.geo.rasters import TIFF_SUFFIXES, Raster, open_raster  # noqa: F401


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
