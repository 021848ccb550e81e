"""The images to audit, wherever they come from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from segdata.files.entries import Entry

# A file, or an image cell of the store.
Layer = Entry | dict[str, Any]


class AuditedImage(NamedTuple):
    """What is known of an image without its pixels."""

    split: str
    id: str
    # The id by which `score` knows it.
    scored_id: str
    # Gives its file's bytes again.
    load: Callable[[], bytes]
    # Its value in each column whose rows belong together.
    groups: Mapping[str, str] = {}
    bbox: list[float] | None = None


@dataclass
class Subject:
    """A prepared dataset or a folder."""

    # Each image with its layers: the picture, and then any further bands of it. They can be gone through once.
    images: Iterable[tuple[AuditedImage, tuple[Layer, ...]]]
    # The number of images in each split.
    splits: dict[str, int]
    # The split that is scored, if anything says which.
    scored_split: str | None = None
    notes: list[str] = field(default_factory=list)
    # Photos that are there and cannot be audited, such as "3 photo(s) in no split".
    left_out: list[str] = field(default_factory=list)
    # Map tiles without coordinates, whose neighbours only their edges can show.
    needs_edges: bool = False
