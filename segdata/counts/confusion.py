"""Counts of a binary pair."""

import numpy as np

from segdata.counts.rows import Row
from segdata.masks.binary import BinaryMask, binary_digest, pack


def count_binary(prediction: BinaryMask, reference: BinaryMask) -> Row:
    """Counts are (hits, false alarms, misses, true background), over the pixels that are not ignored."""
    predicted, total = prediction.foreground, reference.foreground.size
    if reference.ignored is not None:
        predicted = predicted & ~reference.ignored
        total -= np.count_nonzero(reference.ignored)
    guess, truth = pack(predicted), pack(reference.foreground)
    hits, marked, present = (
        np.bitwise_count((guess & truth, guess, truth)).sum(axis=1, dtype=np.uint32).tolist()
    )
    counts = (hits, marked - hits, present - hits, int(total) - marked - present + hits)
    return Row(counts, binary_digest(reference, truth), prediction.mark, reference.mark)
