"""A small summary of a picture, cheap enough to take of every image in a dataset."""

from typing import NamedTuple

import numpy as np
import xxhash
from PIL import Image

from segdata.masks.png import SIGNATURE, decode_png
from segdata.masks.reading import TIFF_STARTS, decoding, open_image

SIDE = 32
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Fingerprint(NamedTuple):
    """A digest of the file, its (width, height), a grey thumbnail of SIDE by SIDE, and a GeoTIFF's place."""

    digest: int
    size: tuple[int, int]
    thumbnail: np.ndarray
    bbox: list[float] | None = None


def fingerprint(image: bytes | np.ndarray) -> Fingerprint:
    """From an encoded file, or an array of shape (height, width) or (height, width, bands).

    A DataError from here continues a sentence that starts with the file's name: see `errors.about`.
    """
    if isinstance(image, np.ndarray):
        digest = xxhash.xxh3_128_intdigest(np.ascontiguousarray(image).data, seed=len(image))
        return _of_pixels(digest, image)
    digest = xxhash.xxh3_128_intdigest(image)
    if image.startswith(TIFF_STARTS):
        pixels, bbox = read_tiff(image)
        return _of_pixels(digest, pixels)._replace(bbox=bbox)
    with decoding():
        if image.startswith(SIGNATURE):
            samples, palette = decode_png(image)
            return _of_pixels(digest, samples if palette is None else palette[samples])
        photo = open_image(image)
        size = photo.size
        # A JPEG then skips its colour, and decodes at down to an eighth of its size.
        drafted = photo.draft("L", (SIDE, SIDE))
        grey = photo if photo.mode in ("L", "I", "F") else photo.convert("L")
        return Fingerprint(digest, size, _shrink(grey, drafted[1] if drafted else None))


def read_tiff(data: bytes) -> tuple[np.ndarray, list[float] | None]:
    """The first three bands, and the bounds in degrees if the file has coordinates."""
    import rasterio

    from segdata.geo.geotiff import Raster

    with decoding(), rasterio.MemoryFile(data) as memory, memory.open(driver="GTiff") as file:
        raster = Raster(file, "is a TIFF that")
        pixels = raster.read(file.indexes[:3])
        if raster.colours[0] == "palette":
            table = file.colormap(1)
            pixels = np.array([table[index][:3] for index in sorted(table)], np.uint8)[pixels[..., 0]]
        elif pixels.dtype.kind != "u":
            # These mark missing data with NaN or a number so large that it would drown the picture.
            pixels = np.where(raster.nodata(pixels)[..., None], 0, pixels)
        return pixels, raster.grid.bbox() if raster.grid.crs else None


def _of_pixels(digest: int, pixels: np.ndarray) -> Fingerprint:
    bands = np.atleast_3d(pixels)
    if bands.dtype == np.uint8:
        grey = Image.fromarray(bands[..., :3] if bands.shape[2] >= 3 else bands[..., 0]).convert("L")
    else:
        plane = bands[..., :3] @ _LUMA if bands.shape[2] >= 3 else bands[..., 0]
        grey = Image.fromarray(np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0))
    return Fingerprint(digest, grey.size, _shrink(grey, None))


def _shrink(grey: Image.Image, box: tuple[float, float, float, float] | None) -> np.ndarray:
    # In floats, since the whole detail of a dark picture can lie within one grey level.
    small = grey.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=3)
    return np.frombuffer(small.tobytes(), np.float32).reshape(SIDE, SIDE)
