"""A scene's mask and separate NIR, on the image's grid, a window at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import shapely

from segdata.errors import DataError, about
from segdata.files.entries import Entry
from segdata.geo.geotiff import TIFF_SUFFIXES, Raster, open_raster
from segdata.geo.grid import Grid
from segdata.geo.tracing import burn, polygon_parts, repaired
from segdata.geo.vectors import VECTOR_SUFFIXES, in_pixels, read_features
from segdata.masks.reading import Mask, decode_mask
from segdata.preparing.findings import Report

Box = tuple[int, int, int, int]  # column, row, width, height
# Each gives a window's values, and where it has no data.
NirLayer = Callable[[Box], tuple[np.ndarray, np.ndarray]]
MaskLayer = Callable[[Box], tuple[Mask, np.ndarray]]
_NOWHERE = np.zeros((1, 1), bool)


def nir_layer(entry: Entry, grid: Grid, stack: ExitStack) -> NirLayer:
    """NIR on another grid is resampled bilinearly, as ParkSeg12k's own was."""
    if entry.suffix not in TIFF_SUFFIXES:
        raise DataError(f"{entry.path} must be a TIFF, as its image is.")
    raster = stack.enter_context(open_raster(entry))
    if raster.dataset.count != 1:
        raise DataError(f"{entry.path} has {raster.dataset.count} bands, and a file in nir/ has one.")
    aligned = _is_aligned(raster, grid)

    def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
        if aligned:
            values = raster.read([1], box)
            return values[..., 0], raster.nodata(values, box)
        nearest, smooth = (raster.resampled(grid.window(*box), bilinear) for bilinear in (False, True))
        return smooth, raster.nodata(nearest[..., None])

    return read


def mask_layer(entry: Entry, grid: Grid, stack: ExitStack, report: Report) -> MaskLayer:
    if entry.suffix in VECTOR_SUFFIXES:
        return _polygon_layer(entry, grid)
    if entry.suffix in TIFF_SUFFIXES:
        raster = stack.enter_context(open_raster(entry))
        aligned = _is_aligned(raster, grid)
        if not aligned:
            report.warning("grids differ", entry.path, "is on another grid than its image, and was resampled.")
        if raster.dataset.count == 1:
            return _raster_layer(raster, None if aligned else grid)
        if not aligned:
            raise DataError(f"{entry.path} is on another grid than its image, so it must have one band.")
    with about(entry.path):
        whole = decode_mask(entry.read())
    samples = whole.values
    _require_size(entry.path, Grid(samples.shape[1], samples.shape[0]), grid)
    return lambda box: (whole._replace(values=samples[box[1] :, box[0] :][: box[3], : box[2]]), _NOWHERE)


def _raster_layer(raster: Raster, onto: Grid | None) -> MaskLayer:
    palette = raster.palette()

    def read(box: Box) -> tuple[Mask, np.ndarray]:
        values = raster.resampled(onto.window(*box), False) if onto else raster.read([1], box)[..., 0]
        # Tools tag a mask's background as nodata so that it shows through.
        unlabelled = _NOWHERE if raster.dataset.nodata == 0 else raster.nodata(values[..., None])
        return Mask(values, palette), unlabelled

    return read


def _polygon_layer(entry: Entry, grid: Grid) -> MaskLayer:
    if grid.crs is None:
        raise DataError("has no coordinates, so its polygons cannot be placed on it. Give a mask.")
    if entry.suffix == ".shp" and not entry.on_disk:
        raise DataError(f"{entry.path} is a shapefile in an archive. Unpack it.")
    with about(entry.path):
        source = Path(entry.file) if entry.on_disk else entry.read()
    found = read_features(source, entry.path).of_dimension(2)
    lots = polygon_parts(repaired(in_pixels(found.geometries, found.crs, grid)))
    tree = shapely.STRtree(lots)
    if len(lots) and not len(tree.query(shapely.polygons(grid.corners()), "intersects")):
        raise DataError(
            f"{entry.path} has polygons, and none touches its image. Check its CRS ({found.crs:.40}). "
            "A tile without parking has a file without features."
        )

    def read(box: Box) -> tuple[Mask, np.ndarray]:
        column, row, width, height = box
        near = lots[tree.query(shapely.box(column, row, column + width, row + height))]
        return Mask(burn(shapely.transform(near, lambda points: points - box[:2]), width, height)), _NOWHERE

    return read


def _is_aligned(raster: Raster, grid: Grid) -> bool:
    """Whether it is on the image's grid. If not, it must at least cover the image."""
    if raster.grid.crs is None or grid.crs is None:
        _require_size(raster.name, raster.grid, grid)
        return True
    if not raster.covers(grid):
        raise DataError(f"{raster.name} does not cover all of its image's ground. Check its CRS and extent.")
    return raster.grid.matches(grid)


def _require_size(name: str, found: Grid, grid: Grid) -> None:
    if (found.width, found.height) != (grid.width, grid.height):
        raise DataError(f"{name} is {found.width}x{found.height}, and its image is {grid.width}x{grid.height}.")
