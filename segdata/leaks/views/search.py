"""Finding the pairs of pictures that show the same surface."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segdata.common.workers import Workers, progress
from segdata.leaks.views.alignment import Alignment, alignments
from segdata.leaks.views.features import Features
from segdata.leaks.views.index import nearest_points
from segdata.leaks.views.voting import Points, count_votes

_TREES = 3
# Each picture is tried with its likeliest few partners, and with more of those that have more than chance votes.
_ALWAYS_TRIED, _MOST_TRIED, _MANY_VOTES = 2, 12, 3


class View(NamedTuple):
    """Two pictures by their places, the earlier first, and how the second lies on the first."""

    first: int
    second: int
    alignment: Alignment


def find_views(
    features: Sequence[Features], copies: np.ndarray, splits: np.ndarray | None, workers: Workers, lenient: bool
) -> list[View]:
    """The overlapping pairs, sorted.

    `copies` numbers the groups of copies, within which nothing is sought. `splits` numbers each picture's split:
    partners in other splits are then sought on their own, so that a crowd of near ones cannot hide them.
    """
    if sum(len(each.positions) > 0 for each in features) < 2:
        return []
    candidates = sorted(set(_candidates(features, copies, splits, workers)))
    pairs = ((features[first], features[second], mirrored) for first, second, mirrored in candidates)
    found = workers.map(partial(_confirm, lenient), pairs, "Aligning likely pairs", len(candidates), chunk=16)
    # A symmetric pair can fit with and without a mirror. The plain fit comes first, and stays.
    views: dict[tuple[int, int], View] = {}
    for (first, second, _), alignment in zip(candidates, found, strict=True):
        if alignment:
            views.setdefault((first, second), View(first, second, alignment))
    return list(views.values())


def _candidates(
    features: Sequence[Features], copies: np.ndarray, splits: np.ndarray | None, workers: Workers
) -> Iterator[tuple[int, int, bool]]:
    counts = [len(each.positions) for each in features]
    points = Points(
        positions=np.concatenate([each.positions for each in features]),
        frames=np.concatenate([each.frames for each in features]),
        pictures=np.repeat(np.arange(len(features), dtype=np.int32), counts),
        starts=np.cumsum([0, *counts]),
    )
    descriptors = np.concatenate([each.descriptors for each in features])
    groupings = [copies] if splits is None or np.ptp(splits) == 0 else [copies, splits]
    owners = [np.repeat(grouping.astype(np.int32), counts) for grouping in groupings]
    # The index is one large array, so it stays on this machine.
    threads = Workers(workers.count)
    trees = progress(range(_TREES), "Matching points", _TREES)
    nearest = [nearest_points(descriptors, owners, seed, threads) for seed in trees]
    for picture in progress(range(len(features)), "Counting votes", len(features)):
        own = np.s_[:, points.starts[picture] : points.starts[picture + 1]]
        votes = count_votes(points, picture, np.concatenate([tree[own] for tree in nearest]))
        partners = _worth_trying(votes)
        if len(groupings) > 1:
            partners += _worth_trying(votes[groupings[1][votes[:, 0]] != groupings[1][picture]])
        for other, mirrored in partners:
            yield min(picture, other), max(picture, other), bool(mirrored)


def _worth_trying(votes: np.ndarray) -> list[list[int]]:
    count = np.clip((votes[:, 2] >= _MANY_VOTES).sum(), _ALWAYS_TRIED, _MOST_TRIED)
    return votes[:count, :2].tolist()


def _confirm(lenient: bool, pair: tuple[Features, Features, bool]) -> Alignment | None:
    return next((found for found in alignments(*pair) if found.agreement.convinces(lenient)), None)
