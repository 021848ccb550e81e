from argparse import ArgumentParser
from typing import Any

from segdata.output import human_size
from segdata.reports.formats import Figure, Table, as_text


def configure(parser: ArgumentParser, words: list[str]) -> None:
    """It takes no arguments."""


def render(result: dict[str, Any]) -> str:
    rows = []
    for held in result["datasets"]:
        ready = [config + " (incomplete)" * (config in held["incomplete"]) for config in held["prepared_configs"]]
        state = "damaged" if held["damaged"] else ", ".join(ready).replace("default", "yes") or "no"
        size = Figure(human_size(held["bytes"]) if held["bytes"] else "")
        rows.append([held["name"], ", ".join(held["configs"]), state, size, held["license"]])
    table = as_text(Table(["Dataset", "Configs", "Prepared", "Size", "Licence"], rows))
    return f"{table}\n\nMetrics: {', '.join(result['metrics'])}"
