from argparse import ArgumentParser
from typing import Any


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a name from `segdata list`")


def render(result: dict[str, Any]) -> str:
    return "\n".join(f"Removed {folder}" for folder in result["removed"])
