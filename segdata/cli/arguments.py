"""Arguments that several commands take."""

from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from segdata.options import declared

# Several values, after one flag or by repeating it.
MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}


def add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a name from `segdata list`")
    parser.add_argument("--config", help="which of its configs")


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="threads (default: every core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers see the same files")


def add_declared(parser: ArgumentParser, owners: Mapping[str, type]) -> None:
    """A flag for each field of the options dataclasses. One that several declare is listed once."""
    fields = {name: field for options in [*owners.values()][::-1] for name, field in declared(options).items()}
    groups: dict[str, Any] = {}
    for name in dict.fromkeys(name for options in owners.values() for name in declared(options)):
        takers = [owner for owner, options in owners.items() if name in declared(options)]
        title, field = f"options of {', '.join(takers)}", fields[name]
        groups[title] = groups.get(title) or parser.add_argument_group(title)
        value = {"type": field["parse"], "choices": field["choices"], **(MANY if field["many"] else {})}
        form = {"action": "store_true"} if getattr(owners[takers[0]], name) is False else value
        groups[title].add_argument(f"--{name.replace('_', '-')}", help=field["help"].replace("%", "%%"), **form)


def add_sources(parser: ArgumentParser, words: list[str]) -> None:
    """What `prepare` and `validate` share, with the options of the dataset that is named."""
    from segdata.building.registry import builder_names, find_builder

    add_dataset(parser)
    parser.add_argument("--source", metavar="PATH", help="folders, archives or files that you have", **MANY)
    parser.add_argument("--splits", metavar="SPLIT", help="only these splits", **MANY)
    parser.add_argument("--name", help="treat the sources as your own data, under this name")
    add_workers(parser)
    names = [word for word in words[1:2] if word in builder_names()] or builder_names()
    add_declared(parser, {name: find_builder(name).OPTIONS for name in names})


def add_references(parser: ArgumentParser) -> None:
    """What `score` and `compare` share."""
    from segdata.metrics.registry import METRICS, find_metric

    parser.add_argument("--dataset", help="score against this dataset")
    parser.add_argument("--config", help="which of its configs")
    parser.add_argument("--split", help="default: test, or validation for imagenet_s")
    parser.add_argument("--episodes", metavar="FILE", help="score by these episodes")
    parser.add_argument("--subset", metavar="IDS", help="only these ids, or those in this file", **MANY)
    parser.add_argument("--references", metavar="DIR", help="score against this folder or zip of masks")
    parser.add_argument("--metric", choices=list(METRICS), help="goes with --references")
    add_workers(parser)
    add_declared(parser, {name: find_metric(name).OPTIONS for name in METRICS})
