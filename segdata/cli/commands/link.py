from argparse import ArgumentParser
from typing import Any


def configure(parser: ArgumentParser, words: list[str]) -> None:
    """It takes no arguments."""


def render(result: dict[str, Any]) -> str:
    return "\n".join(["These now load from this folder:", *(f"  {name}" for name in result["links"])])
