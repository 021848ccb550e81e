"""Bootstrap intervals and a paired permutation test, over independent units."""

import warnings
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from segdata.metrics.arithmetic import plain_number
from segdata.metrics.units import Units

RESAMPLES = 2000
FEWEST_UNITS = 20
_CELLS_AT_ONCE = 2**20


def intervals(units: Units, baseline: Units | None = None, resamples: int = RESAMPLES) -> dict[str, list[float | None]]:
    """[low, high] for each score or, with the `baseline` system's units, for its gain over that system's."""

    def measure(weights: np.ndarray) -> np.ndarray:
        scores = units.weighted(weights)
        return scores if baseline is None else scores - baseline.weighted(weights)

    keys = list(units.group.TITLES)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a score that is nowhere defined
        if units.count < FEWEST_UNITS:
            each_alone = measure(np.eye(units.count))
            ends = np.nanquantile(each_alone, [0, 1], axis=1)
        else:
            drawn = np.hstack([measure(weights) for weights in _draws(units.count, resamples)])
            tail = _tail(units.sizes)
            ends = np.nanquantile(drawn, [tail, 1 - tail], axis=1)
            if units.group.CLASS_MEANS:
                seen = measure(np.ones((1, units.count)))[:, 0]
                widened = _for_class_means(*ends, np.nanmean(drawn, axis=1), seen, units)
                ends = np.where(np.isin(keys, units.group.CLASS_MEANS), widened, ends)
    ends = np.clip(ends, 0 if baseline is None else -1, 1)
    return {key: [plain_number(low), plain_number(high)] for key, low, high in zip(keys, *ends, strict=True)}


def interval_basis(count: int, unit: str) -> dict[str, Any]:
    basis = {"unit": unit, "units": count}
    if count >= FEWEST_UNITS:
        note = f"95% bootstrap intervals, from {RESAMPLES:,} resamples by {unit} ({count:,} of them)."
        return basis | {"method": "bootstrap", "note": note}
    note = (
        f"The range by {unit}, not a 95% interval: there {'is' if count == 1 else 'are'} only {count}, "
        f"and a bootstrap of under {FEWEST_UNITS} comes out too narrow."
    )
    return basis | {"method": "range", "note": note}


def p_values(first: Units, second: Units, resamples: int = RESAMPLES) -> dict[str, float | None]:
    """Two-sided: how often swapping the systems on some units gives a difference at least as large."""

    def gaps(swapped: np.ndarray) -> np.ndarray:
        moved = [b - a for a, b in zip(first.totals(swapped), second.totals(swapped), strict=True)]
        one = first.scores([seed.whole + part for seed, part in zip(first.seeds, moved, strict=True)])
        other = second.scores([seed.whole - part for seed, part in zip(second.seeds, moved, strict=True)])
        return np.abs(other - one)

    seen = gaps(np.zeros((1, first.count)))
    drawn = np.hstack([gaps(swapped) for swapped in _swaps(first.count, resamples)])
    # Ties count, to within rounding, so that identical systems give 1.
    shares = np.where(np.isnan(seen[:, 0]), np.nan, (drawn >= seen - 1e-12).mean(axis=1))
    return {key: plain_number(share) for key, share in zip(first.group.TITLES, shares, strict=True)}


def _batches(count: int, total: int) -> Iterator[int]:
    step = min(256, max(1, _CELLS_AT_ONCE // count))
    return (min(step, total - start) for start in range(0, total, step))


def _draws(count: int, resamples: int) -> Iterator[np.ndarray]:
    # NumPy promises that a bit generator's raw stream never changes, and makes no such promise for `integers`.
    bits = np.random.PCG64(0)
    for lines in _batches(count, resamples):
        picks = ((bits.random_raw((lines, count)) >> 32) * count >> 32).view(np.int64)
        picks += np.arange(lines)[:, None] * count
        yield np.bincount(picks.ravel(), minlength=lines * count).reshape(lines, count).astype(float)


def _swaps(count: int, resamples: int) -> Iterator[np.ndarray]:
    """Every way of swapping if they are few. Else the way that was seen, and random ones."""
    if count < resamples.bit_length():
        yield (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(float)
        return
    yield np.zeros((1, count))
    bits = np.random.PCG64(1)
    for lines in _batches(count, resamples):
        yield (bits.random_raw((lines, count)) >> 63).astype(float)


def _tail(sizes: np.ndarray) -> float:
    """The expanded percentile: plain 2.5% tails are too narrow for few units, or for a few large ones."""
    effective = max(sizes.sum() ** 2 / (sizes**2).sum(), 4)
    z, freedom = NormalDist().inv_cdf(0.975), effective - 1
    # Student's t by its Cornish-Fisher series, which spares a command the import of SciPy.
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return NormalDist().cdf(-t * (effective / freedom) ** 0.5)


def _for_class_means(
    low: np.ndarray, high: np.ndarray, mean: np.ndarray, seen: np.ndarray, units: Units
) -> tuple[np.ndarray, np.ndarray]:
    """With a few images a class, each IoU is biased, and a mean of many keeps the bias while its noise shrinks.

    Percentiles would hold that bias twice. So the spread is laid around both the score and the score less the bias
    that the resamples show, and widened by Bessel's correction for the images that a class has.
    """
    per_class = units.group.units_per_class(units.seeds[0].by_unit)
    widening = (1 - min(1 / per_class, 0.75)) ** -0.5
    corrected = 2 * seen - mean
    return (
        np.minimum(seen, corrected) + widening * (low - mean),
        np.maximum(seen, corrected) + widening * (high - mean),
    )
