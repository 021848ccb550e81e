"""The one reader of masks. What their values mean is for the binary and the class rules."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segdata.common.limits import check_pixels
from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.geo.grid import Grid
from segdata.masks.alpha import split_alpha
from segdata.masks.labels import Labels
from segdata.masks.mask import Mask, holds
from segdata.masks.pictures import TIFF_STARTS, decoding, is_lossy, open_image
from segdata.masks.png import NODATA_KEY, SIGNATURE, read_png

__all__ = ["Mask", "read_mask", "read_stored", "to_array"]

_GDAL_NODATA_TAG = 42113


def read_mask(mask: Any) -> Mask:
    """Read a mask's values, the pixels that it calls invalid, and its place on the ground.

    Args:
        mask: An `Entry`, a file's bytes, a dataset's image cell, a PIL image, an array, a tensor or nested lists.
            Only an `Entry` brings the world file or .aux.xml beside it.

    Example:
        >>> read_mask([[0.0, float("nan")]]).invalid
        array([[False,  True]])
    """
    if type(mask) is np.ndarray:
        return _from_array(mask)
    if isinstance(mask, Mask):
        return mask
    if isinstance(mask, Entry):
        return _from_file(mask.read(), mask)
    if isinstance(mask, dict) and mask.get("bytes"):
        mask = mask["bytes"]
    if isinstance(mask, bytes):
        return _from_file(mask)
    if isinstance(mask, Image.Image):
        with decoding():
            return _from_pillow(mask, _bytes_behind(mask))
    if isinstance(mask, np.ma.MaskedArray):
        return _from_masked_array(mask)
    return _from_array(to_array(mask))


def read_stored(mask: Any, labels: Labels) -> Mask:
    """Read a prepared dataset's mask, in any form. Its labels say which pixels are ignored, so those are invalid."""
    stored = read_mask(mask)
    return stored.with_invalid(holds(stored.values, labels.ignore_index))


def to_array(values: Any) -> np.ndarray:
    """A tensor, from any device, or nested lists, as an array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if "bfloat" in str(values.dtype):  # NumPy has no such type
            values = values.float()
    try:
        return np.asarray(values)
    except ValueError:
        raise DataError("has rows of different lengths.") from None


def _from_array(values: np.ndarray) -> Mask:
    if values.dtype.kind not in "biuf":
        raise DataError(f"holds {values.dtype} values. Give an array of numbers, a tensor or a PIL image.")
    values = _without_leading_axes(values)
    if values.ndim != 2 and (values.ndim != 3 or values.shape[2] not in (1, 3, 4) or _is_four_classes(values)):
        raise DataError(
            f"has shape {values.shape}, and a mask is HxW, 1xHxW or HxWx1 (or HxWx3 colours). "
            "Give per-class scores as `logits` or take their argmax, and give a batch as a list of masks."
        )
    check_pixels(values.shape[1], values.shape[0])
    return split_alpha(values).with_nodata(None)


def _is_four_classes(values: np.ndarray) -> bool:
    """Whether HxWx4 values are one-hot or a softmax, and not RGBA. Opaque black sums to 1 too."""
    if values.shape[2] != 4 or values.size == 0 or values.max() > 1:
        return False
    return bool(np.allclose(values.sum(axis=2), 1, atol=0.01) and values[..., 3].min() < 1)


def _without_leading_axes(values: np.ndarray) -> np.ndarray:
    while values.ndim > 2 and values.shape[0] == 1:
        values = values[0]
    return values


def _from_masked_array(masked: np.ma.MaskedArray) -> Mask:
    mask = _from_array(np.asarray(masked.data))
    hidden = _without_leading_axes(np.ma.getmaskarray(masked))
    hidden = hidden.all(axis=2) if hidden.ndim == 3 else hidden
    # rasterio's `read(masked=True)` hides the nodata value, and keeps it as the fill value.
    if np.array_equal(hidden, holds(mask.values, masked.fill_value.item())):
        return mask.with_nodata(masked.fill_value.item())
    return mask.with_invalid(hidden)


def _from_file(data: bytes, entry: Entry | None = None) -> Mask:
    """By content, whatever the file is called."""
    if data.startswith(TIFF_STARTS):
        from segdata.masks.rasters import read_tiff

        return read_tiff(entry or data)
    if data.startswith(SIGNATURE):
        png = read_png(data)
        mask = _with_tags(png.samples, png.palette, png.nodata, png.clear_value, _grid_beside(entry))
        return mask._replace(from_file=True)
    with decoding():
        if data.startswith(b"\x93NUMPY"):
            return _from_array(_read_npy(data))._replace(from_file=True)
        return _from_pillow(open_image(data), data, entry)


def _with_tags(
    samples: np.ndarray, palette: np.ndarray | None, nodata: int | None, clear_value: int | None, grid: Grid | None
) -> Mask:
    """`clear_value` is the one grey that a PNG shows as transparent, which is also how GDAL writes nodata there."""
    mask = split_alpha(samples, grid)
    if palette is not None:
        return mask._replace(palette=palette)
    if nodata is not None or clear_value is None:
        return mask.with_nodata(nodata)
    mask = mask.with_nodata(clear_value)
    if grid is None and mask.invalid is not None and not mask.values[~mask.invalid].any():
        return mask._replace(layer=True, nodata=None)  # black paint, perhaps
    return mask


def _grid_beside(entry: Entry | None) -> Grid | None:
    if entry is None or not entry.sidecars:
        return None
    from segdata.geo.rasters import grid_of

    grid = grid_of(entry)
    return None if grid.crs is None else grid


def _from_pillow(image: Image.Image, data: bytes | None, entry: Entry | None = None) -> Mask:
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        raise DataError(f"is in mode {image.mode}. Save masks as grey, palette or RGB images.")
    if getattr(image, "is_animated", False):
        raise DataError("holds several images. Save one a file.")
    check_pixels(*image.size)
    samples = np.asarray(image)
    palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3) if image.mode == "P" else None
    nodata = str(image.info.get(NODATA_KEY, ""))
    clear_value = image.info.get("transparency") if image.mode in ("L", "I;16") else None
    mask = _with_tags(samples, palette, int(nodata) if nodata.isdecimal() else None, clear_value, _grid_beside(entry))
    if image.format == "TIFF" and (tag := image.getexif().get(_GDAL_NODATA_TAG)):
        mask = mask.with_nodata(float(tag))
    return mask._replace(lossy=is_lossy(image, data), from_file=image.format is not None)


def _bytes_behind(image: Image.Image) -> bytes | None:
    """Of the formats that may or may not be lossy, Pillow does not say which, but the file does."""
    file = Path(getattr(image, "filename", ""))
    return file.read_bytes() if image.format in ("WEBP", "JPEG2000") and file.is_file() else None


def _read_npy(data: bytes) -> np.ndarray:
    file = io.BytesIO(data)
    major, _ = np.lib.format.read_magic(file)
    header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, kind = header(file)
    if math.prod(shape) * kind.itemsize > len(data):
        raise DataError("is cut short. Save or fetch it again.")
    return np.load(io.BytesIO(data), allow_pickle=False)
