"""Fetch or find a dataset, check it and store it."""

from collections.abc import Mapping
from typing import Any

from segdata.commands.link import link
from segdata.common.workers import Workers
from segdata.errors import SegdataError, warn
from segdata.options import Names, Paths
from segdata.preparing.building import prepare_unlinked
from segdata.preparing.registry import find_builder
from segdata.reports.formats import Table, as_text, percent, whole


def prepare(
    dataset: str,
    config: str | None = None,
    source: Paths | None = None,
    splits: Names | None = None,
    *,
    name: str | None = None,
    replace: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fetch or find a dataset, check it, store it, and link it under ./segdata/.

    source: folders, archives or files that you already have. name: prepare your own data under this name.
    replace: allow a change that drops or moves rows. Other keywords are the dataset's own options.
    What is not given is taken from the last `prepare`.
    """
    result = prepare_unlinked(dataset, config, source, splits, name, replace, Workers(workers, scheduler), options)
    try:
        link()
    except SegdataError as error:
        warn(f"{result['dataset']} is prepared, and segdata.load finds it, but a link is missing. {error}")
    return result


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


def extra_options(given: Mapping[str, Any]) -> dict[str, type]:
    """The options of the dataset that is named."""
    if "dataset" not in given:
        return {}
    builder = find_builder(given["dataset"], has_source="source" in given)
    return {f"Options of {builder.NAME}": builder.OPTIONS}
