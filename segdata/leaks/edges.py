"""Finding which nameless tiles were neighbours in a mosaic, from the pixels at their edges."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

# A pair's cost as a share of its closest rival's. A missed link is a leak and a false one only
# merges two areas, so the limit leans to linking.
LINK_RATIO = 0.7
NEAR_RATIO = 0.9
MOST_TILES = 200_000  # every edge meets every other, so the time grows with the square
_EXTRAPOLATION = 0.4
_BLOCK_CELLS = 1 << 23
_SEAMS = ((1, 0), (3, 2))  # right meets left, bottom meets top


class TileEdges(NamedTuple):
    """What each side expects to see at its seam, as (length, bands) arrays of uint8."""

    left: np.ndarray
    right: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    def digest(self) -> str:
        """The same for copies of a tile, wherever they stand in the data."""
        return xxhash.xxh3_64_hexdigest(b"".join(side.tobytes() for side in self))


class EdgeMatches(NamedTuple):
    """Index pairs of shape (n, 2): neighbours and copies, and pairs that fell just short."""

    links: np.ndarray
    near: np.ndarray


def tile_edges(*layers: np.ndarray) -> TileEdges:
    """The edges of one tile, given as 8-bit arrays of one size: its RGB and its NIR, say."""

    def at_seam(strips: list[np.ndarray]) -> np.ndarray:
        strip = np.concatenate([np.atleast_3d(each) for each in strips], axis=2, dtype=np.float32)
        outer, inner = strip[0], strip[-1]
        return (outer + _EXTRAPOLATION * (outer - inner)).round().clip(0, 255).astype(np.uint8)

    turned = [layer.swapaxes(0, 1) for layer in layers]
    ends = (slice(2), slice(None, -3, -1))
    return TileEdges(*(at_seam([each[end] for each in view]) for view in (turned, layers) for end in ends))


def match_edges(tiles: Sequence[TileEdges]) -> EdgeMatches:
    """Link edges that are each other's best match by a clear margin. The tiles' order has no effect."""
    copies = defaultdict(list)
    for index, tile in enumerate(tiles):
        copies[tile.digest()].append(index)
    # Copies would tie for best match and so link to nothing: one of them stands for the rest.
    distinct = [copies[digest][0] for digest in sorted(copies)]
    links = [np.array([(same[0], other) for same in copies.values() for other in same[1:]], np.int64)]
    near = [np.empty((0, 2), np.int64)]
    for before, after in _SEAMS:
        ends, starts = _by_shape(tiles, distinct, before), _by_shape(tiles, distinct, after)
        for shape in sorted(ends.keys() & starts.keys()):
            first, second = np.array(ends[shape]), np.array(starts[shape])
            sides = _matrix(tiles, first, before), _matrix(tiles, second, after)
            pairs, ratios = _mutual_best(*sides, first, second)
            links.append(pairs[ratios < LINK_RATIO])
            near.append(pairs[(ratios >= LINK_RATIO) & (ratios < NEAR_RATIO)])
    return EdgeMatches(np.concatenate([part.reshape(-1, 2) for part in links]), np.concatenate(near))


def _by_shape(tiles: Sequence[TileEdges], indices: list[int], side: int) -> dict[tuple[int, ...], list[int]]:
    """The tiles by this side's shape, less those where it is one colour: padding matches any padding."""
    found = defaultdict(list)
    for index in indices:
        edge = tiles[index][side]
        if (edge != edge[0]).any():
            found[edge.shape].append(index)
    return found


def _matrix(tiles: Sequence[TileEdges], indices: np.ndarray, side: int) -> np.ndarray:
    # Centred, so that float32 keeps the small differences between large sums.
    return np.stack([tiles[index][side].ravel() for index in indices]) - np.float32(128)


def _mutual_best(
    ends: np.ndarray, starts: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of tiles whose edges choose each other, and each pair's cost over its closest rival's."""
    end_norms, start_norms = (np.einsum("ij,ij->i", side, side) for side in (ends, starts))
    choice = np.empty(len(ends), np.int64)
    best, rival = np.empty((2, len(ends)), np.float32)
    lowest_two = np.full((2, len(starts)), np.inf, np.float32)
    step = max(1, _BLOCK_CELLS // len(starts))
    for start in range(0, len(ends), step):
        block = slice(start, start + step)
        costs = (-2 * ends[block]) @ starts.T
        costs += start_norms
        costs += end_norms[block, None]
        costs[first[block, None] == second] = np.inf
        for row in costs:
            np.minimum(lowest_two[1], np.maximum(lowest_two[0], row), out=lowest_two[1])
            np.minimum(lowest_two[0], row, out=lowest_two[0])
        choice[block] = costs.argmin(axis=1)
        chosen = np.arange(len(costs)), choice[block]
        best[block] = costs[chosen]
        costs[chosen] = np.inf
        rival[block] = costs.min(axis=1)
    rival = np.minimum(rival, lowest_two[1, choice])
    # With no rival there is no evidence either way.
    mutual = (best == lowest_two[0, choice]) & np.isfinite(rival) & (rival > 0)
    return np.stack([first, second[choice]], axis=1)[mutual], best[mutual] / rival[mutual]
