"""Folders of GeoTIFFs as tiles, read a window at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from segdata.builders.parkseg12k.layers import Box, mask_layer, nir_layer
from segdata.builders.parkseg12k.layout import Scene
from segdata.builders.parkseg12k.options import GEOTIFF_OPTIONS, TILE_SIZE, Options
from segdata.builders.parkseg12k.tiles import Inventory, Part, Tile
from segdata.errors import DataError
from segdata.files.entries import Entry, read_entry
from segdata.geo.bands import band_numbers, parse_bands
from segdata.geo.geotiff import TIFF_SUFFIXES, open_raster
from segdata.geo.grid import Grid
from segdata.masks.binary import BinaryRule
from segdata.masks.reading import MASK_SUFFIXES
from segdata.preparing.findings import Report
from segdata.preparing.plan import Job
from segdata.splits.whole_groups import SPLITS

MOST_TILES_A_SCENE = 250_000


def scene_inventory(job: Job, scenes: Sequence[Scene]) -> Inventory:
    options: Options = job.options
    if options.bands:
        parse_bands(options.bands)  # a misspelling is refused before any file is read
    if scenes and not any(scene.image.suffix in TIFF_SUFFIXES for scene in scenes):
        options.refuse(GEOTIFF_OPTIONS, "on tiles that are not GeoTIFFs")
    chosen = {name: getattr(options, name) for name in GEOTIFF_OPTIONS}
    recipe = ",".join(["own-tiles-1", *(f"{name}={value}" for name, value in chosen.items() if value)])
    found = Inventory({}, {}, BinaryRule(options.threshold, options.background), recipe)
    by_split = defaultdict(list)
    for scene in scenes:
        with _reporting(job.report, scene):
            bboxes = _bboxes(scene, options)
            found.bboxes |= bboxes
            found.scenes |= dict.fromkeys(bboxes, scene.id)
            found.cities |= dict.fromkeys(bboxes, scene.city) if scene.city else {}
            by_split[scene.split].append(scene)
    found.tiles = {split: _tiles(by_split[split], options, job.report) for split in SPLITS if split in by_split}
    return found


def windows(scene: str, grid: Grid, size: int | None) -> dict[str, Box]:
    """By tile id. Tiles at the right and bottom are smaller, so that no pixel is made up or used twice."""
    size = size or TILE_SIZE
    if max(grid.width, grid.height) <= size:
        return {scene: (0, 0, grid.width, grid.height)}
    rows, columns = range(0, grid.height, size), range(0, grid.width, size)
    if len(rows) * len(columns) > MOST_TILES_A_SCENE:
        raise DataError(f"would make over {MOST_TILES_A_SCENE:,} tiles. Cut it up, or raise --tile-size.")
    return {
        f"{scene}_r{row:05}_c{column:05}": (
            column,
            row,
            min(size, grid.width - column),
            min(size, grid.height - row),
        )
        for row in rows
        for column in columns
    }


def _bboxes(scene: Scene, options: Options) -> dict[str, list[float] | None]:
    if scene.image.suffix not in TIFF_SUFFIXES:
        return {scene.id: None}
    with open_raster(scene.image) as image:
        grid = image.grid
    boxes = windows(scene.id, grid, options.tile_size)
    return {tile: grid.window(*box).bbox() if grid.crs else None for tile, box in boxes.items()}


def _tiles(scenes: Sequence[Scene], options: Options, report: Report) -> Iterator[Tile]:
    for scene in scenes:
        with _reporting(report, scene):
            if scene.image.suffix in TIFF_SUFFIXES:
                yield from _cut(scene, options, report)
            elif scene.nir is None:
                raise DataError("is not a GeoTIFF, so its NIR must be a file of the same stem in nir/.")
            elif scene.mask.suffix not in MASK_SUFFIXES:
                raise DataError("has no coordinates, so its polygons cannot be placed on it. Give a mask.")
            else:
                yield Tile(scene.id, _kept(scene.image), _kept(scene.nir), _kept(scene.mask))


def _kept(entry: Entry) -> Part:
    return Part(entry.path, read_entry(entry))


def _cut(scene: Scene, options: Options, report: Report) -> Iterator[Tile]:
    with ExitStack() as stack:
        image = stack.enter_context(open_raster(scene.image))
        given = parse_bands(options.bands) if options.bands else None
        bands = band_numbers(image.name, image.dataset.descriptions, image.colours, given, scene.nir is None)
        read_nir = nir_layer(scene.nir, image.grid, stack) if scene.nir else None
        read_mask = mask_layer(scene.mask, image.grid, stack, report)
        remarks: dict[str, int] = defaultdict(int)
        for tile, box in windows(scene.id, image.grid, options.tile_size).items():
            pixels = image.read(bands, box)
            blank = image.nodata(pixels, box)
            nir, no_nir = read_nir(box) if read_nir else (pixels[..., 3], blank)
            mask, unlabelled = read_mask(box)
            if blank.all() or (options.nodata == "drop" and (blank | no_nir | unlabelled).any()):
                remarks["tile(s) left out for nodata"] += 1
                continue
            if unlabelled.any():
                raise DataError(
                    f"{scene.mask.path} has nodata pixels, which are neither parking nor background. Give "
                    "--nodata drop to leave those tiles out, or remove the tag if the value means parking."
                )
            if options.nodata is None and (blank | no_nir).any():
                raise DataError(
                    f"has nodata pixels, first in the tile {tile}. Give --nodata drop to leave such tiles "
                    "out, or --nodata keep to store their values and score them as the mask says."
                )
            rgb, nir = (_eight_bits(layer, options.max_value, remarks) for layer in (pixels[..., :3], nir))
            if nir.min() == 255:
                remarks["tile(s) whose NIR is all 255, as an alpha band would be"] += 1
            parts = Part(image.name, rgb), Part(image.name, nir), Part(scene.mask.path, mask)
            yield Tile(tile, *parts, image.grid.window(*box))
        for remark, count in remarks.items():
            report.warning("pixels", image.name, f"has {count:,} {remark}.")


def _eight_bits(values: np.ndarray, max_value: float | None, remarks: dict[str, int]) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(np.float64))
    if max_value is None:
        raise DataError(
            f"has more than 8 bits a band (up to {values.max():g} in its first tile), and rows hold 8. Say "
            "which value becomes 255 with --max-value: 4095 for 12 bits, say, or 255 if the values fit."
        )
    if clipped := np.count_nonzero((values < 0) | (values > max_value)):
        remarks["value(s) outside 0 to --max-value, which were clipped"] += int(clipped)
    return (values * (255 / max_value)).round().clip(0, 255).astype(np.uint8)


@contextmanager
def _reporting(report: Report, scene: Scene) -> Iterator[None]:
    """Record a DataError against the file that it starts with, or else the image, and go on."""
    try:
        yield
    except DataError as error:
        files = (entry.path for entry in (scene.mask, scene.nir) if entry and str(error).startswith(entry.path))
        file = next(files, scene.image.path)
        report.error("bad tile", file, str(error).removeprefix(f"{file} "))
