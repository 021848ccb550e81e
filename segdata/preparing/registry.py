"""Builders, found through the entry-point group `segdata.builders`."""

from typing import TYPE_CHECKING

from segdata.common.plugins import BUILDERS, installed, is_installed
from segdata.errors import UsageError, require_choice
from segdata.store.paths import prepared_names
from segdata.store.reading import read_manifest

if TYPE_CHECKING:
    from segdata.preparing.builder import Builder


def builder_names() -> list[str]:
    return sorted(installed(BUILDERS).names)


def find_builder(dataset: str, has_source: bool = False) -> "type[Builder]":
    """By its own name, or by the name of a user's dataset that it prepared."""
    if not is_installed(BUILDERS, dataset):
        try:
            require_choice("dataset", dataset, sorted({*builder_names(), *prepared_names()}))
        except UsageError as error:
            if not has_source:
                raise
            advice = f"For your own photos and masks, run: segdata prepare folder --name {dataset} --source PATH"
            raise UsageError(f"{error}\n{advice}") from None
        manifest = read_manifest(dataset)
        dataset = manifest.builder if manifest else dataset
        require_choice("builder", dataset, builder_names())
    return installed(BUILDERS)[dataset].load()
