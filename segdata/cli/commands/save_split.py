from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_dataset


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_dataset(parser)
    parser.add_argument("--out", metavar="FILE", required=True, help="the JSON file to write")


def render(result: dict[str, Any]) -> str:
    sizes = ", ".join(f"{rows:,} {split}" for split, rows in result["rows"].items())
    return f"Wrote {result['config']} ({sizes}) to {result['path']}\nPrepare it again with --split-file."
