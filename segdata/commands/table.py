"""Put the saved results of several systems in one table for a paper."""

from typing import TypedDict

from segdata.errors import UsageError
from segdata.files.output import check_outputs, write_whole
from segdata.options import Names, PathLike, Paths, as_list
from segdata.reports.paper import Format, paper_table, system_names
from segdata.reports.systems import Cell, Spread
from segdata.scoring.saved import load_result


class TableResult(TypedDict):
    table: str
    cells: list[Cell]


def table(
    results: Paths,
    *,
    names: Names | None = None,
    columns: Names | None = None,
    baseline: str | None = None,
    spread: Spread | None = None,
    format: Format = "markdown",
    out: PathLike | None = None,
) -> TableResult:
    """Make a table with a row for each system, and columns for its scores by shot count and dataset.

    The best of each column is in bold, and published figures follow where they compare. Results whose signatures
    conflict within a column are refused.

    Args:
        results: Files saved by `segdata score --out`, or by `compute(out=...)`.
        names: The system of each result. Results with the same name share a row. By default, the files' names.
        columns: The keys of the scores to show, or "all". By default all are shown of a single dataset and shot
            count, and the leading ones of several.
        baseline: The name of the system to test the others against. A difference is marked if p < 0.05 after Holm's
            correction over the whole table.
        spread: What goes with each mean. By default, the standard deviation where there are several seeds, and else
            the 95% interval.
        format: The table's format. LaTeX needs the package booktabs.
        out: Also write the table to this file.

    Returns:
        The text under `table`, and each score with its spread, rank and p-values under `cells`.

    Examples:
        ```python
        segdata.table(["unet.json", "ours.json"], names=["U-Net", "Ours"], baseline="U-Net", format="latex")["table"]
        ```
    """
    files = as_list(results)
    if not files:
        raise UsageError("Name at least one result, saved by `segdata score --out`.")
    systems = system_names(files) if names is None else [str(name) for name in as_list(names)]
    if len(systems) != len(files):
        raise UsageError(f"--names needs a name for each of the {len(files)} results, and has {len(systems)}.")
    check_outputs({"out": out}, files)
    keys = [key.strip() for text in as_list(columns) for key in text.split(",")]
    made = paper_table(list(zip(systems, map(load_result, files), strict=True)), format, keys, baseline, spread)
    if out is not None:
        write_whole(out, made.text)
    return {"table": made.text, "cells": made.cells}


def render(result: TableResult) -> str:
    return result["table"]
