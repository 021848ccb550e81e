"""Finding copies of a picture: identical, re-encoded, resized, flipped, turned or darkened."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from segdata.common.components import connect
from segdata.leaks.fingerprints import Fingerprint
from segdata.leaks.neighbours import candidate_pairs
from segdata.leaks.texture import POSES, Textures, similarity, sketch_symmetries, textures

# Changes whenever the same pictures would give other pairs.
RECIPE = "grain-v1"
# On photos of cracks and of cities, unrelated pictures stay under 0.45 and copies above 0.7.
SAME_PICTURE = 0.6
# A drawing on a plain ground has few parts that could disagree, so nearly all must agree.
SAME_PLAIN_PICTURE = 0.95
_PLAIN_COVERAGE = 0.5
_BLANK_COVERAGE = 0.02
# A larger group is reported by enough pairs to connect it, as all its pairs could be millions.
_LARGE_GROUP = 8
_BATCH = 128


class Copy(NamedTuple):
    """Two pictures by their places, the earlier first, and how the second differs from the first."""

    first: int
    second: int
    identical: bool
    similarity: float = 1.0
    changes: tuple[str, ...] = ()


class Copies(NamedTuple):
    """`blank` lists the pictures with too little detail to match anything but an identical file."""

    pairs: list[Copy]
    blank: list[int]


def find_copies(fingerprints: Iterable[Fingerprint], margin: float = 0) -> Copies:
    """Pairs that connect each group of copies. Of identical files, the first stands for the rest.

    `margin` lowers the similarity that is asked for, as a split should: a false link costs it little.
    """
    heads: dict[int, int] = {}
    sizes, pairs, batches = [], [], []
    numbered = enumerate(fingerprints)
    while batch := list(islice(numbered, _BATCH)):
        for place, found in batch:
            sizes.append(found.size)
            if heads.setdefault(found.digest, place) != place:
                pairs.append(Copy(heads[found.digest], place, identical=True))
        batches.append(textures(np.stack([found.thumbnail for _, found in batch])))
    if not batches:
        return Copies([], [])
    pictures = Textures(*map(np.concatenate, zip(*batches, strict=True)))
    batches.clear()
    blank = pictures.coverage < _BLANK_COVERAGE
    distinct = np.array([place for place in heads.values() if not blank[place]], np.int64)
    if len(distinct) > 1:
        candidates = candidate_pairs(pictures.sketches[distinct], sketch_symmetries())
        candidates[:, :2] = distinct[candidates[:, :2]]
        for first, second, pose, score in _confirmed(pictures, candidates, margin):
            light = pictures.brightness[[first, second]]
            changes = _changes(POSES[pose], sizes[first], sizes[second], *light)
            pairs.append(Copy(first, second, False, round(score, 3), changes))
    return Copies(sorted(pairs), np.flatnonzero(blank).tolist())


def _confirmed(pictures: Textures, candidates: np.ndarray, margin: float) -> Iterable[tuple[int, int, int, float]]:
    first, second, poses = candidates.T
    scores = np.empty(len(candidates))
    for pose in range(len(POSES)):
        chosen = np.flatnonzero(poses == pose)
        for part in np.array_split(chosen, range(_BATCH, len(chosen), _BATCH)):
            scores[part] = similarity(pictures.grains[first[part]], pictures.grains[second[part]], pose)
    plain = np.maximum(pictures.coverage[first], pictures.coverage[second]) < _PLAIN_COVERAGE
    kept = np.flatnonzero(scores + margin >= np.where(plain, SAME_PLAIN_PICTURE, SAME_PICTURE))
    # A symmetric picture matches in several poses: keep the best.
    kept = kept[np.argsort(-scores[kept], kind="stable")]
    count = len(pictures.grains)
    kept = kept[np.unique(first[kept] * count + second[kept], return_index=True)[1]]
    kept = kept[_worth_listing(count, first[kept], second[kept], scores[kept])]
    return zip(*(column[kept].tolist() for column in (first, second, poses, scores)), strict=True)


def _worth_listing(count: int, first: np.ndarray, second: np.ndarray, scores: np.ndarray) -> np.ndarray:
    groups = connect(count, np.stack([first, second], axis=1))
    ends = tuple(np.array([first, second], np.int32))
    tree = minimum_spanning_tree(coo_array((2 - scores, ends), shape=(count, count))).tocoo()
    lower, higher = np.sort(np.array([tree.row, tree.col], np.int64), axis=0)
    in_tree = np.isin(first * count + second, lower * count + higher)
    return in_tree | (np.bincount(groups)[groups[first]] <= _LARGE_GROUP)


def _changes(
    pose: str, size: tuple[int, int], new_size: tuple[int, int], light: float, new_light: float
) -> tuple[str, ...]:
    changes = [pose] if pose else []
    if sorted(size) != sorted(new_size):
        changes.append("resized from {}x{} to {}x{}".format(*size, *new_size))
    if abs(new_light - light) > 0.2 * max(abs(light), abs(new_light)):
        way = "darkened" if new_light < light else "brightened"
        changes.append(f"{way} from mean {light:.1f} to {new_light:.1f}")
    return tuple(changes) or ("re-encoded or retouched",)
