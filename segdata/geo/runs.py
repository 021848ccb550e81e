"""Masks as runs of pixels along their rows. Work on runs takes time by the length of the outlines, not by area."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segdata.common.components import connect

# A pixel's position is row * ROW + column, so positions sort in reading order.
ROW = 2**32


@dataclass(frozen=True)
class Runs:
    """In reading order: the position of each run's first pixel, and of the pixel just after its last."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, first_row: int = 0) -> "Runs":
        """The runs of true pixels in a mask, or in a strip of one that starts at `first_row`."""
        changes = _changes(mask)
        changes[:, 0], changes[:, -1] = mask[:, 0], mask[:, -1]
        rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
        positions = (rows + first_row) * ROW + columns
        return cls(positions[::2], positions[1::2])

    @classmethod
    def by_value(cls, values: np.ndarray, first_row: int = 0) -> dict[int, "Runs"]:
        """The runs of each value that occurs."""
        changes = _changes(values)
        rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
        positions = (rows + first_row) * ROW + columns
        starts = np.flatnonzero(columns < values.shape[1])
        runs, held = cls(positions[starts], positions[starts + 1]), values[rows[starts], columns[starts]]
        return {int(value): runs[held == value] for value in np.unique(held)}

    @classmethod
    def joined(cls, strips: Sequence["Runs"]) -> "Runs":
        """The runs of strips that follow one another down a mask."""
        return cls(np.concatenate([runs.starts for runs in strips]), np.concatenate([runs.ends for runs in strips]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: np.ndarray) -> "Runs":
        return Runs(self.starts[chosen], self.ends[chosen])

    @property
    def rows(self) -> np.ndarray:
        return self.starts // ROW

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each run starts and ends in its row."""
        return self.starts % ROW, self.ends % ROW

    def overlaps(self, other: "Runs") -> tuple[np.ndarray, np.ndarray]:
        """For each two runs that share a pixel, the index of the one here and of the one in `other`."""
        first = np.searchsorted(other.ends, self.starts, side="right")
        counts = np.searchsorted(other.starts, self.ends) - first
        here = np.repeat(np.arange(len(self)), counts)
        nth = np.arange(len(here)) - (counts.cumsum() - counts)[here]
        return here, first[here] + nth

    def regions(self) -> np.ndarray:
        """For each run, the number of its 4-connected region."""
        moved_down = Runs(self.starts + ROW, self.ends + ROW)
        return connect(len(self), np.column_stack(moved_down.overlaps(self)))


def _changes(values: np.ndarray) -> np.ndarray:
    """Whether the value changes at each border between two columns. It does at both ends of a row."""
    changes = np.empty((values.shape[0], values.shape[1] + 1), bool)
    changes[:, [0, -1]] = True
    np.not_equal(values[:, 1:], values[:, :-1], out=changes[:, 1:-1])
    return changes
