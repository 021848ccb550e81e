"""One sweep over the runs of two masks, which counts each pair of labels in and past their boundary bands.

The pixels past a band are a bitmap, in which each line starts a new 64-bit word.
"""

import numpy as np
from numba import int64, uint64

from segdata.common.compiling import kernel, step, vector

_ALL = uint64(2**64 - 1)
_GOLDEN = uint64(0x9E3779B97F4A7C15)


@step
def _ones(word: int) -> int:
    """The compiler knows this recipe, and emits the one instruction."""
    word -= word >> uint64(1) & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + (word >> uint64(2) & uint64(0x3333333333333333))
    word = (word + (word >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return int64(word * uint64(0x0101010101010101) >> uint64(56))


@step
def _bits(word: int, low: int, high: int) -> int:
    """The bits of this word that lie from bit `low` of the bitmap up to bit `high`."""
    return (_ALL << uint64(max(low - 64 * word, 0))) & (_ALL >> uint64(max(64 * word + 64 - high, 0)))


@step
def _end(starts: np.ndarray, run: int, pixels: int) -> int:
    return starts[run + 1] if run + 1 < len(starts) else pixels


@step
def _interior(starts: np.ndarray, labels: np.ndarray, height: int, width: int, reach: int) -> np.ndarray:
    """The pixels whose square of side 2 * reach + 1 holds one label and stays in the image."""
    words, pixels = (width + 63) >> 6, height * width
    if 2 * reach >= min(height, width):
        return np.zeros(height * words, np.uint64)
    bitmap = np.zeros((height + reach) * words, np.uint64)
    # Mark where a line and the next hold one label for `reach` pixels to each side, `reach` lines further down.
    upper = line = 0
    for lower in range(len(starts)):
        left, right = starts[lower] - width, _end(starts, lower, pixels) - width
        if left < 0 or right - left <= 2 * reach:
            continue
        while (line + 1) * width <= left:
            line += 1
        while starts[upper + 1] <= left:
            upper += 1
        origin, above = (line + reach) * words * 64 - line * width, upper
        while starts[above] < right:
            low, high = max(left, starts[above]) + reach + origin, min(right, starts[above + 1]) - reach + origin
            if low < high and labels[above] == labels[lower]:
                for word in range(low >> 6, (high + 63) >> 6):
                    bitmap[word] |= _bits(word, low, high)
            above += 1
    # A square needs 2 * reach such marks below one another. The window doubles each round.
    lines, spare = 1, np.empty_like(bitmap)
    while lines < 2 * reach:
        more = min(lines, 2 * reach - lines)
        below = bitmap[more * words :]
        for word in range(len(below)):
            spare[word] = bitmap[word] & below[word]
        spare[len(below) :] = 0
        lines, bitmap, spare = lines + more, spare, bitmap
    return bitmap


@kernel(vector(int64), vector(int64), vector(int64), vector(int64), int64, int64, int64, int64)
def sweep(
    guess_starts: np.ndarray,
    guess_keys: np.ndarray,
    truth_starts: np.ndarray,
    truth_keys: np.ndarray,
    height: int,
    width: int,
    reach: int,
    slot_bits: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each sum of a guess's key and a truth's key that occurs, and its pixels: in both bands, past the guess's,
    past the truth's, and past both. Both are empty if the sums would fill over half of 2**slot_bits slots."""
    past_guess = _interior(guess_starts, guess_keys, height, width, reach)
    past_truth = _interior(truth_starts, truth_keys, height, width, reach)
    slots, room = np.zeros(1 << slot_bits, np.int32), 1 << slot_bits - 1
    keys, counts = np.empty(room, np.int64), np.zeros((room, 4), np.int64)
    words, pixels = (width + 63) >> 6, height * width
    guess = truth = at = used = 0
    for line in range(height):
        origin = line * (words * 64 - width)
        while at < (line + 1) * width:
            guess_end, truth_end = _end(guess_starts, guess, pixels), _end(truth_starts, truth, pixels)
            end, key = min(guess_end, truth_end), guess_keys[guess] + truth_keys[truth]
            slot = int64(uint64(key) * _GOLDEN >> uint64(64 - slot_bits))
            while slots[slot] and keys[slots[slot] - 1] != key:
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                if used == room:
                    return keys[:0], counts[:0]
                keys[used] = key
                used += 1
                slots[slot] = used
            in_guess = in_truth = in_both = 0
            for word in range((at + origin) >> 6, (end + origin + 63) >> 6):
                bits = _bits(word, at + origin, end + origin)
                in_guess += _ones(past_guess[word] & bits)
                in_truth += _ones(past_truth[word] & bits)
                in_both += _ones(past_guess[word] & past_truth[word] & bits)
            pair = slots[slot] - 1
            counts[pair, 0] += end - at - in_guess - in_truth + in_both
            counts[pair, 1] += in_guess - in_both
            counts[pair, 2] += in_truth - in_both
            counts[pair, 3] += in_both
            guess += guess_end == end
            truth += truth_end == end
            at = end
    return keys[:used], counts[:used]
