"""Pairing files of predictions with their references, and counting them on the workers."""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from segdata.common.workers import Workers
from segdata.errors import DataError, listing
from segdata.files.entries import Entry
from segdata.masks.reading import MASK_SUFFIXES
from segdata.metrics.base import Metric
from segdata.metrics.pairs import count_pair, read_reference
from segdata.metrics.rows import EpisodeTag, Row
from segdata.scoring.references import Reference, References


class _Task(NamedTuple):
    reference: Reference
    predictions: list[tuple[Entry, EpisodeTag | None]]


def find_predictions(files: list[Entry], references: References) -> tuple[dict[str, Entry], list[str]]:
    """A file for each id or episode id, and a fault for each that has none or several."""
    exact: dict[str, list[Entry]] = {}
    folded: dict[str, list[Entry]] = {}
    keys = [tag.id if tag else id_ for id_, tags in references.wanted.items() for tag in tags]
    wanted = set(keys)
    for entry in files:
        if entry.suffix in MASK_SUFFIXES and entry.stem in wanted:
            exact.setdefault(entry.stem, []).append(entry)
        elif entry.suffix in MASK_SUFFIXES:
            folded.setdefault(entry.stem.casefold(), []).append(entry)
    found, missing, doubled = {}, [], []
    for key in keys:
        candidates = exact.get(key, []) + folded.pop(key.casefold(), [])
        if len(candidates) == 1:
            found[key] = candidates[0]
        elif candidates:
            doubled.append(" and ".join(entry.path for entry in candidates))
        else:
            missing.append(f"{key}.png")
    faults = []
    if missing:
        faults.append(
            f"{len(missing):,} of {len(keys):,} predictions are missing:{listing(missing)}\n"
            f"{_hint(folded, bool(found))}"
        )
    if doubled:
        faults.append(f"{len(doubled):,} predictions are doubled. Keep one of each:{listing(doubled)}")
    return found, faults


def count_files(
    metric: Metric, references: References, files: dict[str, Entry], workers: Workers
) -> tuple[list[Row], list[str]]:
    """The rows of the sound pairs, and the faults of the others."""

    def tasks() -> Iterable[_Task]:
        for reference in references:
            keyed = [(tag.id if tag else reference.id, tag) for tag in references.wanted[reference.id]]
            if predictions := [(files[key], tag) for key, tag in keyed if key in files]:
                yield _Task(reference, predictions)

    rows: list[Row] = []
    faults: list[str] = []
    for counted, refused in workers.map(partial(_count, metric), tasks(), "Scoring", len(references.wanted), chunk=16):
        rows += counted
        faults += refused
    return rows, [f"{len(faults):,} files cannot be scored:{listing(faults)}"] if faults else []


def _count(metric: Metric, task: _Task) -> tuple[list[Row], list[str]]:
    reference, mask = task.reference, task.reference.mask
    try:
        name = mask.path if isinstance(mask, Entry) else f"The reference {reference.id}"
        read = read_reference(metric, mask, reference.tile or {}, name)
    except DataError as error:
        return [], [str(error)]
    rows, faults = [], []
    for entry, tag in task.predictions:
        try:
            row = count_pair(metric, entry, read, entry.path)
        except DataError as error:
            faults.append(str(error))
            continue
        row.id, row.name, row.group, row.unit, row.episode = (
            reference.id,
            entry.path,
            reference.group,
            reference.unit,
            tag,
        )
        rows.append(row)
    return rows, faults


def _hint(unused: dict[str, list[Entry]], some_found: bool) -> str:
    if some_found or not unused:
        return "Add them, or name the images to score with --subset."
    if any(re.match(r"\d+shot-seed\d+-", stem) for stem in unused):
        return "The files are named after episodes. Give their file with --episodes."
    example = next(iter(unused.values()))[0]
    return f"The files have other names, such as {example.name}. Check the dataset and the split."
