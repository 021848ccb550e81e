"""Counts of a binary pair."""

import numpy as np

from segdata.masks.binary import BinaryMask, binary_digest, pack
from segdata.metrics.rows import Row


def count_binary(prediction: BinaryMask, reference: BinaryMask) -> Row:
    """Counts are (hits, false alarms, misses, true background), over the pixels that are not ignored."""
    guess, truth, total = pack(prediction.values), pack(reference.values), reference.values.size
    if reference.ignored is not None:
        ignored = pack(reference.ignored)
        guess, total = guess & ~ignored, total - _ones(ignored)[0]
    hits, marked, present = _ones(guess & truth, guess, truth)
    counts = (hits, marked - hits, present - hits, total - marked - present + hits)
    return Row(counts, binary_digest(reference, truth), prediction.facts, reference.facts)


def _ones(*bitmaps: np.ndarray) -> list[int]:
    """Summed in one call, as each call hands the GIL over."""
    by_word = np.empty((len(bitmaps), bitmaps[0].size), np.uint8)
    for at, bits in enumerate(bitmaps):
        np.bitwise_count(bits, out=by_word[at])
    return np.add.reduce(by_word, axis=1, dtype=np.uint32).tolist()
