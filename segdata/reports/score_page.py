"""The report of a score."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from segdata.metrics.base import Metric
from segdata.metrics.rows import Row, by_seed, by_shots
from segdata.options import PathLike
from segdata.reports import score_tables
from segdata.reports.formats import percent
from segdata.reports.page import Bar, Card, Chart, count_chart, write_page
from segdata.reports.pictures import OUTCOME_COLOURS, outcome_view, photo_views
from segdata.sampling.arrays import image_array
from segdata.scoring.running import Run

EXAMPLES = 6


def write_score_page(run: Run, path: PathLike) -> None:
    result = run.scored.result
    ranked = _ranked(run)
    galleries, seen = _galleries(run, ranked)
    write_page(
        "score.html",
        path,
        title=score_tables.title(result),
        scores=score_tables.score_table(result),
        remarks=score_tables.remarks(result),
        charts=[*_charts(result, run.scored.metric), _spread(ranked, run.scored.metric)],
        galleries=galleries,
        legend=[entry for outcome, entry in OUTCOME_COLOURS.items() if outcome in seen],
        tables=score_tables.breakdowns(result),
        signature=result["signature"],
    )


def _charts(result: dict[str, Any], metric: Metric) -> Iterator[Chart]:
    def bar(label: str, value: float | None, interval: Any = None) -> Bar:
        return Bar(
            label,
            value or 0,
            percent(value) or "none",
            None if not interval or None in interval else interval,
        )

    parts = score_tables.sections(result)
    primary, primary_label = next(iter(metric.titles.items()))
    keys = list(metric.titles)[: 2 if "by_shots" in result else 5]
    bars = [
        bar(f"{metric.titles[key]} {name}".strip(), part[key], part.get("intervals", {}).get(key))
        for key in keys
        for name, part in parts.items()
    ]
    yield Chart("By shot count (%)" if "by_shots" in result else "Scores (%)", bars)
    for name, part in parts.items():
        for column, groups in score_tables.group_scores(part).items():
            bars = [bar(group, scores[primary]) for group, scores in groups.items()]
            yield Chart(" ".join(filter(None, [name, f"{primary_label} by {column} (%)"])), bars)
        yield from (view for view in score_tables.declared_views(part, result) if isinstance(view, Chart))


def _ranked(run: Run) -> list[tuple[float, Row]]:
    """Worst first. Of episodes: the first seed of the most shots, so that each query shows once."""
    rows = next(iter(by_seed([*by_shots(run.scored.rows).values()][-1]).values()))
    scored = zip(run.scored.metric.image_scores(rows).tolist(), rows, strict=True)
    return sorted((pair for pair in scored if not np.isnan(pair[0])), key=lambda pair: pair[0])


def _spread(ranked: list[tuple[float, Row]], metric: Metric) -> Chart:
    counts, _ = np.histogram([value for value, _ in ranked], 5, (0, 1))
    named = {f"{20 * at} to {20 * at + 20}": count for at, count in enumerate(counts.tolist())}
    return count_chart(f"Images by {metric.IMAGE_SCORE} (%)", named)


def _galleries(run: Run, ranked: list[tuple[float, Row]]) -> tuple[dict[str, list[Card]], set[int]]:
    """The worst and the best images, and the outcomes that occur in them."""
    metric = run.scored.metric
    worst = ranked[: min(EXAMPLES, (len(ranked) + 1) // 2)]
    best = list(islice((pair for pair in ranked[len(worst) :][::-1] if not metric.is_blank(pair[1])), EXAMPLES))
    ids = {row.id for _, row in worst + best}
    pairs = run.pairs([row for _, row in worst + best])
    photos = _photos(run, ids)
    seen: set[int] = set()

    def card(value: float, row: Row) -> Card:
        key = str(row.key)
        outcomes = metric.outcomes(pairs[key], row)
        seen.update(np.flatnonzero(np.bincount(outcomes.ravel())).tolist())
        bands = image_array(photos[row.id]) if row.id in photos else None
        # One view of the photo: the brightened one if it is dark.
        views = [view for view in photo_views(bands) if view.caption in ("photo", "brightened")][-1:]
        detail = ", ".join(filter(None, [row.group, f"{metric.IMAGE_SCORE} {percent(value)}"]))
        return Card(key, detail, [*views, outcome_view(bands, outcomes)])

    return {
        "Worst images": [card(*pair) for pair in worst],
        "Best images": [card(*pair) for pair in best],
    }, seen


def _photos(run: Run, ids: set[Any]) -> dict[Any, dict[str, Any]]:
    data, split = run.references.data, str(run.references.provenance.split)
    if data is None:
        return {}
    index = data.index(split)
    return {id_: index.row(at) for at, id_ in enumerate(data.column(split, "id")) if id_ in ids}
