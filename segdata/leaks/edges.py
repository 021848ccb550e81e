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
# Places in TileEdges.
_RIGHT_TO_LEFT, _BOTTOM_TO_TOP = (1, 0), (3, 2)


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
    """Pairs of tiles whose edges choose each other, and pairs of copies, as indices of shape (n, 2)."""

    pairs: np.ndarray
    # Each pair's cost over its closest rival's. It is 0 for copies.
    ratios: np.ndarray
    # Whether the pair is a copy, or a seam of four tiles that all choose each other, which chance does not bring about.
    certain: np.ndarray

    @property
    def links(self) -> np.ndarray:
        """The pairs that match by a clear margin."""
        return self.pairs[self.ratios < LINK_RATIO]

    @property
    def near(self) -> np.ndarray:
        """The pairs that fall just short of it."""
        return self.pairs[(self.ratios >= LINK_RATIO) & (self.ratios < NEAR_RATIO)]


def tile_edges(*layers: np.ndarray) -> TileEdges:
    """The edges of one tile, given as 8-bit arrays of one size: its RGB and its NIR, say."""

    def at_seam(strips: list[np.ndarray]) -> np.ndarray:
        """From each layer's two outermost lines of pixels, carried on a little towards the neighbour."""
        outer, inner = np.concatenate([np.atleast_3d(each) for each in strips], axis=2, dtype=np.float32)[[0, -1]]
        return (outer + _EXTRAPOLATION * (outer - inner)).round().clip(0, 255).astype(np.uint8)

    columns = [layer.swapaxes(0, 1) for layer in layers]
    return TileEdges(
        left=at_seam([layer[:2] for layer in columns]),
        right=at_seam([layer[::-1][:2] for layer in columns]),
        top=at_seam([layer[:2] for layer in layers]),
        bottom=at_seam([layer[::-1][:2] for layer in layers]),
    )


def match_edges(tiles: Sequence[TileEdges]) -> EdgeMatches:
    """Pair the edges that are each other's best match. The tiles' order has no effect."""
    copies = defaultdict(list)
    for index, tile in enumerate(tiles):
        copies[tile.digest()].append(index)
    # Copies would tie for best match and so link to nothing: one of them stands for the rest.
    distinct = [copies[digest][0] for digest in sorted(copies)]
    repeated = np.array([(same[0], other) for same in copies.values() for other in same[1:]], np.int64).reshape(-1, 2)
    across, across_ratios = _match_seams(tiles, distinct, *_RIGHT_TO_LEFT)
    down, down_ratios = _match_seams(tiles, distinct, *_BOTTOM_TO_TOP)
    in_squares = _in_squares(len(tiles), across, down, across_ratios < LINK_RATIO, down_ratios < LINK_RATIO)
    return EdgeMatches(
        pairs=np.concatenate([repeated, across, down]),
        ratios=np.concatenate([np.zeros(len(repeated), np.float32), across_ratios, down_ratios]),
        certain=np.concatenate([np.ones(len(repeated), bool), *in_squares]),
    )


def _match_seams(tiles: Sequence[TileEdges], indices: list[int], end: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs in which side `end` of the first and side `start` of the second choose each other, and their ratios."""
    ends, starts = _by_shape(tiles, indices, end), _by_shape(tiles, indices, start)
    pairs, ratios = [np.empty((0, 2), np.int64)], [np.empty(0, np.float32)]
    for shape in sorted(ends.keys() & starts.keys()):
        first, second = np.array(ends[shape]), np.array(starts[shape])
        found, their_ratios = _mutual_best(_matrix(tiles, first, end), _matrix(tiles, second, start), first, second)
        pairs.append(found)
        ratios.append(their_ratios)
    return np.concatenate(pairs), np.concatenate(ratios)


def _in_squares(
    count: int, across: np.ndarray, down: np.ndarray, clear_across: np.ndarray, clear_down: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs lie in a square of four tiles that has a clear match each way."""
    # The place after the last stands for "no tile", and leads to itself.
    right, below = np.full((2, count + 1), count)
    right[across[:, 0]], below[down[:, 0]] = across[:, 1], down[:, 1]
    # Going right and then down must reach the same tile as going down and then right.
    corners = np.flatnonzero((below[right] == right[below]) & (below[right] != count))
    left_tiles, top_tiles = np.stack([corners, below[corners]]), np.stack([corners, right[corners]])
    clear = np.isin(left_tiles, across[clear_across, 0]).any(axis=0) & np.isin(top_tiles, down[clear_down, 0]).any(
        axis=0
    )
    return np.isin(across[:, 0], left_tiles[:, clear]), np.isin(down[:, 0], top_tiles[:, clear])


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
    """Pairs of tiles whose edges choose each other, and each pair's cost over its closest rival's.

    `ends` are the edges of the tiles `first`, and `starts` those of `second`. A cost is a squared distance.
    """
    end_norms, start_norms = (np.einsum("ij,ij->i", side, side) for side in (ends, starts))
    choice = np.empty(len(ends), np.int64)
    best, rival = np.empty((2, len(ends)), np.float32)
    # The lowest cost of each start so far, and the next lowest.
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
