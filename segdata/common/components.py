"""Turning links between samples into groups."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def connect(count: int, links: ArrayLike) -> np.ndarray:
    """A group number for each of `count` items, given pairs of linked indices."""
    first, second = np.asarray(links, dtype=np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
