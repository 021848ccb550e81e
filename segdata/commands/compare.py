"""Test whether one system beats another."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from segdata.commands.score import extra_options as extra_options
from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, listing
from segdata.files.archives import is_archive
from segdata.masks.reading import MASK_SUFFIXES
from segdata.metrics import uncertainty
from segdata.metrics.base import plain_number
from segdata.metrics.rows import Row
from segdata.metrics.signature import conflicts
from segdata.metrics.summary import Scored, row_key, unit_name
from segdata.metrics.units import Units, by_shots
from segdata.options import ONE_ARGUMENT, PathLike, Paths
from segdata.reports.score_tables import comparison_tables, terminal_text
from segdata.scoring.running import Request, scoring_run
from segdata.scoring.saved import load_result

MOVERS = 5


def compare(
    predictions_a: Annotated[Paths, ONE_ARGUMENT],
    predictions_b: Annotated[Paths, ONE_ARGUMENT],
    dataset: str | None = None,
    config: str | None = None,
    split: str | None = None,
    *,
    episodes: PathLike | None = None,
    subset: Paths | None = None,
    references: Paths | None = None,
    metric: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """B minus A for each headline score, with its interval and the p-value of a paired test.

    Each system is a folder or a zip of predictions, scored with the options of `score`, or a file that
    `score` saved with `out`.
    """
    request = Request(dataset, config, split, episodes, subset, references, metric)
    if options.get("save_match") is not None:
        raise UsageError("Two systems have two matchings. Save each with `segdata score --save-match`.")
    sides = []
    for given in list[Any]([predictions_a, predictions_b]):
        if _is_saved(given):
            sides.append(load_result(given))
        else:
            with scoring_run(given, request, options, Workers(workers, scheduler), intervals=False) as run:
                sides.append(run.scored)
    if _is_saved(predictions_a) and _is_saved(predictions_b):
        named = {"dataset": dataset, "config": config, "split": split, "metric": metric}
        unused = [name for name, value in named.items() if value not in (None, sides[0].result[name])]
        unused += [name for name, value in (options | {"subset": subset}).items() if value is not None]
        if unused:
            raise UsageError(f"Both results are scored already, so `{unused[0]}` cannot be applied.")
    return compare_scored(*sides)


def compare_scored(first: Scored, second: Scored) -> dict[str, Any]:
    if found := conflicts(first.result["signature"], second.result["signature"]):
        raise DataError(f"These scores do not compare, as their signatures differ in{listing(found)}")
    # The side that knows its dataset also knows which images depend on each other.
    known = first if first.origin.dataset or not second.origin.dataset else second
    one, other = ({row_key(row): row for row in side.settled.rows} for side in (first, second))
    if unpaired := [
        str(key)
        for key in one | other
        if key not in one or key not in other or one[key].reference != other[key].reference
    ]:
        raise DataError(f"These are not the same image or episode in both results:{listing(unpaired)}")
    sections = {}
    for shots, rows in by_shots(known.settled.rows).items():
        a, b = ([replace(side[row_key(row)], unit=row.unit) for row in rows] for side in (one, other))
        sections[shots] = _section(known, a, b)
    result = sections.get(0) or {"by_shots": {str(shots): section for shots, section in sections.items()}}
    shared = ("images", "metric", "dataset", "config", "split", "complete", "caveats", "signature")
    systems = first.settled.system, second.settled.system
    return (
        result
        | {key: known.result[key] for key in shared}
        | {
            "system": {"a": systems[0], "b": systems[1]},
            "system_differences": [
                key for key in systems[0] | systems[1] if systems[0].get(key) != systems[1].get(key)
            ],
        }
    )


def _section(known: Scored, a: list[Row], b: list[Row]) -> dict[str, Any]:
    metric = known.metric
    first, second = Units(metric, a), Units(metric, b)
    before, after = (units.weighted(np.ones((1, units.count)))[:, 0] for units in (first, second))
    bounds = uncertainty.intervals(first, lambda weights: second.weighted(weights) - first.weighted(weights))
    chances = uncertainty.p_values(first, second)
    section: dict[str, Any] = {
        key: {
            "a": plain_number(x),
            "b": plain_number(y),
            "difference": plain_number(y - x),
            "interval": bounds[key],
            "p_value": chances[key],
        }
        for key, x, y in zip(metric.LABELS, before, after, strict=True)
    }
    ids, numbers = np.unique([str(row.id) for row in a], return_inverse=True)
    x, y = (np.bincount(numbers, np.nan_to_num(metric.image_scores(rows))) / np.bincount(numbers) for rows in (a, b))
    for name, gain in (("gained", y - x), ("lost", x - y)):
        section[name] = [
            {"id": str(ids[at]), "a": float(x[at]), "b": float(y[at]), "difference": float(y[at] - x[at])}
            for at in np.argsort(-gain, kind="stable")[:MOVERS]
            if gain[at] > 0
        ]
    return section | {"interval_basis": uncertainty.interval_basis(first.count, unit_name(known.origin, a))}


def _is_saved(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return False
    path = Path(given).expanduser()
    return path.is_file() and not is_archive(path.name) and path.suffix.lower() not in MASK_SUFFIXES


def render(result: dict[str, Any]) -> str:
    return terminal_text(result, comparison_tables(result))
