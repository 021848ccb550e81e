"""The `evaluate` front of every metric. Each pair is reduced to counts as it is added, and no mask is kept."""

from pathlib import Path
from typing import Any, ClassVar

import datasets
import evaluate

from segdata.common.digests import json_digest
from segdata.errors import DataError, UsageError, listing, require_choice
from segdata.metrics.base import Metric
from segdata.metrics.pairs import count_pair, read_reference
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import Provenance, Row
from segdata.metrics.summary import summarize
from segdata.scoring import ranks
from segdata.scoring.batches import Pair, many_pairs, one_pair
from segdata.store.paths import PACKAGE

_STOCK_KEYWORDS = [
    "keep_in_memory",
    "cache_dir",
    "num_process",
    "process_id",
    "seed",
    "experiment_id",
    "hash",
    "max_concurrent_cache_files",
    "timeout",
]


class CountingMetric(evaluate.Metric):
    METRIC: ClassVar[str]

    def __init__(self, config_name: str | None = None, *, intervals: bool = False, **keywords: Any) -> None:
        stock = {key: keywords.pop(key) for key in _STOCK_KEYWORDS if key in keywords}
        self._kind, self._intervals = find_metric(self.METRIC), intervals
        if config_name not in (None, "default"):
            require_choice(f"config of {self.METRIC}", config_name, self._kind.CONFIGS)
        implied = self._kind.CONFIGS.get(config_name or "", {})
        if any(keywords.get(key) not in (None, value) for key, value in implied.items()):
            raise UsageError(f"The config {config_name} means {implied}. Give one or the other.")
        self._loaded_options = keywords | implied
        self._loaded_metric = self._kind(**self._loaded_options)
        self.reset()
        super().__init__(config_name, **stock)

    def reset(self) -> None:
        """Forget the pairs that were added."""
        self._options, self._metric = self._loaded_options, self._loaded_metric
        self._rows: list[Row] = []
        self._keys: set[str] = set()
        self._origin: Provenance | None = None
        self._failed = False

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        *,
        prediction: Any = None,
        reference: Any = None,
        id: Any = None,
        group: Any = None,
        unit: Any = None,
        episode: Any = None,
        row: Any = None,
        **options: Any,
    ) -> None:
        """Count one prediction against its `reference`, `episode` or dataset `row`."""
        # evaluate.combine passes one pair under the plural names.
        prediction, reference = options.pop("predictions", prediction), options.pop("references", reference)
        self._take([one_pair(self._kind.GROUP, prediction, reference, id, group, unit, episode, row)], options)

    def add_batch(
        self,
        *,
        predictions: Any = None,
        references: Any = None,
        ids: Any = None,
        groups: Any = None,
        units: Any = None,
        episodes: Any = None,
        rows: Any = None,
        **options: Any,
    ) -> None:
        """Count several pairs. If any is at fault, none is added."""
        columns = {"references": references, "ids": ids, "groups": groups, "units": units}
        self._take(many_pairs(self._kind.GROUP, predictions, **columns, episodes=episodes, rows=rows), options)

    def compute(self, *, intervals: bool | None = None, **keywords: Any) -> dict[str, Any] | None:
        """Score what was added and what is given here, and start afresh. Ranks other than 0 get None.

        After an error, compute() can be tried again with other options. Adding a pair starts afresh.
        """
        names = ("predictions", "references", "ids", "groups", "units", "episodes", "rows")
        batch = {name: given for name in names if (given := keywords.pop(name, None)) is not None}
        if batch:
            self.add_batch(**batch, **keywords)
        metric = self._metric_with(keywords)
        self._failed = True
        if self.num_process > 1 and not self._exchange(metric):
            self.reset()
            return None
        wanted = self._intervals if intervals is None else intervals
        result = summarize(metric, self._origin or Provenance(), self._rows, wanted).result
        self.reset()
        return metric.evaluate_result(result)

    def _metric_with(self, options: dict[str, Any]) -> Metric:
        if not options:
            return self._metric
        metric = self._kind(**self._options | options)
        before, after = self._metric.counting_options(), metric.counting_options()
        if self._rows and (late := [name for name in after if after[name] != before[name]]):
            raise UsageError(
                f"`{late[0]}` shapes the counts, and {len(self._rows):,} pairs were counted without it. "
                "Give it to evaluate.load, and add them again."
            )
        return metric

    def _take(self, pairs: list[Pair], options: dict[str, Any]) -> None:
        if self._failed:
            self.reset()
        metric, origin = self._metric_with(options), self._origin
        rows, faults, keys = [], [], set()
        for number, pair in enumerate(pairs, len(self._rows)):
            name = pair.episode.id if pair.episode else pair.id or f"pair {number}"
            origin = _same_origin(origin, pair.origin)
            try:
                reference = read_reference(metric, pair.reference, pair.tile, "the reference")
                row = count_pair(metric, pair.prediction, reference, "the prediction")
            except DataError as error:
                faults.append(f"{name}: {error}")
                continue
            row.id, row.name, row.group, row.unit, row.episode = (
                pair.id,
                name,
                pair.group,
                pair.unit,
                pair.episode,
            )
            if (key := row.key) is not None:
                if key in self._keys or key in keys:
                    faults.append(f"{name} was added twice.")
                keys.add(key)
            rows.append(row)
        if faults:
            raise DataError(faults[0] if len(pairs) == 1 else f"No pair of this batch was added:{listing(faults)}")
        self._rows += rows
        self._keys |= keys
        self._options, self._metric, self._origin = self._options | options, metric, origin

    def _exchange(self, metric: Metric) -> bool:
        """Whether this rank now holds every row."""
        folder = Path(self.data_dir, f"segdata-{json_digest([self.experiment_id, self.num_process])}")
        if self.process_id:
            ranks.hand_in(folder, self.process_id, (self._rows, self._origin, metric.counting_options()), self.timeout)
            return False
        for rows, origin, options in ranks.gather(folder, self.num_process, self.timeout):
            if rows and options != metric.counting_options():
                raise UsageError(f"The ranks counted with different options: {options} on one of them.")
            self._origin = _same_origin(self._origin, origin)
            self._rows += rows
        return True

    def _info(self) -> evaluate.MetricInfo:
        card = (PACKAGE / "cards" / "metrics" / f"{self.METRIC}.md").read_text("utf-8")
        # The columns are never filled. `evaluate.combine` reads their names.
        columns = dict.fromkeys(("predictions", "references"), datasets.Image())
        return evaluate.MetricInfo(
            description=card.split("---\n", 2)[2].strip(),
            citation=card.partition("```bibtex\n")[2].partition("```")[0],
            inputs_description="\nMasks are arrays, tensors, PIL images or nested lists. See `.description`.",
            features=datasets.Features(columns),
        )

    @property
    def name(self) -> str:
        return self.METRIC


def _same_origin(held: Provenance | None, new: Provenance | None) -> Provenance | None:
    if held is not None and new is not None and held is not new and held != new:
        raise UsageError("These episodes are of different datasets or protocols. Score them apart.")
    return held or new
