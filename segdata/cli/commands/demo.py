from argparse import ArgumentParser
from typing import Any

from segdata.reports.formats import as_text
from segdata.reports.score_tables import score_table, title


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("dir", metavar="DIR", nargs="?", help="where its files go (default: segdata-demo)")


def render(result: dict[str, Any]) -> str:
    tables = [f"{title(scored)}\n{as_text(score_table(scored))}" for scored in result["scores"].values()]
    ending = f"{result['note']}\nEvery page is in {result['path']}\nOpen {result['report']}"
    return "\n\n".join([*tables, ending])
