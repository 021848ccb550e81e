"""Score a folder or a zip of predictions."""

from collections.abc import Mapping
from typing import Any

from segdata.common.workers import Workers
from segdata.errors import UsageError, require_choice
from segdata.metrics.plugins import groups_that_fit
from segdata.metrics.registry import find_metric, metric_names
from segdata.options import Names, PathLike, Paths
from segdata.reports.formats import FORMATS
from segdata.reports.score_tables import (
    breakdowns,
    image_table,
    paper_table,
    published_beside,
    score_table,
    terminal_text,
)
from segdata.scoring.running import Request, scoring_run
from segdata.scoring.saved import save_result


def score(
    predictions: Paths,
    dataset: str | None = None,
    config: str | None = None,
    split: str | None = None,
    *,
    episodes: PathLike | None = None,
    subset: Paths | None = None,
    references: Paths | None = None,
    metric: str | None = None,
    scores: Names | None = None,
    resize: str | None = None,
    intervals: bool = True,
    out: PathLike | None = None,
    html: PathLike | None = None,
    format: str | None = None,
    per_image: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a folder or a zip of <id>.png against a `dataset`, or against `references` with a `metric`.

    episodes: a file from `segdata episodes`; the predictions are then <episode id>.png.
    subset: ids, or a file of them. out: save the result with its counts. html: write a report.
    format: "markdown", "latex" or "csv", which adds that text under "table", by image with `per_image`.
    Other keywords are the metric's options.
    """
    if format is not None:
        require_choice("format", format, FORMATS)
    elif per_image:
        raise UsageError("--per-image goes with --format.")
    options |= {"scores": scores, "resize": resize}
    request = Request(dataset, config, split, episodes, subset, references, metric)
    with scoring_run(predictions, request, options, Workers(workers, scheduler), intervals) as run:
        result, data = run.scored.result, run.references.data
        if data is not None:
            scoring = data.record.scoring
            rereads = (name for name in options if name == "ignore_index" or name.startswith("reference_"))
            same_data = all(options[name] is None for name in rereads)
            result["published"] = published_beside(result, scoring.published if same_data else [])
        if out is not None:
            save_result(run.scored, out)
        if html is not None:
            from segdata.reports.score_page import write_score_page

            write_score_page(run, html)
    if format is not None:
        result["table"] = FORMATS[format](image_table(run.scored) if per_image else paper_table(result))
    return result


def render(result: dict[str, Any]) -> str:
    if "table" in result:
        return result["table"]
    # The long table of classes goes first, so that the scores are what stays on the screen.
    further = breakdowns(result)
    classes = {"By class": further.pop("By class")} if "By class" in further else {}
    return terminal_text(result, classes | {"": score_table(result)} | further)


def extra_options(given: Mapping[str, Any]) -> dict[str, type]:
    metrics = [find_metric(name) for name in ([given["metric"]] if "metric" in given else metric_names())]
    options = {f"Options of {metric.NAME}": metric.OPTIONS for metric in metrics}
    if "scores" in given:
        for metric in metrics:
            options |= {
                f"Options of {group.NAME}": group.OPTIONS for group in groups_that_fit(metric.NAME, metric.MASKS)
            }
    return options
