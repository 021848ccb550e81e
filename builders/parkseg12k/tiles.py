"""One tile, from any kind of source, and how it becomes a row."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from segdata.common.digests import content_digest
from segdata.errors import DataError
from segdata.geo.grid import Grid
from segdata.leaks.edges import tile_edges
from segdata.masks.binary import BinaryRule
from segdata.masks.photos import check_photo
from segdata.masks.reading import Mask, decoding, open_image, read_mask
from segdata.preparing.samples import Converted

_EMPTY_COLUMNS = dict.fromkeys(("image", "mask", "nir", "city", "area", "crs", "transform", "bbox"))


class Part(NamedTuple):
    """A picture's encoded bytes, which are kept, or its pixels. `origin` names it in findings."""

    origin: str
    content: bytes | np.ndarray | Mask
    name: str | None = None


class Tile(NamedTuple):
    id: str
    image: Part
    nir: Part
    mask: Part
    grid: Grid | None = None


@dataclass
class Inventory:
    """What a source holds, known before any pixel is read."""

    tiles: dict[str, Iterable[Tile]]
    bboxes: dict[str, list[float] | None]
    rule: BinaryRule
    recipe: str
    # By tile: the file that it is cut from, and the city that its folder names.
    scenes: dict[str, str] = field(default_factory=dict)
    cities: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TileConverter:
    rule: BinaryRule
    with_edges: bool

    def __call__(self, sample: tuple[Tile, str | None]) -> Converted:
        tile, city = sample
        row = {"id": tile.id, **_EMPTY_COLUMNS, "city": city, **(tile.grid.columns() if tile.grid else {})}
        result = Converted(row, tile.mask.origin)
        pictures = {}
        for column, part, mode in (("image", tile.image, "RGB"), ("nir", tile.nir, "L")):
            with result.checking("bad picture", part.origin):
                pictures[column] = _add_picture(result, column, part, mode)
        with result.checking("bad mask", tile.mask.origin):
            mask = self.rule.read(read_mask(tile.mask.content))
            result.set_binary_mask(mask)
            pictures["mask"] = mask.foreground
        sizes = {column: f"{pixels.shape[1]}x{pixels.shape[0]}" for column, pixels in pictures.items()}
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{column} {size}" for column, size in sizes.items())
            result.report.error("sizes differ", tile.image.origin, f"has parts of different sizes: {found}.")
        elif self.with_edges and not result.report.broken:
            result.note = tile_edges(pictures["image"], pictures["nir"])
        return result


def _add_picture(result: Converted, column: str, part: Part, mode: str) -> np.ndarray:
    """Store the picture, and give its pixels. It is decoded once, which is most of the time of `prepare`."""
    data: Any = part.content
    is_jpeg = False
    if isinstance(data, np.ndarray):
        pixels = np.ascontiguousarray(data)
        data = imagecodecs.png_encode(pixels, level=1)
    else:
        with decoding():
            image = open_image(data)
            if image.mode[0] in "IF" or ";16" in str(getattr(image, "tile", "")):
                raise DataError("has more than 8 bits a sample. Give it as a GeoTIFF, with --max-value.")
            is_jpeg = image.format == "JPEG"
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
            if mode == "L" and image.mode != mode and np.ptp(np.asarray(image.convert("RGB")), axis=2).max() > 8:
                result.report.warning("colour in NIR", part.origin, "is not grey, and is read as its brightness.")
            if image.info.keys() & {"exif", "xmp"}:
                data = check_photo(data).data
    # JPEG decoders differ in the last bit, and lossless encoders differ in their bytes.
    result.set_image(column, data, content_digest(data if is_jpeg else pixels, *pixels.shape[:2]), part.name)
    return pixels
