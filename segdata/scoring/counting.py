"""Counting the pairs that a program hands over, on threads where that pays."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from PIL import Image

from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError
from segdata.masks.reading import is_on_accelerator
from segdata.metrics.base import Metric
from segdata.metrics.pairs import ReadReference, count_pair, count_pairs, read_pair, read_reference
from segdata.metrics.rows import Provenance, Row
from segdata.scoring.batches import GivenPair

# Starting threads pays only if what is left of a batch takes this long.
_SLOW_BATCH_SECONDS = 0.003


@dataclass(slots=True)
class Counted:
    key: str | None
    provenance: Provenance | None
    outcome: Row | DataError
    unit_column: str | None = None


def count_given(metric: Metric, pair: GivenPair) -> Counted:
    if pair.episode and metric.MASKS != "binary":
        raise UsageError(f"An episode has one class to find, and {metric.NAME} scores many. Load fewshot_eval instead.")
    name = "the array of logits" if pair.is_logits else "the prediction"
    try:
        row = count_pair(metric, pair.prediction, _reference(metric, pair), name, logits=pair.is_logits)
    except DataError as error:
        # Without its traceback, which would keep the masks alive.
        return Counted(_key(pair), pair.provenance, error.with_traceback(None))
    return _counted(pair, row)


def count_batch(metric: Metric, pairs: list[GivenPair], workers: Workers) -> list[Counted]:
    """The first two pairs are timed, to see whether the rest are worth sharing out."""
    count = partial(count_given, metric)
    counted, seconds, rest = [], [], pairs[2:]
    for pair in pairs[:2]:
        start = time.perf_counter()
        counted.append(count(pair))
        seconds.append(time.perf_counter() - start)
    each = min(seconds, default=0)
    if len(rest) > 1 and each * len(rest) > _SLOW_BATCH_SECONDS and _can_be_shared(pairs):
        if each > metric.SHARE_FROM_SECONDS:
            return [*counted, *workers.map(count, rest, chunk=min(32, 1 + len(rest) // 16))]
        if metric.TOGETHER > 1 and not any(pair.is_logits or pair.episode for pair in rest):
            together = partial(_count_together, metric)
            return [*counted, *workers.map_chunks(together, rest, chunk=metric.TOGETHER, may_be_quick=True)]
    return [*counted, *map(count, rest)]


def _count_together(metric: Metric, pairs: Iterable[GivenPair]) -> Iterator[Counted]:
    remaining = iter(pairs)
    while some := list(islice(remaining, metric.TOGETHER)):
        try:
            rows = count_pairs(metric, [read_pair(metric, pair.prediction, _reference(metric, pair)) for pair in some])
        except DataError:  # one by one, so that each fault is blamed on its own pair
            yield from (count_given(metric, pair) for pair in some)
        else:
            yield from map(_counted, some, rows)


def _reference(metric: Metric, pair: GivenPair) -> ReadReference:
    return read_reference(metric, pair.reference, pair.columns, "the reference")


def _counted(pair: GivenPair, row: Row) -> Counted:
    row.id, row.group, row.unit, row.episode = pair.id, pair.group, pair.unit, pair.episode
    return Counted(_key(pair), pair.provenance, row, pair.unit_column)


def _key(pair: GivenPair) -> str | None:
    return pair.episode.id if pair.episode else pair.id


def _can_be_shared(pairs: Iterable[GivenPair]) -> bool:
    """Pillow cannot decode one image in two threads at once, and work on a GPU must stay in the caller's stream."""
    owners: dict[int, int] = {}
    for number, mask in _masks(pairs):
        if is_on_accelerator(mask):
            return False
        if isinstance(mask, Image.Image) and owners.setdefault(id(mask), number) != number:
            return False
    return True


def _masks(pairs: Iterable[GivenPair]) -> Iterator[tuple[int, Any]]:
    for number, pair in enumerate(pairs):
        yield number, pair.prediction
        yield number, pair.reference
