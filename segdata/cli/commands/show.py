from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_dataset


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_dataset(parser)
    parser.add_argument("--html", metavar="FILE", required=True, help="the page to write")
    parser.add_argument("--split", help="samples of this split alone")
    parser.add_argument("--samples", type=int, metavar="N", help="of each split (default: 6)")
    parser.add_argument("--episodes", metavar="FILE", help="show an episode from this file")


def render(result: dict[str, Any]) -> str:
    return f"Open {result['html']}"
