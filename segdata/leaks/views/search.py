"""Finding the pairs of pictures that show the same surface."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segdata.common.workers import Workers, progress
from segdata.leaks.outlines import shared_areas
from segdata.leaks.stamps import among_false_pairs, in_false_pairs
from segdata.leaks.views.alignment import Alignment, alignments
from segdata.leaks.views.features import Features
from segdata.leaks.views.index import nearest_points
from segdata.leaks.views.voting import Points, count_votes

_TREES = 3
# As a share of a picture.
_LARGEST_LOGO = 0.2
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
    outcomes = workers.map(partial(_try_pair, lenient), pairs, "Aligning likely pairs", len(candidates), chunk=16)
    views: dict[tuple[int, int], View] = {}
    false: list[View] = []
    for (first, second, _), (convincing, alignment) in zip(candidates, outcomes, strict=True):
        if alignment and convincing:
            # A symmetric pair can fit with and without a mirror. The plain fit comes first, and stays.
            views.setdefault((first, second), View(first, second, alignment))
        elif alignment:
            false.append(View(first, second, alignment))
    return _without_stamps(list(views.values()), false, len(features))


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


def _try_pair(lenient: bool, pair: tuple[Features, Features, bool]) -> tuple[bool, Alignment | None]:
    """True and the first alignment that convinces. Or False, and one that looks like a stamp's if there is one."""
    stamp = None
    for alignment in alignments(*pair):
        if alignment.agreement.convinces(lenient):
            return True, alignment
        if alignment.upright and alignment.agreement.only_in_part:
            stamp = stamp or alignment
    return False, stamp


def _without_stamps(views: list[View], false: list[View], count: int) -> list[View]:
    """Two kinds of stamp pass for a view: a watermark over everything, and a logo in opposite corners."""

    def like_watermark(alignment: Alignment) -> bool:
        return alignment.in_place and not alignment.agreement.holds_throughout

    def like_logo(alignment: Alignment) -> bool:
        return alignment.upright and max(shared_areas(alignment.homography)) < _LARGEST_LOGO

    has_logo = in_false_pairs(count, [(first, second) for first, second, _ in false])
    has_watermark = among_false_pairs(
        count,
        false=[(first, second) for first, second, alignment in false if alignment.in_place],
        doubtful=[(first, second) for first, second, alignment in views if like_watermark(alignment)],
    )
    return [
        View(first, second, alignment)
        for first, second, alignment in views
        if not (has_watermark[first] and like_watermark(alignment))
        and not ((has_logo[first] or has_logo[second]) and like_logo(alignment))
    ]
