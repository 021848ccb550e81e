"""A picture as its decoder gives it, and the mask that it holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segdata.geo.grid import Grid
from segdata.masks.alpha import split_alpha
from segdata.masks.mask import Mask

# The keys of the text that segdata writes into a PNG. A prepared mask names the value of its ignored pixels, and a
# saved prediction says that its 0 and 255 stand for bools.
NODATA_TAG, VALUES_TAG, BOOL_VALUES = "nodata", "values", "bool"


class Picture(NamedTuple):
    """A decoded picture, with what its file says about its values."""

    # HxW, or HxWxC with any alpha last. Grey of one bit is bools.
    samples: np.ndarray
    # Nx3, if the samples are indices.
    palette: np.ndarray | None = None
    tags: Mapping[Any, Any] = {}
    # The one grey that is shown as transparent.
    clear_value: int | None = None
    lossy: bool = False


def mask_of(picture: Picture, from_file: bool, grid: Grid | None = None) -> Mask:
    """With the pixels invalid that are clear, NaN or tagged as nodata."""
    samples, one_bit = picture.samples, from_file and picture.samples.dtype.kind == "b"
    # An editor may have kept the tag and changed the values.
    if picture.tags.get(VALUES_TAG) == BOOL_VALUES and np.count_nonzero(samples == 255) == np.count_nonzero(samples):
        samples = samples != 0 if samples.ndim == 2 else samples
    mask = Mask(samples, picture.palette, picture.lossy, grid=grid, from_file=from_file, one_bit=one_bit)
    if samples.ndim == 3:
        mask = split_alpha(samples, grid)._replace(lossy=picture.lossy, from_file=from_file)
    if picture.clear_value is None:
        return mask.with_nodata(_number(picture.tags.get(NODATA_TAG)))
    mask = mask.with_nodata(picture.clear_value)
    if grid is None and mask.invalid is not None and not mask.values[~mask.invalid].any():
        return mask._replace(layer=True, nodata=None)  # all that can be seen is black, which may be paint
    return mask


def _number(text: str | None) -> float | None:
    try:
        return float(text) if text else None
    except ValueError:  # another program's tag of the same name
        return None
