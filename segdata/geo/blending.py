"""Overlapping windows over a scene, and the cross-fade that joins a model's scores for them.

Half the overlap is cut off each inner side of a window, because a model sees too little around the pixels there. What
is left of two neighbours still shares a strip, a quarter of the overlap wide, across which one fades into the other.
"""

from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    """A window along one axis, in the scene's pixels."""

    start: int
    # The part of it that is used. From `settled_to` on, that part is shared with the next window.
    used_from: int
    settled_to: int
    used_to: int

    @property
    def used(self) -> slice:
        """The part that is used, in the window's own pixels."""
        return slice(self.used_from - self.start, self.used_to - self.start)


def spans(size: int, tile_size: int, overlap: int) -> list[Span]:
    """Windows along an axis. The last is moved back to end with the scene, so that none reaches past it needlessly."""
    fade = min(overlap // 4, (tile_size - overlap) // 2)
    stride, margin = tile_size - overlap - fade, overlap // 2
    last_start = max(size - tile_size, 0)
    found, used_from = [], 0
    for start in range(0, last_start, stride):
        settled_to = start + stride + margin
        found.append(Span(start, used_from, settled_to, settled_to + fade))
        used_from = settled_to
    return [*found, Span(last_start, used_from, size, size)]


class Blender:
    """Takes windows in reading order, and keeps only the strips that they share with windows still to come."""

    def __init__(self) -> None:
        # By the (row, column) at which the used part of the window that it is for starts.
        self._from_left: dict[tuple[int, int], np.ndarray] = {}
        self._from_above: dict[tuple[int, int], np.ndarray] = {}

    def settle(self, used: np.ndarray, rows: Span, columns: Span) -> np.ndarray:
        """The final scores of the window's settled part. `used` is CxHxW floats, and is changed in place."""
        corner = rows.used_from, columns.used_from
        height, width = rows.settled_to - rows.used_from, columns.settled_to - columns.used_from
        if corner in self._from_left:
            _fade_in(used, self._from_left[corner], axis=2)
        self._from_left = {(rows.used_from, columns.settled_to): used[:, :, width:]}
        used = used[:, :, :width]
        if corner in self._from_above:
            _fade_in(used, self._from_above.pop(corner), axis=1)
        self._from_above[rows.settled_to, columns.used_from] = used[:, height:].copy()
        return used[:, :height]

    def forget_above(self, row: int) -> None:
        """Drop the strips that were kept for windows that have been skipped."""
        self._from_above = {corner: strip for corner, strip in self._from_above.items() if corner[0] >= row}


def _fade_in(scores: np.ndarray, earlier: np.ndarray, axis: int) -> None:
    """Where the two agree the result is exactly their value, which a weighted sum would not promise."""
    length = earlier.shape[axis]
    weights = ((np.arange(length) + 0.5) / max(length, 1)).astype(scores.dtype)  # of the later window
    shared = scores[:, :length] if axis == 1 else scores[:, :, :length]
    change = shared - earlier
    change *= weights[:, None] if axis == 1 else weights
    np.add(earlier, change, out=shared)
