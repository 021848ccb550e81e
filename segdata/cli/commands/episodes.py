from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import MANY, add_dataset


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_dataset(parser)
    parser.add_argument("--shots", type=int, metavar="K", help="default: 1 5", **MANY)
    parser.add_argument("--num-seeds", type=int, metavar="N", help="default: 5")
    parser.add_argument("--protocol", help="for cracks: cross_light (default) or official")
    parser.add_argument("--other-cities", action="store_true", help="no support from the query's own city")
    parser.add_argument("--out", metavar="FILE", required=True, help="the JSON file to write")


def render(result: dict[str, Any]) -> str:
    episodes = result["episodes"]
    return (
        f"{len(episodes):,} {result['protocol']} episodes of {result['dataset']}, for "
        f"{len({episode['query'] for episode in episodes}):,} queries. Digest: {result['digest']}\n"
        f"Save each prediction under its episode's id, such as {episodes[0]['id']}.png."
    )
