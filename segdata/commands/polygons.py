"""Turn masks into polygons."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, about, listing, require_choice, warn
from segdata.files.entries import Entry
from segdata.files.output import to_json, write_whole
from segdata.files.tree import Sources
from segdata.geo.cleaning import Cleaner
from segdata.geo.geojson import lot_features
from segdata.geo.grid import Grid
from segdata.geo.postprocess import PostprocessOptions
from segdata.geo.sheets import arrange
from segdata.geo.tracing import trace
from segdata.masks.binary import Background, BinaryRule, parse_background
from segdata.masks.reading import MASK_SUFFIXES, decode_mask
from segdata.opening import find_prepared, open_prepared
from segdata.options import REQUIRED_FLAG, PathLike, Paths, make_options, option
from segdata.preparing.findings import Report
from segdata.preparing.pairing import by_id

OVERLAPS = ("merge", "separate")


@dataclass(frozen=True)
class PolygonOptions(PostprocessOptions):
    threshold: float | None = option(None, "cut soft masks at this fraction of full scale")
    background: Background | None = option(None, "the masks' background: a value or R,G,B", parse=parse_background)


class _Traced(NamedTuple):
    grid: Grid
    polygons: np.ndarray
    mark: str | None


def polygons(
    masks: Paths,
    out: Annotated[PathLike | None, REQUIRED_FLAG] = None,
    *,
    dataset: str | None = None,
    config: str | None = None,
    overlaps: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Trace a folder, a zip or a file of masks into lots, joined across tile edges.

    out: the GeoJSON file to write. Without it, the collection is returned under "geojson".
    dataset: take the coordinates of masks that have none from the rows with their ids.
    overlaps: "merge" (the default) or "separate" the lots of tiles that show the same ground.
    Other keywords are postprocess, buildings, roads, min_area, tolerance, lane_width and pixel_size.
    """
    given = make_options(PolygonOptions, options)
    chosen, threshold, background = given.chosen(), given.threshold, given.background
    require_choice("overlaps", overlaps or "merge", OVERLAPS)
    rule = BinaryRule(threshold, background)
    with Sources(masks) as sources:
        files = _mask_files(sources)
        traced = _trace_all(files, _rows(dataset, config), rule, Workers(workers, scheduler))
        extra_files = len(sources.files) - len(files)
    unplaced = [files[tile].path for tile, found in traced.items() if found.grid.crs is None]
    if unplaced and len(unplaced) < len(files):
        raise DataError(f"Some masks have coordinates, and these have none. Trace them apart:{listing(unplaced)}")
    grids = {tile: found.grid for tile, found in traced.items()}
    sheets, overlapping = arrange(grids, chosen.pixel_size, overlaps != "separate")
    cleaner = Cleaner(chosen, sheets)
    features = []
    for sheet in sheets:
        lots = sheet.join({tile: traced[tile].polygons for tile in sheet.tiles})
        *_, (_, lots) = ("raw", lots), *cleaner.stages(lots, sheet)
        features += lot_features(lots, sheet)
    if unplaced:
        warn(
            "The masks have no coordinates, so the polygons are in each tile's pixels, which a GIS cannot "
            "place. For longitude and latitude, give GeoTIFFs, or name their rows with --dataset."
        )
    if overlapping and overlaps is None:
        warn(
            f"{overlapping:,} masks overlap others, and their lots were merged. If they show different "
            "years, give --overlaps separate."
        )
    result = {
        "images": len(files),
        "extra_files": extra_files,
        "polygons": len(features),
        "area_m2": round(sum(feature["properties"]["area_m2"] for feature in features), 2),
        "coordinates": "pixels" if unplaced else "lonlat",
        "system": chosen.describe(bool(unplaced)) | ({} if threshold is None else {"threshold": threshold}),
    }
    made_by = {key: result[key] for key in ("coordinates", "system")}
    collection = {"type": "FeatureCollection", "segdata": made_by, "features": features}
    return result | ({"geojson": collection} if out is None else {"path": str(write_whole(out, to_json(collection)))})


def _mask_files(sources: Sources) -> dict[str, Entry]:
    masks, report = [entry for entry in sources.files if entry.suffix in MASK_SUFFIXES], Report()
    sources.require_recognised(masks, "Give masks as GeoTIFF, PNG or .npy files.")
    files = by_id(masks, report)
    if report.broken or not files:
        raise DataError(str(report) or "No masks were given.")
    return files


def _rows(dataset: str | None, config: str | None) -> dict[str, Any] | None:
    if dataset is None:
        if config is not None:
            raise UsageError("--config goes with --dataset.")
        return None
    # Every config holds the same tiles, and this one is always there.
    data = find_prepared(dataset, config or "published") or open_prepared(dataset, config)
    if "transform" not in data.columns():
        raise UsageError(f"{dataset} has no coordinates to give. Leave out --dataset.")
    columns = ["id", "crs", "transform", "bbox"]
    return {row["id"]: row for split in data.record.splits for row in data.rows(split, columns)}


def _trace_all(
    files: Mapping[str, Entry], rows: Mapping[str, Any] | None, rule: BinaryRule, workers: Workers
) -> dict[str, _Traced]:
    if rows is not None and (unknown := [entry.path for tile, entry in files.items() if tile not in rows]):
        raise DataError(f"These masks are not named after a row of the dataset:{listing(unknown)}")
    tasks = [(entry, rows[tile] if rows else {}) for tile, entry in files.items()]
    results = dict(zip(files, workers.map(partial(_trace_file, rule), tasks, "Tracing"), strict=True))
    if faults := [found for found in results.values() if isinstance(found, str)]:
        raise DataError(f"{len(faults):,} files cannot be traced:{listing(faults)}")
    traced = {tile: found for tile, found in results.items() if not isinstance(found, str)}
    rule.check_marks(((files[tile].path, found.mark) for tile, found in traced.items()), "masks")
    return traced


def _trace_file(rule: BinaryRule, task: tuple[Entry, Mapping[str, Any]]) -> _Traced | str:
    """The mask's polygons, or what is wrong with it."""
    entry, row = task
    try:
        with about(entry.path):
            data = entry.read()
            mask = rule.read(decode_mask(data))
            height, width = mask.foreground.shape
            grid = Grid.of_file(data, width, height)
            return _Traced(grid if grid.crs else Grid.of_row(row, width, height), trace(mask.foreground), mask.mark)
    except DataError as error:
        return str(error)


def render(result: dict[str, Any]) -> str:
    system = result["system"]
    lines = [
        f"Wrote {result['polygons']:,} polygons ({result['area_m2']:,.0f} square metres) "
        f"from {result['images']:,} masks to {result['path']}",
        f"Post-processing: {', '.join(system['steps']) or 'none'}.",
        *(f"The step {step} was left out, as --{step} was not given." for step in system["left_out"]),
    ]
    if result["extra_files"]:
        lines.append(f"{result['extra_files']:,} other files are not masks, and were passed over.")
    return "\n".join(lines)


def extra_options(given: Mapping[str, Any]) -> dict[str, type]:
    return {"Reading and post-processing": PolygonOptions}
