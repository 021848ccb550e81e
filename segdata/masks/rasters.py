"""Masks in TIFFs and other rasters, whole or a window at a time."""

import numpy as np

from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.geo.grid import Window
from segdata.geo.rasters import Raster, open_raster
from segdata.masks.alpha import split_alpha
from segdata.masks.mask import Mask

_BLACK_AND_WHITE = [[0, 0, 0], [255, 255, 255]]


def read_tiff(source: Entry | bytes) -> Mask:
    """As everywhere in this package, an error names no file, and continues a sentence that starts with one."""
    try:
        with open_raster(source) as raster:
            return read_window(raster)
    except DataError as error:
        raise DataError(error.cause) from None


def read_window(raster: Raster, window: Window | None = None) -> Mask:
    """The mask in a (column, row, width, height) window of an open raster, or in all of it."""
    if raster.count > 4 or raster.dataset.subdatasets or (raster.count == 2 and raster.alpha_band != 2):
        raise DataError("holds several images or bands. Save one mask a file.")
    if "cyan" in raster.colours or raster.dataset.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE") == "CMYK":
        raise DataError("is in CMYK. Save masks as grey, palette or RGB images.")
    if raster.dtype.kind == "c":
        raise DataError("holds complex numbers. Save it as whole numbers or floats.")
    grid = None
    if raster.grid.crs is not None:
        grid = raster.grid if window is None else raster.grid.window(*window)

    mask = _as_it_looks(split_alpha(raster.read(window=window), grid), raster)
    if window not in (None, raster.grid.whole) and grid is not None:
        # A window that lies inside one object looks like a layer, though the scene is none.
        mask = mask._replace(layer=False)
    if (masked := raster.masked(window)) is not None:
        mask = mask.with_invalid(masked)
    return mask.with_nodata(raster.nodata_value)._replace(lossy=raster.lossy, from_file=True)


def _as_it_looks(mask: Mask, raster: Raster) -> Mask:
    """With its palette. GDAL makes one up for a file of one bit a pixel, and for one that stores white as 0."""
    palette = raster.palette()
    if palette is None:
        return mask
    is_one_bit = raster.dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") == "1"
    if raster.dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") != "YES":
        if is_one_bit and palette.tolist() == _BLACK_AND_WHITE:
            return mask._replace(values=mask.values != 0)
        return mask._replace(palette=palette)
    if not is_one_bit:
        raise DataError("stores white as 0, so its values and its look disagree. Save it as PNG.")
    # tifffile marks every array of bools "0 is white", and still means True by 1.
    one_is_true = raster.dataset.tags().get("TIFFTAG_SOFTWARE") == "tifffile.py"
    return mask._replace(values=np.equal(mask.values, one_is_true))
