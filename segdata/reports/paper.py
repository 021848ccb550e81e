"""A table for a paper: a row for each system, and a column for each score, shot count and dataset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from segdata.common.tables import Figure, Table, decimal, percent, span
from segdata.errors import require_choice
from segdata.metrics.summary import Scored
from segdata.options import as_list
from segdata.reports.formats import FORMATS, as_csv, as_latex, as_markdown
from segdata.reports.paper_notes import legend, provenance, signatures
from segdata.reports.systems import Block, Cell, Column, Spread, arrange, differs, fill

Format = Literal["markdown", "latex", "csv"]


class PaperTable(NamedTuple):
    text: str
    cells: list[Cell]


class _Row(NamedTuple):
    name: str
    # One for each column.
    cells: list[Cell | None]


def paper_table(
    systems: Sequence[tuple[str, Scored]],
    format: str,
    columns: Sequence[str] = (),
    baseline: str | None = None,
    spread: Spread | None = None,
) -> PaperTable:
    """The table of named results. See `segdata.table` for the arguments."""
    require_choice("format", format, FORMATS)
    names = list(dict.fromkeys(name for name, _ in systems))
    if baseline is not None:
        require_choice("baseline", baseline, names)
    filled = fill(arrange(systems), columns, baseline, spread)
    measured = [_Row(name, [column.cells.get(name) for column in filled]) for name in names]
    published = [
        _Row(f"{name} (published)", [column.published.get(name) for column in filled])
        for name in dict.fromkeys(name for column in filled for name in column.published)
    ]
    notes = [legend(filled, baseline, with_marks=format != "csv"), *provenance(systems)]
    frame = Table([], [], notes, signatures=signatures(systems))
    if format == "latex":
        text = _latex(filled, measured, published, frame)
    else:
        text = (_csv if format == "csv" else _markdown)(filled, measured + published, frame)
    return PaperTable(text, [cell for row in measured + published for cell in row.cells if cell is not None])


def system_names(given: Sequence[Any]) -> list[str]:
    """A name for each file or folder: its stem, after as many of its folders as tell them apart."""
    paths = [Path(as_list(each)[0]).expanduser().absolute() for each in given]
    parts = [(*path.parts[1:-1], path.name if path.is_dir() else path.stem) for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ["/".join(each[-depth:]) for each in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{each[-1]} ({number})" for number, each in enumerate(parts, 1)]


def _markdown(columns: Sequence[Column], rows: Sequence[_Row], frame: Table) -> str:
    def written(cell: Cell) -> str:
        value = f"**{percent(cell['value'])}**" if cell["best"] else percent(cell["value"])
        if differs(cell):
            value += "†"
        if cell["deviation"] is not None:
            return f"{value} ± {percent(cell['deviation'])}"
        return f"{value} {_interval(cell)}".rstrip()

    body = [[row.name, *_figures(row, written)] for row in rows]
    return as_markdown(replace(frame, header=["System", *_full_titles(columns)], rows=body))


def _latex(columns: Sequence[Column], measured: Sequence[_Row], published: Sequence[_Row], frame: Table) -> str:
    def written(cell: Cell) -> str:
        value = rf"\textbf{{{percent(cell['value'])}}}" if cell["best"] else percent(cell["value"])
        if cell["deviation"] is not None:
            value += rf"\,{{\scriptsize$\pm$\,{percent(cell['deviation'])}}}"
        # The mark takes no width, so that the digits of a column stay in line.
        return rf"{value}\rlap{{$^\dagger$}}" if differs(cell) else value

    def small_interval(cell: Cell) -> str:
        return rf"{{\scriptsize{_interval(cell)}}}" if _interval(cell) else ""

    body: list[list[str]] = []
    before_rows = {}
    for row in measured:
        body.append([row.name, *_figures(row, written)])
        # Under their values, as beside them they would make the table too wide for a page.
        if any(cell and _interval(cell) for cell in row.cells):
            before_rows[len(body)] = r"\addlinespace[-3pt]"
            body.append(["", *_figures(row, small_interval)])
            before_rows[len(body)] = r"\addlinespace[2pt]"
    if published:
        before_rows[len(body)] = r"\midrule"
    body += [[row.name, *_figures(row, written)] for row in published]
    headings = _headings(columns)
    spanners = [("", 1), *((heading, len(list(run))) for heading, run in groupby(headings))] if any(headings) else []
    header = ["System", *(column.block.titles[column.key] for column in columns)]
    return as_latex(replace(frame, header=header, rows=body), spanners, before_rows)


def _csv(columns: Sequence[Column], rows: Sequence[_Row], frame: Table) -> str:
    """Each number has a cell to itself, so that a spreadsheet can work with it."""
    numbers: dict[str, Callable[[Cell], Figure]] = {
        "": lambda cell: percent(cell["value"]),
        " SD": lambda cell: percent(cell["deviation"]),
        " low": lambda cell: percent(cell["interval"][0] if cell["interval"] else None),
        " high": lambda cell: percent(cell["interval"][1] if cell["interval"] else None),
        " p (Holm)": lambda cell: decimal(cell["holm_p_value"], places=4),
    }
    header, body = ["System"], [[row.name] for row in rows]
    for at, full_title in enumerate(_full_titles(columns)):
        cells = [row.cells[at] for row in rows]
        for suffix, number in numbers.items():
            figures = [Figure("") if cell is None else number(cell) for cell in cells]
            if any(figures) or not suffix:
                header.append(full_title + suffix)
                for line, figure in zip(body, figures, strict=True):
                    line.append(figure)
    return as_csv(replace(frame, header=header, rows=body))


def _figures(row: _Row, written: Callable[[Cell], str]) -> list[Figure]:
    return [Figure("" if cell is None else written(cell)) for cell in row.cells]


def _interval(cell: Cell) -> str:
    return span(cell["interval"]) if cell["interval"] else ""


def _headings(columns: Sequence[Column]) -> list[str]:
    """Above each column: its shot count, and as much of its benchmark as tells it from the others."""
    benchmarks = {column.block.benchmark for column in columns}
    datasets = {benchmark.name for benchmark in benchmarks}

    def heading(block: Block) -> str:
        parts = []
        if len(datasets) > 1:
            parts.append(block.benchmark.name)
        if len(benchmarks) > len(datasets):
            parts.append(block.benchmark.metric)
        if block.shots:
            parts.append(f"{block.shots}-shot")
        return ", ".join(parts)

    return [heading(column.block) for column in columns]


def _full_titles(columns: Sequence[Column]) -> list[str]:
    return [
        f"{heading} {column.block.titles[column.key]}".lstrip()
        for heading, column in zip(_headings(columns), columns, strict=True)
    ]
