"""Counts of a pair of class masks: pixels by reference, prediction and the boundary band of each."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from segdata.masks.classes import Runs

BAND_RATIO = 0.03
# A key is: reference << 20 | prediction << 2 | past the reference's band << 1 | past the prediction's band.
_REFERENCE_SHIFT, _PREDICTION_SHIFT = 20, 2
_PREDICTION_BITS = 2**18 - 1


class Table(NamedTuple):
    """The tables of many images, end to end."""

    image: np.ndarray
    reference: np.ndarray
    prediction: np.ndarray
    reference_band: np.ndarray
    prediction_band: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, counts: Sequence[np.ndarray]) -> "Table":
        keys, pixels = np.concatenate(counts).T
        image = np.repeat(np.arange(len(counts), dtype=np.int32), [len(lines) for lines in counts])
        keys = keys.astype(np.int32)
        prediction = keys >> _PREDICTION_SHIFT & _PREDICTION_BITS
        return cls(image, keys >> _REFERENCE_SHIFT, prediction, keys & 2 == 0, keys & 1 == 0, pixels)

    def where(self, chosen: np.ndarray) -> "Table":
        return Table(*(column[chosen] for column in self))


def count_table(prediction: Runs, reference: Runs) -> np.ndarray:
    """Lines of (key, pixels), for the keys that occur."""
    from segdata.metrics.classes.sweeping import sweep

    height, width = reference.shape
    reach = max(1, round(BAND_RATIO * math.sqrt(height**2 + width**2)))
    guess = prediction.starts, prediction.labels << _PREDICTION_SHIFT
    truth = reference.starts, reference.labels << _REFERENCE_SHIFT
    # Most pairs of masks hold a handful of pairs of labels, and noise may hold millions.
    for slot_bits in count(9, 4):
        pairs, pixels = sweep(*guess, *truth, height, width, reach, slot_bits)
        if len(pairs):
            break
    order = pairs.argsort()
    pixels = pixels[order]
    pair, bands = pixels.nonzero()
    return np.array((pairs[order][pair] + bands, pixels[pair, bands])).T


def renumbered(counts: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """With each predicted id i as new_ids[i]. The bands hold only if no two ids that touch become one."""
    old = counts[:, 0] >> _PREDICTION_SHIFT & _PREDICTION_BITS
    changed = counts.copy()
    changed[:, 0] += (new_ids[old] - old) << _PREDICTION_SHIFT
    return changed
