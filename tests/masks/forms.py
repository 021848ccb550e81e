"""One small mask, and ways to write it."""

import numpy as np
import rasterio

from segdata.files.tree import Sources
from tests.making import write_tree

TRUTH = np.zeros((32, 40), bool)
TRUTH[4:12, 2:30] = True
ONES = TRUTH.astype(np.uint8)
# A strip that holds some foreground and some background.
COLLAR = np.zeros_like(TRUTH)
COLLAR[:, :5] = True
TRANSFORM = rasterio.Affine(0.5, 0, 400_000, 0, -0.5, 3_700_000)


def geotiff_bytes(pixels, transform=TRANSFORM, crs="EPSG:26911", valid=None, colormap=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    count, height, width = bands.shape
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, count, crs, transform, bands.dtype, **profile) as file:
            if colormap:
                file.write_colormap(1, colormap)
            file.write(bands)
            if valid is not None:
                file.write_mask(valid)
        return memory.read()


def scanned(folder, files):
    """The entries of these files, with their sidecars, by name."""
    with Sources(write_tree(folder, files)) as sources:
        return {entry.name: entry for entry in sources.scan()}
