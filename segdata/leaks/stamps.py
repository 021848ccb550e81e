"""Telling which pictures bear a stamp: a watermark, a logo or a border that strangers share.

One pair cannot show it, as a bold watermark over faint content agrees as well as the same ground does in another
year. But a stamp also brings up pairs that then prove false, and those give it away.
"""

from collections.abc import Sequence

import numpy as np

from segdata.common.components import connect

Pairs = Sequence[tuple[int, int]] | np.ndarray


def among_false_pairs(count: int, false: Pairs, doubtful: Pairs) -> np.ndarray:
    """Whether each of `count` pictures is in a group, joined by both kinds of pair, with several false pairs."""
    false, doubtful = (np.array(pairs, np.int64).reshape(-1, 2) for pairs in (false, doubtful))
    groups = connect(count, np.concatenate([false, doubtful]))
    return np.bincount(groups[false[:, 0]], minlength=count)[groups] >= 3


def in_false_pairs(count: int, false: Pairs) -> np.ndarray:
    """Whether each of `count` pictures is itself in more than one false pair."""
    return np.bincount(np.array(false, np.int64).ravel(), minlength=count) >= 2
