"""Whether two aligned pictures show the same surface, judged by their fine detail. It needs no OpenCV."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter

# Detail under this share of a picture's usual contrast is not scaled up to a full vote.
_FAINT = 0.1
# Shifts of up to this many pixels are the same alignment, not a rival one.
_NEAR = 3
_PARTS = 5


class Agreement(NamedTuple):
    """Correlations of fine detail, from -1 to 1.

    `whole` is over all that the pictures share. `weakest` is what three quarters of its parts reach: a watermark or
    a border agrees in a few parts only. `rival` is the best at any other shift: a repeating texture agrees there too.
    """

    whole: float
    weakest: float
    rival: float

    def convinces(self, lenient: bool = False) -> bool:
        """Whether this is the same surface. A split is `lenient`, since a false link costs it little."""
        if lenient:
            return self.whole >= 0.18 and self.weakest >= 0.05 and self.rival < 0.9 * self.whole
        return self.weakest >= 0.25 and self.rival < 0.7 * self.whole


def agreement(first: np.ndarray, second: np.ndarray, shared: np.ndarray) -> Agreement:
    """Of two grey pictures of one shape. Only the pixels of `second` that are true in `shared` count."""
    return _of_details(_fine_detail(first), _fine_detail(second) * shared, shared)


def agreement_of_copies(first: np.ndarray, second: np.ndarray) -> Agreement:
    """Of two grey pictures of one shape, after the small shift that fits them best."""
    ours, theirs = _fine_detail(first), _fine_detail(second)
    by_shift, near = _products_by_shift(ours, theirs)
    down, across = np.unravel_index(by_shift[near].argmax(), by_shift[near].shape)
    shifted = np.roll(theirs, (down - _NEAR, across - _NEAR), axis=(0, 1))
    return _of_details(ours, shifted, np.ones(first.shape, bool))


def _of_details(ours: np.ndarray, theirs: np.ndarray, shared: np.ndarray) -> Agreement:
    rows, columns = (np.flatnonzero(shared.any(axis=axis)) for axis in (1, 0))
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    a, b = ours[window] * shared[window], theirs[window]
    products, our_energy, their_energy = (_sums_by_part(values) for values in (a * b, a * a, b * b))
    scale = np.sqrt(our_energy.sum() * their_energy.sum())
    if scale == 0:
        return Agreement(0, 0, 0)

    # A part that is flat in both pictures says nothing. One that is flat in just one disagrees.
    weights = np.maximum(our_energy, their_energy)
    by_part = products / np.maximum((our_energy + their_energy) / 2, 1e-6)
    weakest = np.quantile(by_part, 0.25, weights=weights, method="inverted_cdf")

    by_shift, near = _products_by_shift(ours, theirs)
    by_shift[near] = 0
    return Agreement(float(products.sum() / scale), float(weakest), float(by_shift.max() / scale))


def _products_by_shift(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The sum of products at every shift of `theirs`, which wraps round, and the index of the small shifts."""
    shape = [fft.next_fast_len(length, real=True) for length in ours.shape]
    by_shift = fft.irfft2(fft.rfft2(ours, shape) * fft.rfft2(theirs, shape).conj(), shape)
    near = np.arange(-_NEAR, _NEAR + 1)
    return by_shift, np.ix_(near % shape[0], near % shape[1])


def _fine_detail(grey: np.ndarray) -> np.ndarray:
    """Without the lighting, and at equal contrast everywhere, so that one bold line cannot outvote the rest."""
    levels = grey.astype(np.float32)
    smooth = uniform_filter(levels, 3)
    detail = (levels + smooth) / 2 - uniform_filter(smooth, 5)
    energy = uniform_filter(detail * detail, 11).clip(0)
    return detail / np.sqrt(energy + np.float32(_FAINT**2 * energy.mean() + 1e-12))


def _sums_by_part(values: np.ndarray) -> np.ndarray:
    for axis, length in enumerate(values.shape):
        values = np.add.reduceat(values, np.unique(np.arange(_PARTS) * length // _PARTS), axis=axis)
    return values.ravel()
