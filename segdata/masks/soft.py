"""Masks of probabilities: their scale, their 256 levels, and cutting them at a threshold."""

import math

import numpy as np

from segdata.errors import DataError


def full_scale(values: np.ndarray, low: float, high: float, prefix: str) -> int:
    """The value that stands for a probability of 1, in a mask whose values run from `low` to `high`."""
    option = f"`{prefix}threshold`"
    if values.ndim == 3:
        raise DataError(
            f"is in colour, and {option} needs grey values. Save it with one channel, or give its colour as "
            f"`{prefix}foreground` in place of {option}."
        )
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        return int(np.iinfo(values.dtype).max)
    if 0 <= low <= high <= 1:
        return 1
    if values.dtype.kind == "f":
        raise DataError(
            f"holds floats from {low:g} to {high:g}, and {option} needs them in [0, 1]. "
            "Apply a sigmoid to logits, or divide by the full scale."
        )
    raise DataError(
        f"holds {values.dtype} values, whose full scale is not known. For {option}, give uint8, uint16 or floats in "
        f"[0, 1]. If they are labels, give `{prefix}foreground` in its place."
    )


def lowest_foreground(threshold: float, values: np.ndarray, scale: int) -> float:
    """The least of these values that reaches the threshold."""
    if values.dtype.kind == "f":
        return threshold
    # Rounded so that a threshold of 128/255 takes 128.
    return max(math.ceil(round(threshold * scale, 6)), 1)


def to_levels(values: np.ndarray, scale: int) -> np.ndarray:
    """Rounded to the 256 levels of an 8-bit file."""
    if scale == 255:
        return values
    scaled = np.multiply(values, 255 / scale, dtype=np.promote_types(values.dtype, np.float32))
    return np.rint(scaled, out=scaled).astype(np.uint8)
