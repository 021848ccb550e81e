"""What `add_batch` is handed, as one checked list of pairs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from segdata.errors import UsageError
from segdata.metrics.rows import EpisodeTag, Provenance
from segdata.sampling.episode import Episode, episode_origin, episode_tag, stored_reference, uncollate


class Pair(NamedTuple):
    prediction: Any
    reference: Any
    id: str | None
    group: str | None
    unit: str | None
    tile: Mapping[str, Any]
    episode: EpisodeTag | None
    origin: Provenance | None


def one_pair(
    group_column: str,
    prediction: Any,
    reference: Any = None,
    id: Any = None,
    group: Any = None,
    unit: Any = None,
    episode: Any = None,
    row: Any = None,
) -> Pair:
    if prediction is None:
        raise UsageError("A prediction is missing.")
    if episode is not None:
        if not isinstance(episode, Episode) or not isinstance(episode.id, str):
            raise UsageError("`episode` takes one evaluation episode of an EpisodeSampler. For a batch, use add_batch.")
        if any(given is not None for given in (reference, id, group, unit, row)):
            raise UsageError("An episode brings its own reference, id and group. Give it with the prediction alone.")
        query, origin = episode.query, episode_origin(episode.origin)
        tag = episode_tag(episode)
        return Pair(
            prediction, stored_reference(episode), query.id, query.group or None, query.unit or None, {}, tag, origin
        )
    if row is not None:
        reference = row.get("mask") if reference is None else reference
        id = row.get("id") if id is None else id
        group = row.get(group_column) if group is None else group
    if reference is None:
        raise UsageError("A reference is missing. Give `reference`, `episode` or `row`.")
    if unit is None and row is not None and group is None:
        unit = row.get("photo") or row.get("area")
    return Pair(
        prediction,
        reference,
        _text(id),
        _text(group),
        _text(group if unit is None else unit),
        row or {},
        None,
        None,
    )


def many_pairs(group_column: str, predictions: Any, **columns: Any) -> list[Pair]:
    """`columns` holds references, ids, groups, units, episodes and rows, in that order."""
    if isinstance(columns["episodes"], Episode):
        columns["episodes"] = uncollate(columns["episodes"])
    lists = {name: _as_batch(name, given) for name, given in {"predictions": predictions, **columns}.items()}
    sizes = {name: len(items) for name, items in lists.items() if items is not None}
    if "predictions" not in sizes:
        raise UsageError("The predictions are missing.")
    if len(set(sizes.values())) > 1:
        raise UsageError(f"The lengths differ: {', '.join(f'{size} {name}' for name, size in sizes.items())}.")
    filled = [[None] * sizes["predictions"] if items is None else items for items in lists.values()]
    return [one_pair(group_column, *cells) for cells in zip(*filled, strict=True)]


def _as_batch(name: str, given: Any) -> Any:
    if given is None:
        return None
    shape = tuple(getattr(given, "shape", ()))
    is_one_image = len(shape) == 3 and shape[2] in (1, 3, 4) and shape[1] > 16
    if isinstance(given, str | bytes | Mapping) or is_one_image or not hasattr(given, "__iter__"):
        raise UsageError(f"`{name}` takes a list, with one entry for each pair. For a single pair, use add().")
    return given if hasattr(given, "__len__") else list(given)


def _text(value: Any) -> str | None:
    """A tensor or a NumPy scalar names the same id as the plain number."""
    if value is None or value != value:
        return None
    return str(value.item() if hasattr(value, "item") else value)
