"""Rows summed by independent unit, ready to be weighted."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from segdata.metrics.base import Metric
from segdata.metrics.rows import Row

Key = TypeVar("Key", bound=Hashable)


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    found: dict[Key, list[Row]] = {}
    for row in rows:
        found.setdefault(key(row), []).append(row)
    return found


def by_seed(rows: Iterable[Row]) -> dict[int, list[Row]]:
    return dict(sorted(grouped(rows, lambda row: row.episode.seed if row.episode else 0).items()))


def by_shots(rows: Iterable[Row]) -> dict[int, list[Row]]:
    """Rows that are not of episodes are under 0."""
    return dict(sorted(grouped(rows, lambda row: row.episode.shots if row.episode else 0).items()))


class Units:
    """The rows of one shot count. A unit holds all the seeds of its queries."""

    def __init__(self, metric: Metric, rows: Sequence[Row]) -> None:
        self.metric = metric
        numbers: dict[Hashable, int] = {}
        number_of = {}
        for place, row in enumerate(rows):
            key = ("unit", row.unit) if row.unit is not None else row.id if row.id is not None else place
            number_of[id(row)] = numbers.setdefault(key, len(numbers))
        self.count = len(numbers)
        self.sizes = np.bincount(list(number_of.values()))
        # One units-by-statistics matrix for each seed.
        self.sums = [
            _sum_lines(metric.statistics(part), [number_of[id(row)] for row in part], self.count)
            for part in by_seed(rows).values()
        ]
        self.whole = [np.asarray(sums.sum(axis=0), float) for sums in self.sums]

    def totals(self, weights: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(weights @ sums) for sums in self.sums]

    def scores(self, totals: list[np.ndarray]) -> np.ndarray:
        """Headline keys by lines of totals, each the mean over seeds."""
        per_seed = [self.metric.scores(part, whole) for part, whole in zip(totals, self.whole, strict=True)]
        return np.mean([[scores[key] for key in self.metric.LABELS] for scores in per_seed], axis=0)

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        return self.scores(self.totals(weights))


def _sum_lines(matrix: Any, numbers: list[int], count: int) -> Any:
    if isinstance(matrix, np.ndarray):
        return np.column_stack([np.bincount(numbers, column, count) for column in matrix.T])
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))), (count, len(numbers))) @ matrix
