"""Where the runs of a mask start. Pixels are compared as bytes, so one loop serves every type and colour."""

import numpy as np
from numba import int64, uint8, uint64

from segdata.common.compiling import kernel, step, vector

# Unsigned indices spare Numba its test for negative ones, which would keep eight loads from becoming one.
_BYTE, _WORD, _BLOCK = uint64(1), uint64(8), uint64(32)


@step
def _word(data: np.ndarray, at: int) -> int:
    word = uint64(0)
    for byte in range(8):
        word |= uint64(data[at + uint64(byte)]) << uint64(8 * byte)
    return word


@step
def _differences(data: np.ndarray, at: int, size: int, words: int) -> int:
    found = uint64(0)
    for word in range(words):
        found |= _word(data, at + uint64(8 * word)) ^ _word(data, at - size + uint64(8 * word))
    return found


@kernel(vector(uint8), int64, int64)
def run_starts(data: np.ndarray, height: int, width: int) -> np.ndarray:
    """The pixels that begin a line or differ from the one before."""
    starts, found = np.empty(height * width, np.int32), 0
    size = uint64(len(data) // (height * width))
    for line in range(height):
        pixel, end = uint64(line * width), uint64((line + 1) * width) * size
        at = pixel * size
        while at < end:
            starts[found] = pixel
            found += 1
            pixel += _BYTE
            at = pixel * size
            # In speckle the very next pixel differs, and the search is not worth starting.
            if at < end and data[at] == data[at - size]:
                while at + _BLOCK <= end and not _differences(data, at, size, 4):
                    at += _BLOCK
                while at + _WORD <= end and not _differences(data, at, size, 1):
                    at += _WORD
                while at < end and data[at] == data[at - size]:
                    at += _BYTE
                pixel = at // size
    return starts[:found]
