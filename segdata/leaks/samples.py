"""The images to audit, wherever they come from."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from segdata.files.entries import Entry

# A file, or an image cell of the store.
Layer = Entry | dict[str, Any]


class Sample(NamedTuple):
    split: str
    id: str
    # The picture, and any further bands of it (near-infrared).
    layers: tuple[Layer, ...]
    # The photo, city or area that it belongs to, by the name of that unit.
    groups: Mapping[str, str] = {}
    bbox: list[float] | None = None


class Subject(NamedTuple):
    """`about` names it in the result, and `notes` say what was left out."""

    about: dict[str, Any]
    samples: Iterable[Sample]
    total: int
    notes: list[str]
    # Map tiles with neither coordinates nor cities, whose neighbours only their edges can show.
    needs_edges: bool = False
