"""The builder: where the tiles come from, and what is made of them."""

from typing import Any, ClassVar, NamedTuple

import datasets

from segdata.builders.parkseg12k.configs import Splitter
from segdata.builders.parkseg12k.exporting import export_files
from segdata.builders.parkseg12k.layout import LAYOUTS, SPLIT_FILE, Placed, pair_scenes, recognise
from segdata.builders.parkseg12k.options import Options
from segdata.builders.parkseg12k.parquet import is_shard, parquet_inventory
from segdata.builders.parkseg12k.scenes import scene_inventory
from segdata.builders.parkseg12k.standin import write_standin
from segdata.builders.parkseg12k.tiles import TileConverter
from segdata.errors import DataError
from segdata.files.entries import Entry, read_entry
from segdata.files.tree import read_file
from segdata.preparing.builder import PAIR_FEATURES, Builder
from segdata.preparing.plan import Job, Plan

REPO = "UTEL-UIUC/parkseg12k"


class Found(NamedTuple):
    shards: list[Entry]
    files: list[Placed]


class Parkseg12k(Builder):
    NAME = "parkseg12k"
    LICENSE = "none stated; the RGB imagery is not to be redistributed"
    FEATURES: ClassVar[dict[str, Any]] = PAIR_FEATURES | {
        "nir": datasets.Image(mode="L"),
        **{column: datasets.Value("string") for column in ("city", "area", "crs", "transform")},
        "bbox": datasets.List(datasets.Value("float64")),
    }
    CONFIGS = ("city_disjoint", "area_disjoint", "published")
    DEFAULTS = ("city_disjoint", "area_disjoint")
    JOINT_CONFIGS = True
    OPTIONS = Options

    export = staticmethod(export_files)
    standin = staticmethod(write_standin)

    @classmethod
    def locate(cls, job: Job) -> Found:
        if not job.sources.paths:
            return Found(list(filter(is_shard, job.fetch_hub(REPO, ["data/*.parquet"]))), [])
        shards = list(filter(is_shard, job.sources.files))
        files = recognise(job.sources.files, job.sources.paths)
        job.sources.require_recognised([*shards, *(file.entry for file in files)], LAYOUTS)
        if shards and files:
            raise DataError(
                f"The source holds both the Hub's files ({shards[0].path}) and other tiles "
                f"({files[0].entry.path}), which are never mixed. Prepare your own tiles apart, with --name."
            )
        return Found(shards, files)

    @classmethod
    def plan(cls, job: Job, found: Found) -> Plan:
        if found.shards:
            inventory = parquet_inventory(job, found.shards)
        else:
            inventory = scene_inventory(job, pair_scenes(found.files, job.report))
        splitter = Splitter(job, inventory, bool(found.shards), _split_file(job))
        samples: dict[str, Any] = {
            split: ((tile, splitter.cities.get(tile.id)) for tile in tiles) for split, tiles in inventory.tiles.items()
        }
        convert = TileConverter(inventory.rule, splitter.needs_edges)
        return Plan(splitter.published, samples, convert, inventory.rule, splitter.regroup)


def _split_file(job: Job) -> tuple[bytes, str] | None:
    """The one that was named, or else the one that `export` left, unless a new split is asked for."""
    options = job.options
    if options.split_file:
        return read_file(options.split_file), options.split_file
    exported = [entry for entry in job.sources.files if entry.name == SPLIT_FILE]
    if not exported or (options.cities, options.seed, options.area_km) != (None, None, None):
        return None
    return read_entry(exported[0]), exported[0].path
