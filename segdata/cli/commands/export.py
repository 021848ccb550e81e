from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_dataset


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_dataset(parser)
    parser.add_argument("dir", metavar="DIR", help="a new or empty folder")


def render(result: dict[str, Any]) -> str:
    return f"Wrote {result['files']:,} files of {result['dataset']} to {result['path']}"
