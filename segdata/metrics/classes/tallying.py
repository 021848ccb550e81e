"""The compiled loops that count a pair of class masks. They work on the bitmaps of `masks.scanning`.

A pair takes one call, since threads lose more in handing over the GIL between short calls than they gain.
"""

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from segdata.common.compiling import step
from segdata.masks.scanning import changes, kernel_by_dtype

_ONE, _ALL = uint64(1), uint64(2**64 - 1)


@step
def _moved(bitmap: np.ndarray, distance: int, out: np.ndarray) -> np.ndarray:
    """`out`, filled so that its pixel i is the bitmap's pixel i + distance, or 0 where there is none."""
    words, bits = distance >> 6, uint64(distance & 63)
    out[:] = 0
    for offset in (words, words + 1):
        source, target = bitmap[max(offset, 0) :], out[max(-offset, 0) :]
        if offset == words:
            for word in range(min(len(source), len(target))):
                target[word] = source[word] >> bits
        elif bits:
            for word in range(min(len(source), len(target))):
                target[word] |= source[word] << (uint64(64) - bits)
    return out


@step
def _erode(bitmap: np.ndarray, count: int, stride: int, spare: np.ndarray) -> None:
    """Keep a pixel only if it starts `count` set pixels that lie `stride` apart. Each round doubles their number."""
    covered = 1
    while covered < count:
        more = min(covered, count - covered)
        _moved(bitmap, more * stride, spare)
        for word in range(len(bitmap)):
            bitmap[word] &= spare[word]
        covered += more


@step
def _interior(ids: np.ndarray, starts: np.ndarray, width: int, reach: int) -> np.ndarray:
    """A bitmap of the pixels whose square of side 2 * reach + 1 holds one id and stays in the image."""
    if reach == 0:
        return np.zeros(0, np.uint64)
    if 2 * reach >= min(len(ids) // width, width):
        return np.zeros(len(starts), np.uint64)
    level, spare = ~starts, np.empty(len(starts), np.uint64)
    level[-1] &= _ALL >> uint64(64 * len(starts) - len(ids))
    # Now: this pixel and the next 2 * reach - 1 all equal the pixel to the left of it.
    _erode(level, 2 * reach, 1, spare)
    # Now: so do those in the row above, and the two rows agree.
    _moved(level, -width, spare)
    differs_from_above = changes(ids, width, len(ids))
    for word in range(len(level)):
        level[word] &= spare[word] & ~differs_from_above[word]
    # Now: the square whose corner is one up and one to the left holds one id. Its centre is the interior pixel.
    _erode(level, 2 * reach, width, spare)
    return _moved(level, -(reach - 1) * (width + 1), spare)


@step
def _distinct(ids: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In rising order, ids among which are all that occur, and for each id its place among them."""
    highest = ids[0]
    for pixel in range(len(ids)):
        highest = max(highest, ids[pixel])
    if highest < 256:  # so few cost less to take than to look for
        return np.arange(int64(highest) + 1), np.arange(int64(highest) + 1).astype(np.uint32)
    places = np.zeros(int64(highest) + 1, np.uint32)
    for word, bits in enumerate(starts):
        block = ids[64 * word : 64 * word + 64]
        if _is_busy(bits):
            for id_ in block:
                places[id_] = 1
            continue
        while bits:
            places[block[trailing_zeros(bits)]] = 1
            bits &= bits - _ONE  # clears the lowest bit
    found = np.flatnonzero(places)
    for place, id_ in enumerate(found):
        places[id_] = place
    return found, places


@step
def _is_busy(bits: int) -> bool:
    """Whether 16 runs start side by side, as in noise, where it is faster to take the pixels one by one."""
    return bits & uint64(0xFFFF) == uint64(0xFFFF) or bits >> uint64(48) == uint64(0xFFFF)


@step
def _edges(bitmap: np.ndarray, word: int) -> int:
    """The pixels of one word whose bit differs from the bit before."""
    before = bitmap[word - 1] >> uint64(63) if word else uint64(0)
    return bitmap[word] ^ (bitmap[word] << _ONE | before)


@step
def _filled_cells(table: np.ndarray, reference_ids: np.ndarray, prediction_ids: np.ndarray) -> np.ndarray:
    depth = table.shape[1] // len(prediction_ids)
    filled = np.zeros(len(table), np.int64)
    for row in range(len(table)):
        cells, count = table[row], 0
        for cell in range(len(cells)):
            count += cells[cell] > 0
        filled[row] = count
    keys = (prediction_ids.reshape(-1, 1) << 2 | np.arange(depth)).ravel()
    # One spare row lets every cell be written without a test, and an empty one be overwritten by the next.
    counts, found = np.empty((filled.sum() + 1, 2), np.int64), uint64(0)
    for used in np.flatnonzero(filled):
        for cell in range(len(keys)):
            counts[found, 0], counts[found, 1] = reference_ids[used] << 20 | keys[cell], table[used, cell]
            found += uint64(table[used, cell] > 0)
    return counts[:found]


@step
def _tally(
    reference: np.ndarray,
    prediction: np.ndarray,
    reference_starts: np.ndarray,
    prediction_starts: np.ndarray,
    reference_interior: np.ndarray,
    prediction_interior: np.ndarray,
    most_cells: int,
) -> np.ndarray:
    """Add the length of each run to the cell of its pair of ids. A run ends where either mask or its band changes."""
    reference_ids, row_of = _distinct(reference, reference_starts)
    prediction_ids, column_of = _distinct(prediction, prediction_starts)
    # With bands, a pair of ids has four cells: in or out of each mask's interior.
    has_bands = len(reference_interior) > 0
    depth = 4 if has_bands else 1
    if len(reference_ids) * len(prediction_ids) * depth > most_cells:
        return np.empty((0, 2), np.int64)
    cells = np.zeros(len(reference_ids) * len(prediction_ids) * depth, np.int32)
    for id_ in reference_ids:
        row_of[id_] *= len(prediction_ids) * depth
    for id_ in prediction_ids:
        column_of[id_] *= depth

    # The run that is open: its cell, and where it began.
    cell, begin = uint64(0), 0
    in_reference = in_prediction = uint64(0)
    for word in range(len(reference_starts)):
        bits = reference_starts[word] | prediction_starts[word]
        if has_bands:
            bits |= _edges(reference_interior, word) | _edges(prediction_interior, word)
            in_reference, in_prediction = reference_interior[word], prediction_interior[word]
        if not bits:
            continue
        first = uint64(64 * word)
        if _is_busy(bits) and 64 * word + 64 <= len(reference):
            cells[cell] += 64 * word - begin
            for bit in range(uint64(64)):
                bands = (in_reference >> bit & _ONE) << _ONE | (in_prediction >> bit & _ONE)
                cell = row_of[reference[first + bit]] + column_of[prediction[first + bit]] + bands
                cells[cell] += 1
            begin = 64 * word + 64
            continue
        while bits:
            bit = trailing_zeros(bits)
            cells[cell] += int64(first + bit) - begin
            bands = (in_reference >> bit & _ONE) << _ONE | (in_prediction >> bit & _ONE)
            cell = row_of[reference[first + bit]] + column_of[prediction[first + bit]] + bands
            begin = int64(first + bit)
            bits &= bits - _ONE
    cells[cell] += len(reference) - begin

    return _filled_cells(cells.reshape(len(reference_ids), -1), reference_ids, prediction_ids)


@kernel_by_dtype
def count_keys(
    prediction: np.ndarray, reference: np.ndarray, width: int, reach: int, most_cells: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each key of `pair_counts` that occurs, in rising order, beside its pixels; and the two masks' interiors.

    This is np.unique over the keys of the pixels, but takes a step for each run and not for each pixel. With a `reach`
    of 0 the interiors are empty. The counts are empty if a table of all pairs of ids would have over `most_cells`.
    """
    reference_starts, prediction_starts = changes(reference, 1, width), changes(prediction, 1, width)
    reference_interior = _interior(reference, reference_starts, width, reach)
    prediction_interior = _interior(prediction, prediction_starts, width, reach)
    counts = _tally(
        reference, prediction, reference_starts, prediction_starts, reference_interior, prediction_interior, most_cells
    )
    return counts, reference_interior, prediction_interior
