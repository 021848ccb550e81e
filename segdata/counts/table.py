"""Counts of a pair of class masks: pixels by reference, prediction and the boundary band of each.

Everything is done on runs, so the work follows the length of the outlines, and not the pixels or the classes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segdata.masks.classes import Runs

BAND_RATIO = 0.03
# A key is: reference << 20 | prediction << 2 | past the reference's band << 1 | past the prediction's band.
_REFERENCE_SHIFT, _PREDICTION_SHIFT = 20, 2
_PREDICTION_BITS = 2**18 - 1
_LOW = 2**32 - 1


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
    # The key changes only where a run or an interior starts or ends. An event is position << 32, plus the change.
    events = [_interior_events(prediction, reference)]
    for runs, shift in ((prediction, _PREDICTION_SHIFT), (reference, _REFERENCE_SHIFT)):
        labels = runs.labels << shift
        changes = (runs.starts << 32) + labels
        changes[1:] -= labels[:-1]
        events.append(changes)
    events.append(np.array([reference.shape[0] * reference.shape[1] << 32]))
    ordered = np.concatenate(events)
    ordered.sort()
    positions = (ordered + 2**31) >> 32
    lengths = positions[1:] - positions[:-1]
    stretches = ((ordered[:-1].cumsum() << 32) | lengths)[lengths > 0]
    stretches.sort()
    keys = stretches >> 32
    firsts = np.concatenate(([True], keys[1:] != keys[:-1])).nonzero()[0]
    return np.array((keys[firsts], np.add.reduceat(stretches & _LOW, firsts))).T


def renumbered(counts: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """With each predicted id i as new_ids[i]. The bands hold only if no two ids that touch become one."""
    old = counts[:, 0] >> _PREDICTION_SHIFT & _PREDICTION_BITS
    changed = counts.copy()
    changed[:, 0] += (new_ids[old] - old) << _PREDICTION_SHIFT
    return changed


def _interior_events(prediction: Runs, reference: Runs) -> np.ndarray:
    """Where the pixels start and end whose square of side 2d+1 holds one label and stays in the image."""
    height, width = reference.shape
    reach = max(1, round(BAND_RATIO * math.sqrt(height**2 + width**2)))
    side = 2 * reach + 1
    if side > min(height, width):
        return np.empty(0, np.int64)
    # Each label of each mask gets its own stretch of one number line, so that all are eroded at once.
    stretch = (height + side) * width
    lengths = np.concatenate((prediction.lengths(), reference.lengths()))
    long = (lengths >= side).nonzero()[0]
    tags = np.concatenate((2 * prediction.labels, 2 * reference.labels + 1))[long]
    starts = tags * stretch + np.concatenate((prediction.starts, reference.starts))[long]
    # Sorting is most of the work, and twice as fast on 32 bits.
    kind = np.int32 if starts.max(initial=0) + stretch < 2**31 else np.int64
    spans: np.ndarray = np.array((starts + reach, starts + lengths[long] - reach), kind)
    # Down the columns, the window doubles each round: keep what overlaps its own copy some lines lower.
    lines = 1
    while lines < side:
        step = min(lines, side - lines)
        both = np.concatenate((spans, spans + step * width), axis=1)
        both.sort()
        low, high = both[0, 1:], both[1, :-1]
        overlaps = (low < high).nonzero()[0]
        spans, lines = np.array((low.take(overlaps), high.take(overlaps))), lines + step
    tags = spans[0] // stretch
    events = (spans - (tags * stretch + reach * width)).astype(np.int64) << 32
    flags = (tags & 1) + 1
    return np.concatenate((events[0] + flags, events[1] - flags))
