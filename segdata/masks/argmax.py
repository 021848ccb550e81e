"""The best class at each pixel of resized logits, without the full-size stack: tens of times as fast as torch's CPU.

The new rows that lie between two old rows form a band. Between four neighbouring logits a class stays within its
corners, so only one whose largest corner reaches the best smallest corner can win. The others are not resized.
"""

import numba
import numpy as np
from numba import float32, int64, uint32

from segdata.common.compiling import kernel, step, vector
from segdata.masks.resizing import neighbours

_STACK = numba.types.Array(float32, 3, "C", readonly=True)


def resized_argmax(logits: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`argmax([bilinear(channel, shape) for channel in logits], axis=0)` as uint16, for finite, contiguous float32."""
    if logits.shape[1:] == shape:
        return _argmax(logits)
    rows, columns = neighbours(logits.shape[1], shape[0]), neighbours(logits.shape[2], shape[1])
    left, right = columns.before.astype(np.uint32), columns.after.astype(np.uint32)
    return _resized_argmax(logits, rows.before, rows.weight, left, right, columns.weight)


@step
def _challenge(top: np.ndarray, bottom: np.ndarray, weight: float, class_: int, best: np.ndarray, ids: np.ndarray):  # type: ignore[no-untyped-def]
    """Give a class the pixels of a row on which its blend of two rows is better than the best so far."""
    for x in range(len(best)):
        logit = (float32(1) - weight) * top[x] + weight * bottom[x]
        is_better = logit > best[x]
        ids[x] = class_ if is_better else ids[x]
        best[x] = logit if is_better else best[x]


@step
def _raise_floor(top: np.ndarray, bottom: np.ndarray, floor: np.ndarray) -> None:
    """Keep, for each cell between two rows, the best smallest corner of any class."""
    for x in range(len(floor)):
        floor[x] = max(floor[x], min(min(top[x], top[x + 1]), min(bottom[x], bottom[x + 1])))


@step
def _reaches(top: np.ndarray, bottom: np.ndarray, floor: np.ndarray) -> bool:
    """Whether a class's largest corner reaches the floor in any cell. A row of one logit has no cells to judge by."""
    reaches = len(floor) == 0
    for x in range(len(floor)):
        reaches |= max(max(top[x], top[x + 1]), max(bottom[x], bottom[x + 1])) >= floor[x]
    return reaches


@step
def _widen(row: np.ndarray, left: np.ndarray, right: np.ndarray, weight: np.ndarray, wide: np.ndarray) -> None:
    for x in range(len(wide)):
        wide[x] = (float32(1) - weight[x]) * row[left[x]] + weight[x] * row[right[x]]


@kernel(_STACK)
def _argmax(logits: np.ndarray) -> np.ndarray:
    classes, height, width = logits.shape
    ids, best = np.zeros((height, width), np.uint16), np.full((height, width), -np.inf, np.float32)
    for class_ in range(classes):
        for y in range(height):
            _challenge(logits[class_, y], logits[class_, y], float32(0), class_, best[y], ids[y])
    return ids


@kernel(_STACK, vector(int64), vector(float32), vector(uint32), vector(uint32), vector(float32))
def _resized_argmax(
    logits: np.ndarray, above: np.ndarray, down: np.ndarray, left: np.ndarray, right: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """New row y is `down[y]` of the way from old row `above[y]` to the next, and so are columns by `across`."""
    classes, old_height, old_width = logits.shape
    height, width = len(above), len(left)
    ids, best = np.zeros((height, width), np.uint16), np.full((height, width), -np.inf, np.float32)
    # Each class's last two widened rows, and which old rows they are: one band's bottom is the next one's top.
    wide, widened = np.empty((classes, 2, width), np.float32), np.full((classes, 2), -1)
    start = 0
    while start < height:
        top, bottom, end = above[start], min(above[start] + 1, old_height - 1), start + 1
        while end < height and above[end] == top:
            end += 1
        floor = np.full(old_width - 1, -np.inf, np.float32)
        for class_ in range(classes):
            _raise_floor(logits[class_, top], logits[class_, bottom], floor)
        for class_ in range(classes):
            if not _reaches(logits[class_, top], logits[class_, bottom], floor):
                continue
            for row in (top, bottom):
                if widened[class_, row % 2] != row:
                    _widen(logits[class_, row], left, right, across, wide[class_, row % 2])
                    widened[class_, row % 2] = row
            for y in range(start, end):
                _challenge(wide[class_, top % 2], wide[class_, bottom % 2], down[y], class_, best[y], ids[y])
        start = end
    return ids
