"""The exact outlines of a mask's regions, from its runs, a strip at a time.

This is written here because GDAL's polygonize needs the whole mask, and takes over twice as long. Pixels that meet
only at a corner stay apart, because joining them gives invalid polygons.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from segdata.geo.runs import Runs

_LEFT, _RIGHT = 0, 1
_EDGES_A_BATCH = 50_000


class Outlines(NamedTuple):
    """Polygons in a tenth of the memory that shapely's take."""

    # The (column, row) at which each upright edge starts, as int32. It ends on the row at which the next one starts.
    edges: np.ndarray
    # Where each ring starts among the edges, and each polygon among the rings. Both end with the total.
    ring_starts: np.ndarray
    polygon_starts: np.ndarray

    def polygons(self) -> np.ndarray:
        following = np.arange(1, len(self.edges) + 1)
        following[self.ring_starts[1:] - 1] = self.ring_starts[:-1]
        x, y = self.edges.T.astype(float)
        points = np.column_stack([x, y, x, y[following]]).reshape(-1, 2)
        offsets = (2 * self.ring_starts, self.polygon_starts)
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)

    def batches(self) -> Iterator[np.ndarray]:
        """The polygons, a few at a time."""
        first_edges = self.ring_starts[self.polygon_starts[:-1]]
        firsts = np.flatnonzero(np.diff(first_edges // _EDGES_A_BATCH, prepend=-1))
        for start, end in pairwise([*firsts, len(first_edges)]):
            polygon_starts = self.polygon_starts[start : end + 1]
            ring_starts = self.ring_starts[polygon_starts[0] : polygon_starts[-1] + 1]
            edges = self.edges[ring_starts[0] : ring_starts[-1]]
            yield Outlines(edges, ring_starts - ring_starts[0], polygon_starts - polygon_starts[0]).polygons()


class Tracer:
    """Takes a mask's strips from the top down, and outlines each region once its last row has passed."""

    def __init__(self) -> None:
        self._done: list[Outlines] = []
        self._waiting: list[Runs] = []

    def add(self, strip: Runs) -> None:
        # Waiting for as many new runs as old ones spares labelling a region that spans the mask for each strip.
        if self._waiting and sum(map(len, self._waiting)) >= 2 * len(self._waiting[0]) > 0:
            runs = Runs.joined(self._waiting)
            regions, rows = runs.regions(), runs.rows
            unfinished = np.isin(regions, regions[rows == rows[-1]])
            self._outline(runs[~unfinished], regions[~unfinished])
            self._waiting = [runs[unfinished]]
        if len(strip):
            self._waiting.append(strip)

    def finish(self) -> list[Outlines]:
        if self._waiting:
            runs = Runs.joined(self._waiting)
            self._outline(runs, runs.regions())
            self._waiting = []
        return self._done

    def _outline(self, runs: Runs, regions: np.ndarray) -> None:
        if len(runs):
            self._done.append(outlines_of(runs, regions))


def trace(mask: np.ndarray) -> np.ndarray:
    """The true pixels' regions, as an array of shapely polygons in (column, row) pixels."""
    runs = Runs.of(mask)
    return outlines_of(runs, runs.regions()).polygons() if len(runs) else np.empty(0, object)


def outlines_of(runs: Runs, regions: np.ndarray) -> Outlines:
    """An outline goes down the left ends of its region's runs, and up their right ends."""
    region, x, side, top, bottom = _upright_edges(runs, regions)
    start_y, end_y = np.where(side == _LEFT, top, bottom), np.where(side == _LEFT, bottom, top)

    # Along a line between two rows, a region's level edges never overlap. So the first upright edge that ends on the
    # line leads to the first that starts on it, and so on. Where a region touches itself at a corner, taking the left
    # side first keeps the two rings there apart.
    sizes = (region.max() + 1, bottom.max() + 1, x.max() + 1, 2)
    by_end = np.argsort(np.ravel_multi_index((region, end_y, x, side), sizes))
    by_start = np.argsort(np.ravel_multi_index((region, start_y, x, side), sizes))
    following = np.empty(len(x), np.int32)
    following[by_end] = by_start

    order, ring_starts = _walk_cycles(following)
    edges = np.column_stack([x, start_y]).astype(np.int32)[order]
    # A region's first edge is its leftmost, so its first ring is the outer one, and the rest are holes.
    polygon_starts = np.flatnonzero(np.diff(region[order[ring_starts]], prepend=-1))
    return Outlines(edges, np.append(ring_starts, len(edges)), np.append(polygon_starts, len(ring_starts)))


def _upright_edges(runs: Runs, regions: np.ndarray) -> tuple[np.ndarray, ...]:
    """The region, x, side, top and bottom of each longest stack of run ends, sorted in that order."""
    rows, (left, right) = runs.rows, runs.columns
    sizes = (regions.max() + 1, right.max() + 1, 2, rows.max() + 2)
    left_ends = np.ravel_multi_index((regions, left, _LEFT, rows), sizes)
    right_ends = np.ravel_multi_index((regions, right, _RIGHT, rows), sizes)
    # Ends that are stacked on one another have consecutive numbers.
    ends = np.sort(np.concatenate([left_ends, right_ends]))
    firsts = np.flatnonzero(np.diff(ends, prepend=-2) != 1)
    region, x, side, top = np.unravel_index(ends[firsts], sizes)
    return region, x, side, top, top + np.diff(firsts, append=len(ends))


def _walk_cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items of a permutation cycle by cycle, each from its lowest item, and where each cycle starts."""
    _, cycles = connected_components(_as_graph(following), connection="strong")
    lowest = np.full(cycles.max() + 1, len(following))
    np.minimum.at(lowest, cycles, np.arange(len(following)))
    lowest.sort()
    # Lead the last item of each cycle to the first of the next, so that one walk passes through them all.
    preceding = np.empty_like(following)
    preceding[following] = np.arange(len(following))
    chained = following.copy()
    chained[preceding[lowest]] = np.roll(lowest, -1)
    order = breadth_first_order(_as_graph(chained), 0, return_predecessors=False)
    lengths = np.bincount(cycles)[cycles[lowest]]
    return order, lengths.cumsum() - lengths


def _as_graph(following: np.ndarray) -> csr_array:
    count = len(following)
    return csr_array((np.ones(count), following, np.arange(count + 1, dtype=np.int32)), shape=(count, count))
