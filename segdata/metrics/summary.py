"""From rows of counts to a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segdata.errors import DataError, UsageError, listing
from segdata.metrics import uncertainty
from segdata.metrics.base import Metric, Settled
from segdata.metrics.rows import Origin, Row
from segdata.metrics.signature import sign
from segdata.metrics.units import Units, by_seed, by_shots, grouped


@dataclass
class Scored:
    """A result, with the counts behind it."""

    metric: Metric
    origin: Origin
    settled: Settled
    result: dict[str, Any]


def summarize(metric: Metric, origin: Origin, rows: Sequence[Row], intervals: bool = False) -> Scored:
    if not rows:
        raise UsageError("There is nothing to score. Add predictions and references first.")
    if doubled := [key for key, count in Counter(map(row_key, rows)).items() if count > 1 and key is not None]:
        raise DataError(f"These were added more than once:{listing(doubled)}")
    # One order, whatever order they came in, so that sums and resamples are the same to the last bit.
    settled = metric.settle(sorted(rows, key=lambda row: (row.reference, row_key(row) or "")))
    parts = by_shots(settled.rows)
    if 0 in parts and len(parts) > 1:
        raise UsageError("Some pairs were added with an episode and some without. Score them apart.")
    sections = {shots: _section(metric, origin, part, intervals) for shots, part in parts.items()}
    result = sections.get(0) or {"by_shots": {str(shots): section for shots, section in sections.items()}}
    if 0 not in parts:
        result |= {"episodes": len(rows), "protocol": origin.protocol}
    complete = origin.complete
    if complete:
        complete = all(len(seed) == origin.images for part in parts.values() for seed in by_seed(part).values())
    result |= settled.extra | {
        "images": _image_count(rows),
        "metric": metric.NAME,
        "dataset": origin.dataset,
        "config": origin.config,
        "split": origin.split,
        "complete": complete,
        "caveats": list(origin.caveats),
        "system": settled.system,
        "signature": sign(metric, origin, settled.rows, complete),
    }
    return Scored(metric, origin, settled, result)


def row_key(row: Row) -> str | None:
    return row.episode.id if row.episode else row.id


def unit_name(origin: Origin, rows: Sequence[Row]) -> str:
    if any(row.unit is not None for row in rows):
        return origin.unit or "group"
    return "query" if rows[0].episode else "image"


def _section(metric: Metric, origin: Origin, rows: list[Row], intervals: bool) -> dict[str, Any]:
    """The scores of one shot count, or of plain images."""
    per_seed = {str(seed): metric.headline(part) for seed, part in by_seed(rows).items()}
    section: dict[str, Any] = _over_seeds(list(per_seed.values()), np.mean)
    if rows[0].episode:
        spread = _over_seeds(list(per_seed.values()), lambda values: np.std(values, ddof=1) if values[1:] else None)
        section |= {"per_seed": per_seed, "std": spread, "images": _image_count(rows)}
    else:
        section |= metric.details(rows)
    groups = grouped((row for row in rows if row.group is not None), lambda row: str(row.group))
    if groups:
        section[f"per_{origin.group or metric.GROUP}"] = {
            name: _over_seeds([metric.headline(part) for part in by_seed(groups[name]).values()], np.mean)
            | {"images": _image_count(groups[name])}
            for name in sorted(groups)
        }
    if intervals:
        units = Units(metric, rows)
        section["intervals"] = uncertainty.intervals(units)
        section["interval_basis"] = uncertainty.interval_basis(units.count, unit_name(origin, rows))
    return section


def _over_seeds(scores: list[dict[str, Any]], reduce: Any) -> dict[str, Any]:
    columns = {key: [seed[key] for seed in scores] for key in scores[0]}
    reduced = {key: None if None in values else reduce(values) for key, values in columns.items()}
    return {key: None if value is None else float(value) for key, value in reduced.items()}


def _image_count(rows: Sequence[Row]) -> int:
    return len({row.id for row in rows}) if rows[0].episode else len(rows)
