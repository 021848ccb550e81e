"""Small steps that most scores share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Scores = dict[str, float | None]


def ratio(part: Any, whole: Any, otherwise: Any = np.nan) -> np.ndarray:
    """`part / whole` for numbers or arrays, and `otherwise` wherever `whole` is 0.

    Examples:
        >>> ratio(np.array([1, 0]), np.array([4, 0]), otherwise=1).tolist()
        [0.25, 1.0]
    """
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), otherwise)


def plain_number(value: Any) -> float | None:
    """A NumPy number as JSON holds it: a float, or None for NaN."""
    return None if math.isnan(value) else float(value)


def mean_of(runs: Sequence[Mapping[str, float | None]]) -> Scores:
    """Each score's mean over runs, such as seeds. It is None if any run's is."""
    return {key: plain_number(values.mean()) for key, values in _by_key(runs).items()}


def deviation_of(runs: Sequence[Mapping[str, float | None]]) -> Scores:
    """Each score's sample standard deviation over runs. It is None for a single run."""
    if len(runs) == 1:
        return dict.fromkeys(runs[0])
    return {key: plain_number(values.std(ddof=1)) for key, values in _by_key(runs).items()}


def _by_key(runs: Sequence[Mapping[str, float | None]]) -> dict[str, np.ndarray]:
    return {key: np.array([run[key] for run in runs], float) for key in runs[0]}
