"""Checking GeoJSON before GDAL reads it, because GDAL skips a malformed feature without a word."""

import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from segdata.errors import DataError

EMPTY_COLLECTION = '{"type": "FeatureCollection", "features": []}'
_UTF8_MARK = b"\xef\xbb\xbf"
_Position = Annotated[list[float], msgspec.Meta(min_length=2)]


class _Shape(msgspec.Struct, tag_field="type", tag=lambda name: name.lstrip("_"), gc=False):
    pass


class _Point(_Shape):
    coordinates: list[float]


class _MultiPoint(_Shape):
    coordinates: list[_Position]


class _LineString(_MultiPoint):
    pass


class _Polygon(_Shape):
    coordinates: list[list[_Position]]


class _MultiLineString(_Polygon):
    pass


class _MultiPolygon(_Shape):
    coordinates: list[list[list[_Position]]]


class _GeometryCollection(_Shape):
    geometries: "list[_Geometry]"


_Geometry = _Point | _MultiPoint | _LineString | _MultiLineString | _Polygon | _MultiPolygon | _GeometryCollection


class _Feature(msgspec.Struct, gc=False):
    type: Literal["Feature"]
    geometry: _Geometry | None = None


class _Document(msgspec.Struct):
    """The top of a file. The features stay as text, so that a large file is checked in little memory."""

    type: str | None = None
    features: list[msgspec.Raw] | None = None
    shapes: msgspec.Raw = msgspec.Raw()  # labelme
    annotations: msgspec.Raw = msgspec.Raw()  # COCO


def check_geojson(path: Path, name: str, by_line: bool = False) -> None:
    """Refuse a file that is not GeoJSON, or has a malformed feature. `by_line` is for one feature a line."""
    with path.open("rb") as file:
        text: bytes | mmap.mmap = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if text.find(b"NaN") >= 0:  # not JSON, but Python writes it for a missing property, and GDAL reads it
        text = text[:].replace(b"NaN", b"null")
    body = memoryview(text)[len(_UTF8_MARK) if text[:3] == _UTF8_MARK else 0 :]
    try:
        if by_line:
            lines = (line.strip(b"\x1e \t") for line in bytes(body).splitlines())
            _check_features((line for line in lines if line), name)
        else:
            _check_document(body, name)
    except msgspec.ValidationError as error:
        raise DataError(f"is not GeoJSON ({error}). Export it again as GeoJSON.", name) from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise DataError(f"cannot be read as JSON ({error}). Save or fetch it again.", name) from None


def _check_document(body: memoryview, name: str) -> None:
    document = msgspec.json.decode(body, type=_Document)
    if document.type == "FeatureCollection" and document.features is not None:
        _check_features(document.features, name)
    elif document.type == "Feature":
        _check_features([body], name)
    elif document.shapes or document.annotations:
        tool = "labelme" if document.shapes else "COCO"
        raise DataError(
            f"holds {tool} annotations, which are in pixels, and is not GeoJSON. Export them as PNG masks.", name
        )
    elif document.type in (None, "FeatureCollection"):
        raise DataError(f"is JSON, but not GeoJSON. A file with no features holds {EMPTY_COLLECTION}.", name)
    elif document.type != "Topology":
        msgspec.json.decode(body, type=_Geometry)


def _check_features(features: Iterable[msgspec.Raw | bytes | memoryview], name: str) -> None:
    decoder = msgspec.json.Decoder(_Feature)
    for number, feature in enumerate(features, 1):
        try:
            decoder.decode(feature)
        except msgspec.ValidationError as error:
            raise DataError(f"has a fault in feature {number} ({error}). Mend or remove it.", name) from None
