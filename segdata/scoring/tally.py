"""The pairs that a program has added so far, as counts. No mask is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, require_choice
from segdata.metrics.base import Metric
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import Provenance, Row
from segdata.metrics.summary import Scored, summarize
from segdata.scoring.batches import BATCH_KEYWORDS, RowColumns, many_pairs, one_pair
from segdata.scoring.counting import Counted, count_batch, count_given
from segdata.scoring.faults import Fault, describe_faults
from segdata.scoring.prepared import open_for_scoring, options_for_dataset

# The column that the core adds to datasets whose photos overlap.
_SCENE = "scene"


@dataclass
class Tally:
    """Rows of counts, with the metric and the options that they were counted with."""

    metric: Metric
    options: dict[str, Any]
    workers: Workers
    # The dataset's own names for its groups and units, where the caller has said which dataset the rows are of.
    naming: Provenance = field(default_factory=Provenance)
    # Known once an episode has been added.
    provenance: Provenance | None = None
    rows: list[Row] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    # The columns of the rows that gave the units, with None for a unit that the caller gave.
    unit_columns: frozenset[str | None] = frozenset()

    @classmethod
    def start(
        cls,
        metric: str,
        config: str | None,
        *,
        dataset: str | None = None,
        dataset_config: str | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> "Tally":
        """An empty tally for a metric, one of its configs, and the keywords that `evaluate.load` was given."""
        kind, naming = find_metric(metric), Provenance()
        if config not in (None, "default"):
            require_choice(f"config of {metric}", config, kind.CONFIGS)
        implied = kind.CONFIGS.get(config or "", {})
        if any(options.get(name) not in (None, value) for name, value in implied.items()):
            raise UsageError(f"The config {config} means {implied}. Give one or the other.")
        options |= implied
        if dataset is not None:
            data = open_for_scoring(dataset, dataset_config)
            options = options_for_dataset(data, metric, options)
            naming = Provenance(group=data.record.scoring.group, unit=data.record.scoring.unit)
        elif dataset_config is not None:
            raise UsageError("`dataset_config` goes with `dataset`.")
        return cls(kind(**options), options, Workers(workers), naming)

    def copy(self) -> "Tally":
        return replace(self, rows=list(self.rows), keys=set(self.keys))

    def add(self, pair: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        """Count one pair, given by the keywords of `add`."""
        metric = self.metric_with(options)
        given = one_pair(self._row_columns(), **pair)
        self._keep([count_given(metric, given)], metric, options)

    def add_batch(self, batch: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        """Count the pairs that the keywords of `add_batch` give. If any is at fault, none is added."""
        metric = self.metric_with(options)
        pairs = many_pairs(self._row_columns(), batch)
        if all(map(_is_at_rest, batch.values())):
            counted = count_batch(metric, list(pairs), self.workers)
        else:
            # A generator may hand out one buffer again and again, so each pair is counted before the next is asked for.
            counted = [count_given(metric, pair) for pair in pairs]
        self._keep(counted, metric, options)

    def metric_with(self, options: Mapping[str, Any]) -> Metric:
        """The metric with further options, which must not change how the rows so far were counted."""
        if not options:
            return self.metric
        for plural, singular in BATCH_KEYWORDS.items():
            if singular in options or plural in options:
                raise UsageError(f"add() takes `{singular}`, and add_batch() and compute() take `{plural}`.")
        metric = type(self.metric)(**{**self.options, **options})
        before, after = self.metric.counting_options(), metric.counting_options()
        if self.rows and (late := [name for name in after if after[name] != before.get(name)]):
            raise UsageError(
                f"`{late[0]}` shapes the counts, and {len(self.rows):,} pairs were counted without it. "
                "Give it to evaluate.load, and add them again."
            )
        return metric

    def summarize(self, metric: Metric, intervals: bool) -> Scored:
        provenance = self.provenance
        if provenance is None:
            unit = next(iter(self.unit_columns)) if len(self.unit_columns) == 1 else None
            provenance = replace(self.naming, unit=unit)
        return summarize(metric, provenance, self.rows, intervals)

    def _row_columns(self) -> RowColumns:
        group = self.naming.group or self.metric.GROUP
        units = (self.naming.unit,) if self.naming.unit else (*self.metric.UNITS, group, _SCENE)
        return RowColumns(group, units, self.metric.COLUMNS)

    def _keep(self, counted: list[Counted], metric: Metric, options: Mapping[str, Any]) -> None:
        provenance, rows, faults = self.provenance, [], []
        keys: set[str] = set()
        unit_columns: set[str | None] = set()
        for number, pair in enumerate(counted, len(self.rows)):
            provenance = same_provenance(provenance, pair.provenance)
            name = pair.key or f"pair {number}"
            if isinstance(pair.outcome, DataError):
                faults.append(Fault(name, str(pair.outcome)))
                continue
            if pair.key in self.keys or pair.key in keys:
                faults.append(Fault(name, "it was added twice."))
            elif pair.key is not None:
                keys.add(pair.key)
            if pair.outcome.unit is not None:
                unit_columns.add(pair.unit_column)
            pair.outcome.name = name
            rows.append(pair.outcome)
        if faults and len(counted) == 1:
            raise DataError(f"{faults[0].name}: {faults[0].cause}")
        if faults:
            raise DataError(f"No pair of this batch was added:{describe_faults(faults, ': ')}")
        self.rows += rows
        self.keys |= keys
        self.unit_columns |= unit_columns
        self.metric, self.provenance = metric, provenance
        if options:
            self.options = {**self.options, **options}


def same_provenance(held: Provenance | None, new: Provenance | None) -> Provenance | None:
    """The one that is known. Two that differ cannot be scored together."""
    if held is not None and new is not None and held is not new and held != new:
        raise UsageError(
            "These episodes are of different datasets or protocols, or only some have a `unit`. Score them apart."
        )
    return held or new


def _is_at_rest(column: Any) -> bool:
    """Whether all of a column's entries exist already, and are not made one by one as they are asked for."""
    return (
        column is None or isinstance(column, list | tuple | range | Mapping | np.ndarray) or hasattr(column, "detach")
    )
