"""Reading polygons and lines from GeoJSON, GeoPackage, FlatGeobuf and shapefiles."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from segdata.errors import DataError
from segdata.files.text import parse_json
from segdata.geo.crs import LONLAT, reproject
from segdata.geo.grid import Grid

JSON_SUFFIXES = (".geojson", ".json", ".geojsonl", ".geojsons")
VECTOR_SUFFIXES = (*JSON_SUFFIXES, ".gpkg", ".fgb", ".shp")
_HAND_EDITED_BYTES = 2_000_000


@dataclass(frozen=True)
class Features:
    """A file's geometries in its own CRS, and its attributes by lower-case name."""

    name: str
    crs: str
    geometries: np.ndarray
    fields: dict[str, np.ndarray]

    def of_dimension(self, dimension: int) -> "Features":
        """The lines (1) or the polygons (2), a part at a time. A file with none of them is a mix-up."""
        members, owners = shapely.get_parts(self.geometries, return_index=True)
        parts, within = shapely.get_parts(members, return_index=True)
        keep = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
        if len(parts) and not keep.any():
            wanted = "polygons" if dimension == 2 else "lines"
            raise DataError(f"{self.name} holds {parts[0].geom_type}s, and {wanted} are needed here.")
        fields = {name: values[owners[within][keep]] for name, values in self.fields.items()}
        return Features(self.name, self.crs, parts[keep], fields)


def in_pixels(geometries: np.ndarray, crs: str, grid: Grid) -> np.ndarray:
    return shapely.transform(geometries, lambda points: grid.to_pixels(reproject(points, crs, grid.crs)))


def read_features(
    source: Path | bytes, name: str | None = None, near: Sequence[Sequence[float]] | None = None
) -> Features:
    """Every feature, or only those that touch the lon/lat boxes in `near`."""
    name = name or str(source)
    if not name.lower().endswith((*VECTOR_SUFFIXES, ".zip")):
        raise DataError(f"{name} is not a vector file that segdata reads: {', '.join(VECTOR_SUFFIXES)}.")
    if isinstance(source, Path) and not source.is_file():
        raise DataError(f"{name} does not exist. Check the path.")
    try:
        if not name.lower().endswith(JSON_SUFFIXES):
            _require_one_layer(source, name)
        elif name.lower().endswith(JSON_SUFFIXES[:2]):
            _require_every_feature(source, name)
        # Asking for the CRS first would parse a GeoJSON twice, and it is nearly always lon/lat.
        found = _read(source, name, None if near is None else _region(near, LONLAT))
        if near is not None and found.crs != LONLAT:
            found = _read(source, name, _region(near, found.crs))
        if found.crs == LONLAT:
            _require_degrees(source, found)
        return found
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException, UnicodeDecodeError) as error:
        raise DataError(f"{name} cannot be read as a vector file: {error}") from None


def _read(source: Path | bytes, name: str, region: Any) -> Features:
    about, _, wkb, values = pyogrio.raw.read(source, mask=region, force_2d=True, datetime_as_string=True)
    if wkb is None or about["crs"] is None:
        lacking = "geometries" if wkb is None else "CRS (a shapefile keeps it in the .prj beside it)"
        raise DataError(f"{name} has no {lacking}. Export it again with one.")
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    if (missing := shapely.is_missing(geometries)).any():
        raise DataError(f"Feature {missing.argmax() + 1} of {name} has no readable geometry. Mend or remove it.")
    crs = LONLAT if about["crs"] in ("EPSG:4979", "OGC:CRS84") else about["crs"]
    fields = {field.strip().lower(): column for field, column in zip(about["fields"], values, strict=True)}
    return Features(name, crs, geometries, fields)


def _region(bboxes: Sequence[Sequence[float]], crs: str) -> Any:
    boxes = np.array(bboxes, float).reshape(-1, 4)
    wraps = boxes[:, 0] > boxes[:, 2]
    boxes = np.concatenate([boxes[~wraps], boxes[wraps] + [0, 0, 360, 0], boxes[wraps] - [360, 0, 0, 0]])
    merged = shapely.envelope(shapely.get_parts(shapely.union_all(shapely.box(*boxes.T))))
    moved = shapely.transform(shapely.segmentize(merged, 0.05), lambda points: reproject(points, LONLAT, crs))
    return shapely.union_all(shapely.envelope(moved))


def _require_one_layer(source: Path | bytes, name: str) -> None:
    layers = [layer for layer, _ in pyogrio.list_layers(source)]
    if len(layers) > 1:
        raise DataError(f"{name} has the layers {', '.join(layers)}. Export the one you mean to its own file.")


def _require_every_feature(source: Path | bytes, name: str) -> None:
    """GDAL skips a malformed feature without a word. A large file is parsed only if a count of words hints at one."""
    with open(source, "rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        size = unnamed = nulls = 0
        # A block that splits a word costs a needless parse, and no more.
        while block := file.read(2**26):
            size += len(block)
            unnamed += block.count(b'"geometry"') - block.count(b'"Feature"')
            nulls += b"[null" in block or b"null]" in block
    if size > _HAND_EDITED_BYTES and not (unnamed or nulls):
        return
    _read(source, name, None)
    document = parse_json(source.read_bytes() if isinstance(source, Path) else source, name)
    for number, feature in enumerate(document.get("features") or [], 1):
        if not isinstance(feature, dict) or feature.get("type") != "Feature":
            raise DataError(f'Feature {number} of {name} lacks "type": "Feature". Mend or remove it.')


def _require_degrees(source: Path | bytes, found: Features) -> None:
    """GeoJSON that names no CRS is lon/lat, but tools write metres and lat/lon into it too."""
    if len(found.geometries):
        bounds = shapely.total_bounds(found.geometries)
    else:
        bounds = pyogrio.read_info(source, force_total_bounds=True)["total_bounds"]
    if bounds is not None and (np.abs(bounds) > [360, 90, 360, 90]).any():
        raise DataError(
            f"{found.name} is read as longitude, latitude, but reaches ({bounds[0]:.8g}, {bounds[1]:.8g}). "
            "Save it with its CRS named, or in EPSG:4326 with longitude first."
        )
