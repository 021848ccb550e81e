import csv
import io

import pytest

import segdata
from segdata.reports.formats import Table, as_text
from tests.making import crack_files, write_tree


@pytest.fixture
def table(tmp_path):
    masks = list(crack_files().values())[1::2]
    write_tree(tmp_path, dict(zip(["=1+1.png", "a_b%.png", "[x]|<b>.png"], masks, strict=False)))
    return lambda **how: segdata.score(tmp_path, references=tmp_path, metric="cracknex_eval", **how)["table"]


def test_a_spreadsheet_gets_text_and_numbers(table):
    rows = list(csv.reader(io.StringIO(table(format="csv", per_image=True))))
    assert [row[:2] for row in rows[1:]] == [["'=1+1", "100.00"], ["[x]|<b>", "100.00"], ["a_b%", "100.00"]]
    assert "Signature: metric:cracknex_eval" in rows[1][2]


def test_latex_and_markdown_get_text(table):
    latex, markdown = (table(format=name, per_image=True) for name in ("latex", "markdown"))
    assert (
        "\n=1+1 & 100.00 \\\\\n{[}x]\\textbar{}\\textless{}b\\textgreater{} & 100.00 \\\\\na\\_b\\% & 100.00 \\\\\n"
        in latex
    )
    assert "| =1+1 | 100.00 |\n| \\[x\\]\\|\\<b\\> | 100.00 |\n| a_b% | 100.00 |" in markdown


def test_a_paper_table_holds_the_scores_and_their_intervals(lcsd, cli):
    rows = list(csv.reader(io.StringIO(cli("score", lcsd, "--dataset", "lcsd", "--format", "csv").out)))
    assert [row[0] for row in rows] == ["Scores (%)", "all", "95% interval, low", "95% interval, high"]
    assert rows[1][1:3] == ["21.02", "51.41"] and float(rows[2][1]) < 21.02 < float(rows[3][1])


def test_a_terminal_gets_no_control_codes():
    assert "\x1b" not in as_text(Table(["id"], [["\x1b[2J"]], ["\x1b[2J"]))
