"""Parsing, errors and exit statuses."""

import argparse
import os
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import segdata
from segdata.errors import SegdataError, SegdataWarning, UsageError
from segdata.output import to_json

COMMANDS = {
    "demo": "run the whole job offline, on small generated stand-ins",
    "list": "show the datasets and the metrics",
    "prepare": "fetch or find a dataset, check it and store it",
    "link": "make ./segdata/<name> for load_dataset and evaluate.load",
    "validate": "check the store, or a given copy",
    "episodes": "draw fixed few-shot episodes",
    "score": "score a folder or a zip of predictions",
    "compare": "test whether one system beats another",
    "polygons": "turn masks into GeoJSON",
    "audit": "find duplicates, and leaks between splits",
    "show": "write a page of a dataset's statistics and samples",
    "save-split": "write a dataset's split by city or area to a file",
    "export": "write a dataset in its authors' folder layout",
    "publish": "upload a prepared dataset to your Hub repository",
    "remove": "delete a prepared dataset",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def run() -> None:
    status = main(sys.argv[1:])
    if status == 130:
        # Threads that wait on a network would hold up the exit. Staging folders are cleared by now.
        os._exit(status)
    sys.exit(status)


def main(words: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", SegdataWarning)
            warnings.showwarning = _show_warning
            return _dispatch(words)
    except KeyboardInterrupt:
        print("Interrupted. Run it again to go on.", file=sys.stderr, flush=True)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SegdataError, OSError, MemoryError) as error:
        message = "There is not enough memory. Try fewer --workers." if isinstance(error, MemoryError) else str(error)
        print(f"error: {message}", file=sys.stderr)
        if "--json" in words:
            print(to_json({"error": message}), end="")
        return getattr(error, "exit_status", 1)


def _dispatch(words: list[str]) -> int:
    parser = _Parser(prog="segdata", description=segdata.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"segdata {segdata.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        # What is not given is left out, so that the defaults stand once, in the Python functions.
        inner = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        if name == chosen:
            command = import_module(f"segdata.cli.commands.{name.replace('-', '_')}")
            command.configure(inner, words)
            inner.add_argument("--json", action="store_true", help="print one JSON object")
    keywords = vars(parser.parse_args(words or ["--help"]))
    as_json = keywords.pop("json", False)
    result = getattr(segdata, keywords.pop("command").replace("-", "_"))(**keywords)
    text = to_json(result) if as_json else command.render(result).rstrip("\n") + "\n"
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    return 0 if result.get("ok", True) else 1


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
