"""What `add` and `add_batch` are handed, as pairs that are ready to be counted."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from segdata.errors import UsageError
from segdata.metrics.pairs import GRID_COLUMNS
from segdata.metrics.rows import EpisodeTag, Provenance
from segdata.sampling.episode import Episode, episode_provenance, episode_tag, stored_reference, uncollate

# The keywords of `add_batch`, each with the keyword of `add` that it is a list of.
BATCH_KEYWORDS = {
    "predictions": "prediction",
    "logits": "logits",
    "references": "reference",
    "ids": "id",
    "groups": "group",
    "units": "unit",
    "episodes": "episode",
    "rows": "row",
}
_ENDED = object()


class RowColumns(NamedTuple):
    """What to take from a dataset's row, besides its id, mask and coordinates."""

    group: str
    # The first of these that has a value is the unit.
    units: tuple[str, ...]
    counted: tuple[str, ...]

    def names(self) -> set[str]:
        return {"id", "mask", "stored", self.group, *self.units, *self.counted, *GRID_COLUMNS}


class GivenPair(NamedTuple):
    """One prediction with its reference, as the caller gave them."""

    prediction: Any
    is_logits: bool
    reference: Any
    id: str | None
    group: str | None
    unit: str | None
    columns: Mapping[str, Any]
    # The column of its row that gave the unit, if one did.
    unit_column: str | None = None
    episode: EpisodeTag | None = None
    provenance: Provenance | None = None


def one_pair(
    wanted: RowColumns,
    *,
    prediction: Any = None,
    logits: Any = None,
    reference: Any = None,
    id: Any = None,
    group: Any = None,
    unit: Any = None,
    episode: Any = None,
    row: Any = None,
) -> GivenPair:
    """The keywords are those of `add`."""
    if (prediction is None) == (logits is None):
        raise UsageError("Give one of `prediction` and `logits` for each pair.")
    output = logits if prediction is None else prediction
    if episode is not None:
        if not (reference is None and id is None and group is None and row is None):
            raise UsageError("An episode brings its own reference, id and group. Only `unit` may go with it.")
        return _of_episode(output, prediction is None, episode, _text(unit))
    id, group, unit = _text(id), _text(group), _text(unit) or _text(group)
    unit_column = None
    if row is not None:
        if not isinstance(row, Mapping):
            raise UsageError(f"`row` takes a dataset's row, as a dict, and not a {type(row).__name__}.")
        if reference is None:
            reference = row["stored"].mask() if "stored" in row else row.get("mask")
        id = id or _text(row.get("id"))
        group = group or _text(row.get(wanted.group))
        if unit is None:
            unit_column = next((column for column in wanted.units if _text(row.get(column))), None)
            unit = _text(row.get(unit_column))
    if reference is None:
        raise UsageError("A reference is missing. Give `reference`, `episode` or `row`.")
    return GivenPair(output, prediction is None, reference, id, group, unit, row or {}, unit_column)


def many_pairs(wanted: RowColumns, batch: Mapping[str, Any]) -> Iterator[GivenPair]:
    """`batch` holds keywords of `add_batch`. A generator is asked for each mask only when its turn comes."""
    columns = {name: _as_column(name, given, wanted) for name, given in batch.items() if given is not None}
    if ("predictions" in columns) == ("logits" in columns):
        raise UsageError("Give one of `predictions` and `logits`.")
    sizes = {name: len(column) for name, column in columns.items() if isinstance(column, Sized)}
    if len(set(sizes.values())) > 1:
        raise UsageError(f"The lengths differ: {', '.join(f'{size} {name}' for name, size in sizes.items())}.")
    keywords = [BATCH_KEYWORDS[name] for name in columns]
    for number, cells in enumerate(zip_longest(*columns.values(), fillvalue=_ENDED)):
        given = {}
        for at, cell in enumerate(cells):
            if cell is _ENDED:
                raise UsageError(f"The lengths differ: the {list(columns)[at]} end after {number:,}, and others go on.")
            given[keywords[at]] = cell
        yield one_pair(wanted, **given)


def _of_episode(output: Any, is_logits: bool, episode: Any, unit: str | None) -> GivenPair:
    if not isinstance(episode, Episode) or not isinstance(episode.id, str):
        raise UsageError("`episode` takes one evaluation episode of an EpisodeSampler. For a batch, use add_batch.")
    provenance, query = episode_provenance(episode), episode.query
    if unit is not None:
        # The dataset's word for its units does not describe the caller's.
        provenance = replace(provenance, unit="unit")
    return GivenPair(
        prediction=output,
        is_logits=is_logits,
        reference=stored_reference(episode),
        id=query.id,
        group=query.group or None,
        unit=unit or query.unit or None,
        columns={},
        episode=episode_tag(episode),
        provenance=provenance,
    )


def _as_column(name: str, given: Any, wanted: RowColumns) -> Iterable[Any]:
    if name == "episodes" and isinstance(given, Episode):
        return uncollate(given)
    if name == "rows" and isinstance(given, Mapping):
        return _split_rows(given, wanted)
    if isinstance(given, str | bytes | Mapping) or not _is_iterable(given) or _is_one_mask(name, given):
        raise UsageError(f"`{name}` takes a list, with one entry for each pair. For a single pair, use add().")
    return given


def _is_iterable(given: Any) -> bool:
    return hasattr(given, "__iter__") or (hasattr(given, "__getitem__") and hasattr(given, "__len__"))


def _is_one_mask(name: str, given: Any) -> bool:
    shape = tuple(getattr(given, "shape", ()))
    if name not in ("predictions", "references"):
        return False
    has_channels_last = len(shape) == 3 and shape[2] in (1, 3, 4) and shape[1] > 16
    return len(shape) == 2 or has_channels_last


def _split_rows(batch: Mapping[str, Any], wanted: RowColumns) -> list[dict[str, Any]]:
    """From a dict of columns, as a BatchReader, a DataLoader or a slice of a dataset gives."""
    columns = {name: batch[name] for name in sorted(wanted.names()) if name in batch}
    are_lists = all(isinstance(column, Sized) and not isinstance(column, str) for column in columns.values())
    if not are_lists or len({len(column) for column in columns.values()}) != 1:
        raise UsageError(
            "`rows` takes a list of rows, or a dict of columns of one length with `mask` among them. "
            "For a single row, use add()."
        )
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _text(value: Any) -> str | None:
    """A tensor or a NumPy scalar names the same id as the plain number. NaN and "" stand for an unknown value."""
    if value is None or value != value:
        return None
    return str(value.item() if hasattr(value, "item") else value) or None
