from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_dataset


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_dataset(parser)
    parser.add_argument("--repo", metavar="OWNER/NAME", required=True, help="your repository on the Hub")
    parser.add_argument("--public", action="store_true", help="make it public, where the terms allow")
    parser.add_argument("--replace", action="store_true", help="allow a repository that holds other files")


def render(result: dict[str, Any]) -> str:
    access = "private" if result["private"] else "public"
    return f'{result["dataset"]} is published ({access}): load_dataset("{result["repo"]}")'
