"""Segmentation benchmarks: checked data, fixed episodes, disjoint splits and exact scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from segdata.errors import DataError, SegdataError, SegdataWarning, UsageError
from segdata.version import __version__

if TYPE_CHECKING:
    from segdata.auditing.api import audit
    from segdata.building.access import list_all as list  # noqa: F401
    from segdata.building.access import load, remove
    from segdata.building.exporting import export
    from segdata.building.linking import link, metric_path
    from segdata.building.preparing import prepare
    from segdata.building.publishing import publish
    from segdata.building.split_files import save_split
    from segdata.building.validating import validate
    from segdata.geometry.rows import four_bands, write_geotiff
    from segdata.lowlight import darken
    from segdata.masks.classes import save_prediction
    from segdata.reports.dataset_page import show
    from segdata.sampling.batch_reader import BatchReader
    from segdata.sampling.episode_set import episodes
    from segdata.sampling.sampler import EpisodeSampler
    from segdata.scoring.api import score
    from segdata.scoring.comparing import compare
    from segdata.scoring.vectorize import polygons
    from segdata.splits.by_city import city_folds, split_by_city
    from segdata.tour import demo

# Each name is imported on first use, so that `import segdata` costs nothing.
_MODULES = {
    "BatchReader": "sampling.batch_reader",
    "EpisodeSampler": "sampling.sampler",
    "audit": "auditing.api",
    "city_folds": "splits.by_city",
    "compare": "scoring.comparing",
    "darken": "lowlight",
    "demo": "tour",
    "episodes": "sampling.episode_set",
    "export": "building.exporting",
    "four_bands": "geometry.rows",
    "link": "building.linking",
    "list": "building.access",
    "load": "building.access",
    "metric_path": "building.linking",
    "polygons": "scoring.vectorize",
    "prepare": "building.preparing",
    "publish": "building.publishing",
    "remove": "building.access",
    "save_prediction": "masks.classes",
    "save_split": "building.split_files",
    "score": "scoring.api",
    "show": "reports.dataset_page",
    "split_by_city": "splits.by_city",
    "validate": "building.validating",
    "write_geotiff": "geometry.rows",
}

# Without `list`, which a star import would put in the builtin's place.
__all__ = [
    "BatchReader", "DataError", "EpisodeSampler", "SegdataError", "SegdataWarning", "UsageError", "__version__",
    "audit", "city_folds", "compare", "darken", "demo", "episodes", "export", "four_bands", "link", "load",
    "metric_path", "polygons", "prepare", "publish", "remove", "save_prediction", "save_split", "score", "show",
    "split_by_city", "validate", "write_geotiff",
]  # fmt: skip


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'segdata' has no attribute {name!r}")
        return getattr(import_module(f"segdata.{_MODULES[name]}"), "list_all" if name == "list" else name)

    def __dir__() -> Any:
        return sorted({*__all__, *_MODULES})
