"""The compiled loop of `measuring.band_sums`. It is eight times as fast as NumPy, which squares into a new array."""

import numba
import numpy as np

from segdata.common.compiling import kernel


@kernel(numba.types.Array(numba.uint8, 2, "C", readonly=True))
def column_sums(rows: np.ndarray) -> np.ndarray:
    """The sum of each column, and below that the sum of its squares."""
    sums = np.zeros((2, rows.shape[1]), np.uint32)
    values, squares = sums[0], sums[1]
    for row in rows:
        for column in range(len(row)):
            value = np.uint32(row[column])
            values[column] += value
            squares[column] += np.uint32(value * value)
    return sums
