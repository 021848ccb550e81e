"""Binary masks that hold probabilities: cutting them at a threshold, and rounding them to 256 levels."""

import math

import numpy as np

from segdata.errors import DataError
from segdata.masks.channels import grey_if_it_is
from segdata.masks.facts import GRADED, ONE_AND_255, MaskFacts
from segdata.masks.hard import only_value
from segdata.masks.mask import Mask, MaskValue, filled


def probabilities(mask: Mask, skipped: np.ndarray | None, background: MaskValue | None, prefix: str) -> np.ndarray:
    """HxW values that are 0 on the background and on the skipped pixels, in the mask's own type and scale."""
    values = mask.greys() if skipped is None else grey_if_it_is(filled(mask.greys(), skipped, 0))
    if values.ndim == 3:
        raise DataError(
            f"is in colour, and `{prefix}threshold` needs grey values. Save it with one channel, or give its colour as "
            f"`{prefix}foreground` in place of `{prefix}threshold`."
        )
    if background in (None, 0, (0, 0, 0)) or mask.soft:
        return values
    scale = full_scale(values, prefix)
    if background not in (scale, 255, (255, 255, 255)):
        raise DataError(
            f"is cut by `{prefix}threshold`, so its background is black or white. Give `{prefix}background` as 0 or "
            f"{scale}, or leave out `{prefix}threshold`."
        )
    inverted = ~values if values.dtype == bool else scale - values
    return inverted if skipped is None else filled(inverted, skipped, 0)


def cut(values: np.ndarray, threshold: float, prefix: str) -> tuple[np.ndarray, MaskFacts]:
    """Where the values reach this fraction of their full scale."""
    scale, lowest, highest = full_scale(values, prefix), values.min(), values.max()
    is_float = values.dtype.kind == "f"
    # Rounded so that a threshold of 128/255 takes 128.
    least = threshold if is_float else max(math.ceil(round(threshold * scale, 6)), 1)
    value = None if highest == 0 else GRADED if is_float else _whole_value(values)
    facts = MaskFacts(value, bool(highest >= least), bool(lowest < least), highest=float(highest), full_scale=scale)
    return values >= least, facts


def to_levels(values: np.ndarray, prefix: str = "") -> np.ndarray:
    """Rounded to the 256 levels of an 8-bit file."""
    if values.dtype == np.uint8:
        return values
    scaled = np.multiply(values, 255 / full_scale(values, prefix), dtype=np.promote_types(values.dtype, np.float32))
    return np.rint(scaled, out=scaled).astype(np.uint8)


def full_scale(values: np.ndarray, prefix: str) -> int:
    """The value that stands for a probability of 1."""
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return 256**values.itemsize - 1
    lowest, highest = values.min(), values.max()
    if 0 <= lowest <= highest <= 1:
        return 1
    if values.dtype.kind == "f":
        raise DataError(
            f"holds floats from {lowest:g} to {highest:g}, and `{prefix}threshold` needs them in [0, 1]. "
            "Apply a sigmoid to logits, or divide by the full scale."
        )
    raise DataError(
        f"holds {values.dtype} values, whose full scale is not known. For `{prefix}threshold`, give uint8, uint16 or "
        f"floats in [0, 1]. If they are labels, give `{prefix}foreground` in its place."
    )


def _whole_value(values: np.ndarray) -> str:
    """The `value` of `MaskFacts`, for whole numbers that are not all 0."""
    if values.dtype != np.uint8:
        return str(found[0]) if (found := only_value(values)) else GRADED
    signed = values.view(np.int8)  # in which 255 is -1
    lowest, highest = signed.min(), signed.max()
    if lowest < -1 or highest > 1:
        return GRADED
    return "255" if highest < 1 else "1" if lowest > -1 else ONE_AND_255
