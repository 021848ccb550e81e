"""A small summary of a picture, cheap enough to take of every image in a dataset."""

import io
import warnings
from typing import NamedTuple

import numpy as np
import xxhash
from PIL import Image

from segdata.errors import DataError

SIDE = 32
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Fingerprint(NamedTuple):
    """A digest of the file, its (width, height), and a grey float32 thumbnail of SIDE by SIDE."""

    digest: int
    size: tuple[int, int]
    thumbnail: np.ndarray


def fingerprint(image: bytes | np.ndarray, name: str = "An image") -> Fingerprint:
    """From an encoded file, or an array of shape (height, width) or (height, width, bands)."""
    if isinstance(image, np.ndarray):
        digest = xxhash.xxh3_128_intdigest(np.ascontiguousarray(image).data, seed=image.shape[0])
        return Fingerprint(digest, *_from_array(image))
    try:
        summary = _from_array(_read_tiff(image)) if image.startswith(_TIFF_STARTS) else _from_photo(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"{name} cannot be read as an image: {error}. Replace or remove it.") from None
    return Fingerprint(xxhash.xxh3_128_intdigest(image), *summary)


def _from_photo(data: bytes) -> tuple[tuple[int, int], np.ndarray]:
    photo = Image.open(io.BytesIO(data))
    size = photo.size
    # A JPEG then skips its colour and decodes at up to an eighth of its size.
    drafted = photo.draft("L", (SIDE, SIDE))
    grey = photo if photo.mode.startswith(("I", "F", "L")) and photo.mode != "LA" else photo.convert("L")
    return size, _shrink(grey, drafted[1] if drafted else None)


def _from_array(pixels: np.ndarray) -> tuple[tuple[int, int], np.ndarray]:
    if pixels.ndim == 3 and pixels.shape[2] >= 3 and pixels.dtype == np.uint8:
        grey = Image.fromarray(pixels[..., :3]).convert("L")
    else:
        bands = np.atleast_3d(pixels)
        plane = (
            bands[..., :3] @ np.array([0.299, 0.587, 0.114], "f4") if bands.shape[2] >= 3 else bands[..., 0]
        )
        grey = Image.fromarray(np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0))
    return grey.size, _shrink(grey, None)


def _shrink(grey: Image.Image, box: tuple[float, float, float, float] | None) -> np.ndarray:
    # In floats, since the whole detail of a dark picture can lie within one grey level.
    small = grey.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=3)
    return np.frombuffer(small.tobytes(), np.float32).reshape(SIDE, SIDE)


def _read_tiff(data: bytes) -> np.ndarray:
    import rasterio

    with warnings.catch_warnings(action="ignore"), rasterio.MemoryFile(data) as file, file.open() as raster:
        return raster.read(raster.indexes[:3]).transpose(1, 2, 0)
