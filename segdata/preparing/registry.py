"""Builders, found through the entry-point group `segdata.builders`."""

from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from segdata.errors import require_choice
from segdata.store.paths import prepared_names
from segdata.store.reading import read_manifest

if TYPE_CHECKING:
    from segdata.preparing.builder import Builder

GROUP = "segdata.builders"


def builder_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def find_builder(dataset: str, has_source: bool = False) -> "type[Builder]":
    """By its own name, or by the name of a user's dataset that it prepared."""
    if dataset not in builder_names():
        require_choice("dataset", dataset, sorted({*builder_names(), *prepared_names()}))
        manifest = read_manifest(dataset)
        dataset = manifest.builder if manifest else dataset
        require_choice("builder", dataset, builder_names())
    return entry_points(group=GROUP)[dataset].load()
