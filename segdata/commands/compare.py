"""Test whether one system beats another."""

from pathlib import Path
from typing import Annotated, Any

from segdata.commands.score import extra_options as extra_options
from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.files.archives import is_archive
from segdata.masks.reading import MASK_SUFFIXES
from segdata.metrics.comparison import compare_scored
from segdata.options import ONE_ARGUMENT, PathLike, Paths
from segdata.reports.score_tables import comparison_tables, terminal_text
from segdata.scoring.running import Request, scoring_run
from segdata.scoring.saved import load_result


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


def _is_saved(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return False
    path = Path(given).expanduser()
    return path.is_file() and not is_archive(path.name) and path.suffix.lower() not in MASK_SUFFIXES


def render(result: dict[str, Any]) -> str:
    return terminal_text(result, comparison_tables(result))
