from argparse import ArgumentParser
from typing import Any

from segdata.building.findings import Finding, Report
from segdata.cli.arguments import add_sources


def configure(parser: ArgumentParser, words: list[str]) -> None:
    add_sources(parser, words)


def render(result: dict[str, Any]) -> str:
    report = Report([Finding(**finding) for finding in result["findings"]])
    verdict = "broken" if not result["ok"] else "sound" if result["complete"] else "sound, and incomplete"
    counts = "; ".join(
        f"{config} ".removeprefix("default ") + ", ".join(f"{split} {rows:,}" for split, rows in splits.items())
        for config, splits in result["rows"].items()
    )
    return f"{report}\nThe {result['checked']} of {result['dataset']} is {verdict}. Rows: {counts or 'none'}.".lstrip()
