"""The compiled loops that sum the counts of pairs. Noise gives millions of counts, too many for NumPy's temporaries.

`counts` is rows of (key, pixels), flattened. See `pair_counts`.
"""

import numpy as np
from numba import int32, int64

from segdata.common.compiling import kernel, vector


@kernel(vector(int64), int64[:, ::1])
def add_to_matrix(counts: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Add the pixels to `matrix[reference id, predicted id]`. Gives the rows of the counts whose ids lie outside it."""
    outside, found = np.empty(len(counts) // 2, np.int64), 0
    for row in range(len(counts) // 2):
        key, pixels = counts[2 * row], counts[2 * row + 1]
        reference, prediction = key >> 20, key >> 2 & 0xFFFF
        if reference < matrix.shape[0] and prediction < matrix.shape[1]:
            matrix[reference, prediction] += pixels
        else:
            outside[found] = row
            found += 1
    return outside[:found].copy()


@kernel(vector(int64), vector(int32), vector(int32), int64, int64)
def sum_by_class(
    counts: np.ndarray, reference_classes: np.ndarray, predicted_classes: np.ndarray, classes: int, has_bands: int
) -> np.ndarray:
    """For each class that either mask holds: its index, its true positives, its reference pixels and its predicted
    pixels, and then those three again within the bands. An id whose class is negative is ignored."""
    sums = np.zeros((classes, 7 if has_bands else 4), np.int64)
    for row in range(len(counts) // 2):
        key, pixels = counts[2 * row], counts[2 * row + 1]
        reference, prediction = reference_classes[key >> 20], predicted_classes[key >> 2 & 0xFFFF]
        if reference < 0:
            continue
        sums[reference, 2] += pixels
        if has_bands and not key & 2:
            sums[reference, 5] += pixels
        if prediction < 0:
            continue
        sums[prediction, 3] += pixels
        if has_bands and not key & 1:
            sums[prediction, 6] += pixels
        if prediction == reference:
            sums[reference, 1] += pixels
            if has_bands and not key & 3:
                sums[reference, 4] += pixels
    found = 0
    for index in range(classes):
        if sums[index, 2] or sums[index, 3]:
            sums[found, 0] = index
            for column in range(1, sums.shape[1]):
                sums[found, column] = sums[index, column]
            found += 1
    return sums[:found].copy()
