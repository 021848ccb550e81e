"""Finding vectors that point the same way once one is turned or flipped, without meeting every pair.

Each round gives every vector a 64-bit key, from the sides of random planes on which it lies, and sorts
the keys. Close vectors tend to land near each other, so each is compared with the next few only. The
work per vector is the same however many there are, and however many are alike.
"""

import numpy as np

_ROUNDS = 64
_WINDOW = 16
_MOST_DIFFERING_BITS = 13


def candidate_pairs(vectors: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """Distinct rows (first, second, s), first < second, where `vectors[first, symmetries[s]]` may be
    close to `vectors[second]`. `symmetries` is a group of permutations.
    """
    count = len(vectors)
    # between[g, h] is the symmetry that does g and then undoes h.
    inverses = symmetries.argsort(axis=1)
    between = (symmetries[:, inverses][:, :, None] == symmetries).all(axis=3).argmax(axis=2)
    shape = (count, count, len(symmetries))
    # Each candidate is coded as one number, which makes it quick to drop those that several rounds find.
    codes = []
    for seed in range(_ROUNDS):
        keys, poses = _keys(vectors, inverses, np.random.RandomState(seed))
        first, second = np.sort(_close_keys(keys), axis=0)
        codes.append(np.ravel_multi_index((first, second, between[poses[first], poses[second]]), shape))
    return np.stack(np.unravel_index(np.unique(np.concatenate(codes)), shape), axis=1)


def _keys(vectors: np.ndarray, inverses: np.ndarray, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's key, taken in the pose that best follows a random direction, and that pose."""
    # 64 planes for the key and one direction for the pose, each in every pose.
    planes = random.standard_normal((vectors.shape[1], 65)).astype(np.float32)[inverses]
    poses = (vectors @ planes[:, :, 64].T).argmax(axis=1)
    keys = np.empty(len(vectors), np.uint64)
    for pose, turned in enumerate(planes):
        chosen = np.flatnonzero(poses == pose)
        keys[chosen] = np.packbits(vectors[chosen] @ turned[:, :64] > 0, axis=1).view(">u8").ravel()
    return keys, poses


def _close_keys(keys: np.ndarray) -> np.ndarray:
    """Two rows of indices: keys, and for each the closest of the next few in order, where few of their bits differ."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    distances = np.full((_WINDOW, len(keys)), 64, np.uint8)
    for step in range(1, _WINDOW + 1):
        distances[step - 1, :-step] = np.bitwise_count(ordered[:-step] ^ ordered[step:])
    places = np.flatnonzero(distances.min(axis=0) <= _MOST_DIFFERING_BITS)
    return order[np.stack([places, places + 1 + distances[:, places].argmin(axis=0)])]
