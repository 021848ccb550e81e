"""Resizing as torch does with corners not aligned. Pillow's bilinear filter averages when it shrinks, so it differs."""

from typing import NamedTuple

import numpy as np


class Neighbours(NamedTuple):
    """For each new pixel along one axis: the old pixels on either side of its centre, and the second one's weight."""

    before: np.ndarray
    after: np.ndarray
    weight: np.ndarray


def neighbours(old_size: int, new_size: int) -> Neighbours:
    """In float32, as torch has it, so that near ties fall the same way."""
    half, scale = np.float32(0.5), np.float32(old_size) / np.float32(new_size)
    centres = np.maximum(scale * (np.arange(new_size, dtype=np.float32) + half) - half, np.float32(0))
    before = np.minimum(centres.astype(np.int64), old_size - 1)
    return Neighbours(before, np.minimum(before + 1, old_size - 1), (centres - before).astype(np.float32))


def nearest(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each new pixel takes the old one under its centre, as with torch's "nearest-exact"."""
    for axis, size in enumerate(shape):
        values = values.take((2 * np.arange(size) + 1) * values.shape[axis] // (2 * size), axis=axis)
    return values


def bilinear(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """HxW numbers at another size, as float32."""
    values = values.astype(np.float32, copy=False)
    if values.shape == shape:
        return values
    columns, rows = neighbours(values.shape[1], shape[1]), neighbours(values.shape[0], shape[0])
    wide = _blend(values.take(columns.before, axis=1), values.take(columns.after, axis=1), columns.weight)
    return _blend(wide.take(rows.before, axis=0), wide.take(rows.after, axis=0), rows.weight[:, None])


def _blend(before: np.ndarray, after: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`before + weight * (after - before)`, in place. Equal neighbours give exactly their value."""
    after -= before
    after *= weight
    after += before
    return after
