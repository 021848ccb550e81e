"""A table as terminal text, Markdown, LaTeX or CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable

from segdata.common.tables import Figure, Table, percent, span, whole  # noqa: F401
from segdata.common.wording import markdown_text

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # After \\ or \midrule, these two would be read as an argument.
    "[": "{[}",
    "*": "{*}",
}


def as_text(table: Table) -> str:
    lines = [[printable(cell) for cell in line] for line in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    sides = [str.rjust if numeric else str.ljust for numeric in table.numeric()]
    shown = [
        "  ".join(side(cell, width) for side, cell, width in zip(sides, line, widths, strict=True)) for line in lines
    ]
    return "\n".join([*(line.rstrip() for line in shown), *map(printable, table.notes)])


def as_markdown(table: Table) -> str:
    lines = [[_escaped(cell, markdown_text) for cell in line] for line in (table.header, *table.rows)]
    lines.insert(1, ["--:" if numeric else "---" for numeric in table.numeric()])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "".join(
        f"\n{markdown_text(note)}\n" for note in table.notes
    )


def as_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(text))

    header, *rows = (
        " & ".join(_escaped(cell, escape) for cell in line) + r" \\" for line in (table.header, *table.rows)
    )
    columns = "".join("r" if numeric else "l" for numeric in table.numeric())
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in [*(f"% {printable(note)}" for note in table.notes), *lines])


def as_csv(table: Table) -> str:
    """The notes go in a last column, so that every line has the same cells."""

    def inert(text: str) -> str:
        return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text

    file = io.StringIO()
    lines = [
        [*table.header, "notes"],
        *([*row, " ".join(table.notes) * (at == 0)] for at, row in enumerate(table.rows)),
    ]
    csv.writer(file, lineterminator="\n").writerows([_escaped(cell, inert) for cell in line] for line in lines)
    return file.getvalue()


def printable(text: str) -> str:
    """Without line ends, or codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(cell: str, escape: Callable[[str], str]) -> str:
    return cell if isinstance(cell, Figure) else escape(cell)


FORMATS = {"markdown": as_markdown, "latex": as_latex, "csv": as_csv}
