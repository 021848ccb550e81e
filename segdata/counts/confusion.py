"""Counts of a binary pair."""

import numpy as np

from segdata.counts.rows import Row
from segdata.masks.binary import BinaryMask, binary_digest


def count_binary(prediction: BinaryMask, reference: BinaryMask) -> Row:
    """Counts are (hits, false alarms, misses, true background), over the pixels that are not ignored."""
    predicted, truth, total = prediction.foreground, reference.foreground, reference.foreground.size
    if reference.ignored is not None:
        predicted = predicted & ~reference.ignored
        total -= int(np.count_nonzero(reference.ignored))
    hits, marked, present = (int(np.count_nonzero(mask)) for mask in (predicted & truth, predicted, truth))
    counts = (hits, marked - hits, present - hits, total - marked - present + hits)
    return Row(counts, binary_digest(reference), prediction.mark, reference.mark)
