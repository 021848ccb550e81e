"""One run of scoring over files, as `score` and `compare` both need it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError
from segdata.files.entries import Entry
from segdata.files.tree import Sources
from segdata.metrics.groups import Pair
from segdata.metrics.pairs import read_pair, read_reference
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import Row, grouped
from segdata.metrics.summary import Scored, summarize
from segdata.scoring.counting import count_files, find_predictions
from segdata.scoring.references import References, from_dataset, from_folder


@dataclass(frozen=True)
class Request:
    """What to score against, and how."""

    dataset: str | None = None
    config: str | None = None
    split: str | None = None
    episodes: Any = None
    subset: Any = None
    references: Any = None
    metric: str | None = None


@dataclass
class Run:
    scored: Scored
    references: References
    # The prediction's file, by id or episode id.
    files: dict[str, Entry]

    def pairs(self, rows: Sequence[Row]) -> dict[str, Pair]:
        """The masks of some rows, read again, by the row's key."""
        metric, by_id, pairs = self.scored.metric, grouped(rows, lambda row: row.id), {}
        for reference in self.references:
            for row in by_id.get(reference.id, []):
                read = read_reference(metric, reference.mask, reference.tile or {}, reference.id)
                pairs[str(row.key)] = read_pair(metric, self.files[str(row.key)], read)
        return pairs


@contextmanager
def scoring_run(
    predictions: Any, request: Request, options: dict[str, Any], workers: Workers, intervals: bool
) -> Iterator[Run]:
    """The run's files can be read until the `with` ends."""
    with ExitStack() as stack:
        sources = stack.enter_context(Sources(predictions))
        references = _references(request, stack)
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in references.options.items():
            if given.setdefault(name, value) != value:
                raise UsageError(f"{references.provenance.dataset} has {name} {value}, and not {given[name]}.")
        kind = find_metric(references.metric)
        beside, accounted = kind.options_beside(sources.files, given)
        metric = kind(**given | beside, dataset_labels=references.data.record.labels if references.data else None)
        files, faults = find_predictions(sources.files, references)
        rows, refused = count_files(metric, references, files, workers)
        if faults or refused:
            raise DataError("\n".join(faults + refused))
        scored = summarize(metric, references.provenance, rows, intervals)
        scored.result["extra_files"] = len(sources.files) - len(files) - len(accounted)
        yield Run(scored, references, files)


def _references(request: Request, stack: ExitStack) -> References:
    of_dataset = (request.dataset, request.config, request.split, request.episodes)
    if request.references is not None:
        if any(given is not None for given in of_dataset):
            raise UsageError(
                "--references goes with --metric, and not with --dataset, --config, --split or --episodes."
            )
        if request.metric is None:
            raise UsageError("--references needs --metric. `segdata list` shows the metrics.")
        references = from_folder(stack.enter_context(Sources(request.references)), request.metric)
    elif request.dataset is None and request.episodes is None:
        raise UsageError("Say what to score against: --dataset, or --references with --metric.")
    else:
        references = from_dataset(*of_dataset, request.metric)
    return references if request.subset is None else references.narrowed(request.subset)
