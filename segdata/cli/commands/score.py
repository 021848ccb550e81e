from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from segdata.cli.arguments import add_references
from segdata.reports.formats import FORMATS
from segdata.reports.score_tables import breakdowns, score_table, terminal_text


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS", help="a folder or a zip of <id>.png")
    add_references(parser)
    parser.add_argument("--intervals", action=BooleanOptionalAction, help="95%% intervals (default: on)")
    parser.add_argument("--out", metavar="FILE", help="save the result with its counts, for compare")
    parser.add_argument("--html", metavar="FILE", help="write a report")
    parser.add_argument("--format", choices=list(FORMATS), help="print a table for a paper")
    parser.add_argument("--per-image", action="store_true", help="with --format: a line for each image")


def render(result: dict[str, Any]) -> str:
    if "table" in result:
        return result["table"]
    # The long table of classes goes first, so that the scores are what stays on the screen.
    further = breakdowns(result)
    classes = {"By class": further.pop("By class")} if "By class" in further else {}
    return terminal_text(result, classes | {"": score_table(result)} | further)
