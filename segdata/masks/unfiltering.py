"""Undoing the filters of a PNG's rows, several times as fast as libpng does on masks.

A PNG stores each byte as its difference from a guess, made from the bytes to its left, above it, and above left.
In a mask nearly every guess is right, so nearly every difference is 0, and such stretches are passed a word at a time.
Places in arrays are unsigned here, which spares Numba its test for negative indices.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int32, int64, uint8, uint64, void
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from segdata.common.compiling import kernel, step, vector

NONE, SUB, UP, AVERAGE, PAETH = range(5)
_WORD = 8  # bytes


def _word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic
def _word_at(_typing: Any, data: Any, x: Any) -> Any:
    """Bytes x to x + 7 as one number, with the first lowest. Numba has no way of its own to read from any address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_pointer(context, builder, signature, arguments), align=1, typ=ir.IntType(64))

    return uint64(data, int64), generate


@intrinsic
def _set_word(_typing: Any, data: Any, x: Any, word: Any) -> Any:
    """Write what `_word_at` reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_pointer(context, builder, signature, arguments), align=1)

    return void(data, int64, uint64), generate


@step
def _undo_sub(differences: np.ndarray, row: np.ndarray, pixel_bytes: int) -> None:
    """The guess is the byte to the left, so zeros repeat the last pixel."""
    # Multiplying a pixel by `copies` fills a word with it. A word holds `whole` bytes of whole pixels.
    whole, copies = _WORD - _WORD % pixel_bytes, uint64(0)
    for at in range(0, _WORD, pixel_bytes):
        copies |= uint64(1) << uint64(8 * at)
    one_pixel = ~uint64(0) >> uint64(64 - 8 * pixel_bytes)

    for x in range(pixel_bytes):
        row[x] = differences[x]
    x = pixel_bytes
    while x < len(row):
        if x + _WORD <= len(row) and not _word_at(differences, x):
            repeated = (_word_at(row, x - pixel_bytes) & one_pixel) * copies
            while x + _WORD <= len(row) and not _word_at(differences, x):
                _set_word(row, x, repeated)
                x += whole
        end = min(x + _WORD, len(row))
        for at in range(x, end):
            row[uint64(at)] = differences[uint64(at)] + row[uint64(at - pixel_bytes)]
        x = end


@step
def _undo_up(differences: np.ndarray, above: np.ndarray, row: np.ndarray) -> None:
    for x in range(len(row)):
        row[x] = differences[x] + above[x]


@step
def _undo_average(differences: np.ndarray, above: np.ndarray, row: np.ndarray, pixel_bytes: int) -> None:
    for x in range(pixel_bytes):
        row[x] = differences[x] + (above[x] >> 1)
    for x in range(pixel_bytes, len(row)):
        row[uint64(x)] = differences[uint64(x)] + ((row[uint64(x - pixel_bytes)] + above[uint64(x)]) >> 1)


@step
def _paeth(left: int, above: int, corner: int) -> int:
    """Of the three, the nearest to left + above - corner, in a form that needs no branches."""
    low, high = min(left, above), max(left, above)
    pivot = 3 * corner - left - above
    return high if pivot <= low else low if high <= pivot else corner


@step
def _next_difference(differences: np.ndarray, x: int) -> int:
    """The first place from x on whose difference is not 0, or that is too near the end to tell."""
    while x + _WORD <= len(differences):
        word = _word_at(differences, x)
        if word:
            return x + int64(trailing_zeros(word)) // 8
        x += _WORD
    return x


@step
def _undo_paeth(differences: np.ndarray, above: np.ndarray, row: np.ndarray, pixel_bytes: int) -> None:
    """After a pixel that equals the one above it, the guess is the byte above, so zeros copy the row above."""
    _undo_up(differences, above, row)  # which is right for the first pixel, and for all those stretches
    x = pixel_bytes
    while x < len(row):
        is_as_above = True
        for at in range(x - pixel_bytes, x):
            is_as_above &= row[uint64(at)] == above[uint64(at)]
        if is_as_above:
            x = _next_difference(differences, x)
        end = min(x + _WORD * pixel_bytes, len(row))
        for at in range(x, end):
            here, left = uint64(at), uint64(at - pixel_bytes)
            row[here] = differences[here] + _paeth(int32(row[left]), int32(above[here]), int32(above[left]))
        x = end


@kernel(vector(uint8), int64, int64)
def unfilter(filtered: np.ndarray, height: int, pixel_bytes: int) -> tuple[np.ndarray, bool]:
    """An image's bytes, and whether every filter was known, from rows that each start with their filter's number."""
    width = len(filtered) // height - 1
    # A row of zeros stands above the first.
    rows = np.empty((height + 1, width), np.uint8)
    rows[0] = 0
    for y in range(height):
        start = y * (width + 1)
        kind, differences = filtered[start], filtered[start + 1 : start + 1 + width]
        if kind in (NONE, UP):
            _undo_up(differences, rows[y if kind == UP else 0], rows[y + 1])
        elif kind == SUB:
            _undo_sub(differences, rows[y + 1], pixel_bytes)
        elif kind == AVERAGE:
            _undo_average(differences, rows[y], rows[y + 1], pixel_bytes)
        elif kind == PAETH:
            _undo_paeth(differences, rows[y], rows[y + 1], pixel_bytes)
        else:
            return rows[1:], False
    return rows[1:], True
