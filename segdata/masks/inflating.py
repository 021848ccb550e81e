"""Inflating a zlib stream (RFC 1950 and 1951) inside a compiled loop.

The libraries are about as fast, but take one stream a call. A small mask is inflated in the time that two threads
take to pass the GIL, so with them a second core gains nothing. With this, one call decodes many files.

A stream is a series of blocks, and a block is a series of Huffman codes. Each stands for a *literal* byte, for the
length of a *match* (bytes that repeat earlier ones, a distance back), or for the block's end. Places in the stream
are counted in bits. Whatever the stream holds, no step reads or writes beyond the margins that `inflate` asks for.
"""

import numpy as np
from numba import uint32, uint64

from segdata.common.compiling import step
from segdata.masks.blocks import BLOCK, copy_block, fill_block, item_at, word_at

_STORED, _FIXED, _DYNAMIC = range(3)
_DAMAGED = -1
_LONGEST_CODE, _LONGEST_MATCH = 15, 258
_ADLER_MODULUS = 65521

# What a symbol means, as value << 16 | flag | the number of extra bits that are added to the value << 8.
# A table's entry is that, with the length of the symbol's code in its lowest byte.
_LITERAL, _END, _UNUSED = 1 << 15, 1 << 14, 1 << 13


def _ranges(first: int, extra_bits: list[int]) -> list[int]:
    """The meanings of symbols that each cover the next 2**extra values."""
    meanings = []
    for extra in extra_bits:
        meanings.append(first << 16 | extra << 8)
        first += 2**extra
    return meanings


_LITERALS = [byte << 16 | _LITERAL for byte in range(256)]
_MATCH_LENGTHS = [*_ranges(3, [max(0, symbol // 4 - 1) for symbol in range(28)]), _LONGEST_MATCH << 16]
_SYMBOLS = np.array([*_LITERALS, _END, *_MATCH_LENGTHS, _UNUSED, _UNUSED])
_DISTANCES = np.array([*_ranges(1, [max(0, symbol // 2 - 1) for symbol in range(30)]), _UNUSED, _UNUSED])
# A dynamic block starts with the lengths of its codes, which are coded themselves. A symbol is a length up to 15, or
# else a count: of repeats of the last length, or (flagged as _END) of zeros.
_CODE_LENGTHS = np.array([*_LITERALS[:16], *_ranges(3, [2]), *(zeros | _END for zeros in _ranges(3, [3, 7]))])
_CODE_LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_FIXED_LENGTHS = np.array([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8 + [5] * 32)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])


@step
def _peek(data: np.ndarray, place: int) -> int:
    """The next bits, the first lowest. 57 are sure to be there, and a match takes 48 at most."""
    return word_at(data, place >> 3) >> (place & 7)


@step
def _lowest(bits: int, count: int) -> int:
    return bits & ((1 << count) - 1)


@step
def _value(entry: int, bits: int) -> tuple[int, int]:
    """What the entry's code and the extra bits after it stand for, and how many bits the two take."""
    code_bits, extra_bits = entry & 15, entry >> 8 & 15
    return (entry >> 16) + _lowest(bits >> code_bits, extra_bits), code_bits + extra_bits


@step
def _table(lengths: np.ndarray, meanings: np.ndarray) -> np.ndarray:
    """For every value of the next bits, the entry of the code that they start with. Its size is a power of two."""
    # The symbols in the order of their codes, which is by length.
    ends, symbols = np.zeros(_LONGEST_CODE + 2, np.int64), np.empty(len(lengths), np.int64)
    longest = 0
    for length in lengths:
        ends[length + 1] += 1
        longest = max(longest, length)
    for length in range(_LONGEST_CODE):
        ends[length + 1] += ends[length]
    for symbol, length in enumerate(lengths):
        symbols[ends[length]] = symbol
        ends[length] += 1

    table, code = np.empty(1 << longest, np.uint32), 0
    table[0] = _UNUSED
    for length in range(1, longest + 1):
        # The shorter codes hold whatever the new bit is.
        lower, upper = table[: 1 << (length - 1)], table[1 << (length - 1) :]
        for index in range(len(lower)):
            upper[index] = lower[index]
        code *= 2
        for symbol in symbols[ends[length - 1] : ends[length]]:
            if code >> length:  # more codes than there is room for
                return np.full(1, _UNUSED, np.uint32)
            # A code is written from its highest bit.
            backwards = (_REVERSED_BYTES[code & 255] << 8 | _REVERSED_BYTES[code >> 8]) >> (16 - length)
            table[backwards] = meanings[symbol] | length
            code += 1
    return table


@step
def _code_lengths(data: np.ndarray, place: int, end: int) -> tuple[np.ndarray, int, int]:
    """A dynamic block's code lengths, how many of them are not of distances, and the place after them."""
    bits = _peek(data, place)
    symbols, distances, stated = 257 + _lowest(bits, 5), 1 + _lowest(bits >> 5, 5), 4 + _lowest(bits >> 10, 4)
    own_lengths, bits = np.zeros(len(_CODE_LENGTHS), np.int64), _peek(data, place + 14)
    for number in range(stated):
        own_lengths[_CODE_LENGTH_ORDER[number]] = _lowest(bits >> 3 * number, 3)
    place += 14 + 3 * stated

    table, lengths, found = _table(own_lengths, _CODE_LENGTHS), np.zeros(symbols + distances, np.int64), 0
    while found < len(lengths):
        bits = _peek(data, place)
        entry = item_at(table, bits & (len(table) - 1))
        value, used = _value(entry, bits)
        place += used
        count = 1 if entry & _LITERAL else value
        repeats_nothing = found == 0 and not entry & (_LITERAL | _END)
        if entry & _UNUSED or repeats_nothing or found + count > len(lengths) or place > end:
            return lengths, symbols, _DAMAGED
        length = value if entry & _LITERAL else 0 if entry & _END else lengths[found - 1]
        for index in range(found, found + count):
            lengths[index] = length
        found += count
    return lengths, symbols, place


@step
def _repeat(out: np.ndarray, at: int, distance: int, length: int) -> None:
    """Write a match, and up to a block more."""
    source, end = at - distance, at + length
    if distance == 1:
        value = out[uint64(source)]
        while at < end:
            fill_block(out, at, value)
            at += BLOCK
        return
    # Only the bytes before `at` are right, so a short pattern is doubled until it fills a block.
    while at < end and at - source < BLOCK:
        copy_block(out, source, at)
        at += at - source
    while at < end:
        copy_block(out, source, at)
        source, at = source + BLOCK, at + BLOCK


@step
def _coded_block(
    data: np.ndarray,
    place: int,
    end: int,
    symbols: np.ndarray,
    distances: np.ndarray,
    out: np.ndarray,
    at: int,
    size: int,
) -> tuple[int, int]:
    """Decode a block by its two tables. Gives the place after it, and the count of bytes that `out` then holds."""
    while place <= end:
        bits = _peek(data, place)
        entry = item_at(symbols, bits & (len(symbols) - 1))
        if entry & _LITERAL:
            if at == size:
                break
            out[uint64(at)] = entry >> 16
            place, at = place + (entry & 15), at + 1
            continue
        length, length_bits = _value(entry, bits)
        if entry & _END:
            return place + length_bits, at
        bits >>= length_bits
        distance_entry = item_at(distances, bits & (len(distances) - 1))
        distance, distance_bits = _value(distance_entry, bits)
        if (entry | distance_entry) & _UNUSED or distance > at or at + length > size:
            break
        _repeat(out, at, distance, length)
        place, at = place + length_bits + distance_bits, at + length
    return _DAMAGED, at


@step
def _stored_block(data: np.ndarray, place: int, end: int, out: np.ndarray, at: int, size: int) -> tuple[int, int]:
    """As `_coded_block`. On the next whole byte stand the length and its complement, and then the bytes."""
    start = (place + 7) // 8 + 4
    header = word_at(data, start - 4)
    length = _lowest(header, 16)
    if length != _lowest(~header >> 16, 16) or 8 * (start + length) > end or at + length > size:
        return _DAMAGED, at
    source, target = data[start:], out[at:]
    for index in range(length):
        target[index] = source[index]
    return 8 * (start + length), at + length


@step
def _adler32(data: np.ndarray) -> int:
    low, high = 1, 0
    for start in range(0, len(data), 4096):  # so few that their sums fit in 32 bits
        part, total, weighted = data[start : start + 4096], uint32(0), uint32(0)
        for index in range(len(part)):
            total = uint32(total + part[index])
            weighted = uint32(weighted + uint32(index) * part[index])
        low += total
        high = (high + len(part) * low - weighted) % _ADLER_MODULUS
        low %= _ADLER_MODULUS
    return high << 16 | low


@step
def inflate(data: np.ndarray, length: int, out: np.ndarray, size: int) -> bool:
    """Whether `data[:length]` is a sound stream of just `size` bytes, which are then `out[:size]`.

    Both arrays must go on for a block past those ends.
    """
    # The header names deflate and no dictionary, and is a multiple of 31. The checksum takes the last four bytes.
    if data[0] & 0x8F != 8 or data[1] & 32 or (256 * item_at(data, 0) + item_at(data, 1)) % 31:
        return False
    place, end, at, is_last = 16, 8 * (length - 4), 0, False
    while not is_last:
        bits = _peek(data, place)
        is_last, kind = bits & 1 == 1, bits >> 1 & 3
        if kind == _STORED:
            place, at = _stored_block(data, place + 3, end, out, at, size)
        elif kind in (_FIXED, _DYNAMIC):
            lengths, count, place = _FIXED_LENGTHS.copy(), len(_SYMBOLS), place + 3
            if kind == _DYNAMIC:
                lengths, count, place = _code_lengths(data, place, end)
            if place != _DAMAGED:
                symbols, distances = _table(lengths[:count], _SYMBOLS), _table(lengths[count:], _DISTANCES)
                place, at = _coded_block(data, place, end, symbols, distances, out, at, size)
        else:
            return False
        if place == _DAMAGED or place > end:
            return False
    checksum, start = 0, (place + 7) // 8
    for index in range(start, start + 4):
        checksum = checksum << 8 | item_at(data, index)
    return at == size and checksum == _adler32(out[:size])
