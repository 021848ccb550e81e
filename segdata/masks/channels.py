"""Passes over interleaved channels. NumPy is many times faster along whole rows than on every third or fourth byte."""

import numpy as np
from numpy.lib.stride_tricks import as_strided


def lowest_in_last_channel(samples: np.ndarray) -> float:
    """`samples[..., -1].min()`."""
    return samples.min(axis=0)[:, -1].min()


def grey_if_it_is(values: np.ndarray) -> np.ndarray:
    """One channel of HxWx3 colours whose three are equal. Anything else comes back as it is."""
    if values.ndim == 2:
        return values
    return np.ascontiguousarray(values[..., 0]) if _is_grey(values) else values


def _is_grey(colours: np.ndarray) -> bool:
    height, width, _ = colours.shape
    step = colours.strides[1] // colours.itemsize  # 4 where an alpha channel lies between the colours
    if colours.strides[2] != colours.itemsize or step not in (3, 4):
        colours, step = np.ascontiguousarray(colours), 3
    rows = as_strided(colours, (height, step * (width - 1) + 3), (colours.strides[0], colours.itemsize))
    differs_from_next = (rows[:, :-1] != rows[:, 1:]).any(axis=0)
    return not (differs_from_next[0::step].any() or differs_from_next[1::step].any())
