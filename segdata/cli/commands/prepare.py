from argparse import ArgumentParser
from typing import Any

from segdata.cli.arguments import add_sources
from segdata.reports.formats import Table, as_text, percent, whole


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_sources(parser, words)
    parser.add_argument("--replace", action="store_true", help="allow dropping or moving prepared rows")


def render(result: dict[str, Any]) -> str:
    name = result["dataset"]
    parts = [f"{name} is {'prepared' if result['status'] == 'prepared' else 'up to date'} in {result['path']}"]
    for config, held in result["configs"].items():
        rows = [
            [
                split,
                *(whole(counts[key]) for key in ("rows", "photos", "masks")),
                percent(counts["foreground_share"]),
            ]
            for split, counts in held["splits"].items()
        ]
        table = Table(["Split", "Rows", "Photos", "Masks", "Foreground (%)"], rows, held["caveats"] + held["notes"])
        named = "" if config == result["default_config"] else f', "{config}"'
        state = "" if held["complete"] else "  (INCOMPLETE: not the whole benchmark)"
        label = "" if config == "default" else f"{config}: "
        parts.append(f'{label}load_dataset("segdata/{name}"{named}){state}\n{as_text(table)}')
    return "\n\n".join(parts)
