"""Putting nameless tiles back into their mosaics, for a split that must keep each mosaic whole.

Taking every clear match of two edges, and no other, errs both ways. A missed seam leaves a fragment in `train`
beside its mosaic in `test`, and one false match makes two mosaics one. So mosaics grow from the matches that are
certain, and weaker ones only find a place for what is left.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from segdata.common.components import connect
from segdata.leaks.edges import LINK_RATIO, EdgeMatches

# A piece of up to this many tiles goes wherever it fits best, however narrowly.
_SMALL_PIECE = 8


def mosaic_links(count: int, matches: EdgeMatches) -> list[tuple[int, int]]:
    """The pairs among the matches of `count` tiles that are taken for neighbours."""
    links = [(first, second) for first, second in matches.pairs[matches.certain].tolist()]
    pieces = DisjointSet(range(count))
    for first, second in links:
        pieces.merge(first, second)
    mosaics = connect(count, matches.pairs[matches.certain | (matches.ratios < LINK_RATIO)])
    typical_size = np.median(np.bincount(mosaics)[mosaics])

    for place in np.argsort(matches.ratios, kind="stable"):
        first, second = matches.pairs[place].tolist()
        if pieces.connected(first, second):
            continue
        largest_fragment = typical_size / 2
        if matches.ratios[place] >= LINK_RATIO:
            largest_fragment = min(largest_fragment, _SMALL_PIECE)
        if min(pieces.subset_size(first), pieces.subset_size(second)) <= largest_fragment:
            pieces.merge(first, second)
            links.append((first, second))
    return links


def in_odd_mosaics(mosaics: np.ndarray) -> list[int]:
    """The tiles whose mosaic has likely lost a tile or gained a stranger. `mosaics` numbers each tile's.

    That can be told where most tiles lie in mosaics of one size, as they do when scenes of one size are cut up.
    """
    sizes = np.bincount(mosaics)[mosaics]
    usual = sizes == np.bincount(sizes).argmax()
    is_a_pattern = usual.mean() > 0.5 and len(np.unique(mosaics[usual])) >= 3
    return np.flatnonzero(~usual).tolist() if is_a_pattern else []
