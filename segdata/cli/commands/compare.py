from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_references
from segdata.reports.score_tables import comparison_tables, terminal_text


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("predictions_a", metavar="PREDICTIONS_A", help="a folder, a zip or a saved result")
    parser.add_argument("predictions_b", metavar="PREDICTIONS_B", help="likewise; differences are B - A")
    add_references(parser)


def render(result: dict[str, Any]) -> str:
    return terminal_text(result, comparison_tables(result))
