"""Turning links between samples into groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def connect(count: int, links: ArrayLike) -> np.ndarray:
    """A group number for each of `count` items, given pairs of linked indices."""
    first, second = np.asarray(links, dtype=np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def named_groups(names: Sequence[str], links: ArrayLike) -> dict[str, str]:
    """For each name, the first in the alphabet of those that it is linked with. `links` are pairs of places."""
    components = dict(zip(names, connect(len(names), links).tolist(), strict=True))
    firsts: dict[int, str] = {}
    return {name: firsts.setdefault(components[name], name) for name in sorted(names)}
