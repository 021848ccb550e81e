"""What predictions are scored against: a prepared split, its episodes, or a folder of masks."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from segdata.errors import DataError, UsageError, listing
from segdata.files.entries import Entry
from segdata.files.text import listed_id, parse_lines
from segdata.files.tree import Sources, read_file
from segdata.masks.reading import MASK_SUFFIXES
from segdata.metrics.provenance import provenance_of
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import EpisodeTag, Provenance
from segdata.opening import find_prepared, open_prepared
from segdata.options import as_list
from segdata.preparing.registry import find_builder
from segdata.sampling.episode_set import EpisodeSet
from segdata.store.reading import Prepared


class Reference(NamedTuple):
    id: str
    mask: bytes | Entry
    group: str | None = None
    unit: str | None = None
    tile: dict[str, Any] | None = None


@dataclass
class References:
    metric: str
    provenance: Provenance
    # For each image to score, the episodes that it is the query of, or [None].
    wanted: dict[str, list[EpisodeTag | None]]
    every: Callable[[], Iterator[Reference]]
    options: dict[str, Any] = field(default_factory=dict)
    data: Prepared | None = None

    def __iter__(self) -> Iterator[Reference]:
        return (reference for reference in self.every() if reference.id in self.wanted)

    def narrowed(self, subset: Any) -> "References":
        """To a list of ids, or to a file that lists them."""
        lines = as_list(subset)
        if len(lines) == 1 and (isinstance(lines[0], os.PathLike) or os.path.isfile(str(lines[0]))):
            lines = parse_lines(read_file(lines[0]), str(lines[0]))
        known = {id_.casefold(): id_ for id_ in self.wanted}
        ids = {line if line in self.wanted else listed_id(line, known) for line in map(str, lines)} - {""}
        if unknown := sorted(ids - self.wanted.keys()):
            raise DataError(
                f"The subset names what is neither a file nor an id among the references:{listing(unknown)}"
            )
        if not ids:
            raise DataError("The subset lists no id.")
        origin = self.provenance if len(ids) == len(self.wanted) else replace(self.provenance, complete=False)
        return replace(self, provenance=origin, wanted={id_: self.wanted[id_] for id_ in sorted(ids)})


def from_dataset(
    dataset: str | None, config: str | None, split: str | None, episodes: Any, metric: str | None
) -> References:
    wanted: dict[str, list[EpisodeTag | None]] = {}
    if episodes is not None:
        drawn = EpisodeSet.read(episodes, dataset, config)
        data, origin = drawn.data, drawn.origin()
        if split not in (None, origin.split):
            raise UsageError(f"The queries of {episodes} are from {origin.split}, and not from {split}.")
        for draw in drawn.draws:
            wanted.setdefault(draw.query, []).append(draw.tag)
    else:
        if split is not None:
            _require_masks(str(dataset), config, split)
        data = open_prepared(str(dataset), config, for_scoring=True)
        split = split or data.record.scoring.split
        origin = provenance_of(data, split, data.split(split).rows)
        wanted = {id_: [None] for id_ in data.column(split, "id")}
    scoring, held = data.record.scoring, data.columns()
    metric = metric or scoring.metric
    tile_columns = [column for column in find_metric(metric).COLUMNS if column in held]
    columns = list(dict.fromkeys(filter(None, ["id", "mask", scoring.group, scoring.unit, *tile_columns])))

    def every() -> Iterator[Reference]:
        for row in data.rows(str(origin.split), columns):
            group, unit = (row.get(column or "") for column in (scoring.group, scoring.unit))
            yield Reference(row["id"], row["mask"]["bytes"], group, unit, {name: row[name] for name in tile_columns})

    return References(metric, origin, wanted, every, scoring.options if metric == scoring.metric else {}, data)


def _require_masks(dataset: str, config: str | None, split: str) -> None:
    """Before anything is downloaded. The builder, which is slow to import, is asked only if the store lacks them."""
    data = find_prepared(dataset, config)
    held = data.record.splits.get(split) if data else None
    if held is None or not held.masks:
        reason = find_builder(dataset).UNSCORABLE.get(split)
        if reason or held:
            raise UsageError(reason or f"The split {split} of {dataset} has no masks to score against.")


def masks_by_id(sources: Sources) -> dict[str, Entry]:
    masks: dict[str, Entry] = {}
    doubled = []
    for entry in sources.files:
        if entry.suffix in MASK_SUFFIXES and masks.setdefault(entry.stem, entry) is not entry:
            doubled.append(f"{masks[entry.stem].path} and {entry.path}")
    if doubled:
        raise DataError(f"Some masks have the same id. Keep one of each:{listing(doubled)}")
    if not masks:
        raise DataError(f"{', '.join(sources.paths)} holds no masks. Check the path.")
    return masks


def from_folder(sources: Sources, metric: str) -> References:
    masks = masks_by_id(sources)
    return References(
        metric, Provenance(), {id_: [None] for id_ in masks}, lambda: (Reference(*item) for item in masks.items())
    )
