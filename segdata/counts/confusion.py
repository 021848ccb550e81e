"""Counts of a binary pair."""

import numpy as np

from segdata.counts.rows import Row
from segdata.masks.binary import BinaryMask, binary_digest, pack


def count_binary(prediction: BinaryMask, reference: BinaryMask) -> Row:
    """Counts are (hits, false alarms, misses, true background), over the pixels that are not ignored."""
    guess, truth, total = pack(prediction.values), pack(reference.values), reference.values.size
    if reference.ignored is not None:
        ignored = pack(reference.ignored)
        guess, total = guess & ~ignored, total - _ones(ignored)
    hits, marked, present = _ones(guess & truth), _ones(guess), _ones(truth)
    counts = (hits, marked - hits, present - hits, total - marked - present + hits)
    return Row(counts, binary_digest(reference, truth), prediction.mark, reference.mark)


def _ones(bits: np.ndarray) -> int:
    return int(np.add.reduce(np.bitwise_count(bits), dtype=np.uint32))
