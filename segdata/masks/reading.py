"""Any accepted form of a mask, as its stored samples. What they mean is for `binary` and `classes`."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError

from segdata.common.limits import MAX_PIXELS, check_pixels
from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.geo.grid import Grid
from segdata.masks.png import SIGNATURE, decode_png

IMAGE_SUFFIXES = frozenset([".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm"])
MASK_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
_FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM"]
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Mask(NamedTuple):
    """A mask's stored values, the pixels that its file calls invalid, and its place on the ground."""

    # HxW values or HxWx3 colours. With a palette (Nx3, perhaps empty), the values are indices.
    values: np.ndarray
    palette: np.ndarray | None = None
    lossy: bool = False
    # HxW bools, or None if every pixel is valid.
    invalid: np.ndarray | None = None
    # None unless the file has coordinates.
    grid: Grid | None = None


def read_mask(mask: Any) -> Mask:
    """From an array, a tensor, nested lists, a PIL image, a file's bytes or a stored image cell."""
    if type(mask) is not np.ndarray:
        if isinstance(mask, Mask):
            return mask
        if isinstance(mask, Entry):
            mask = mask.read()
        if isinstance(mask, dict) and mask.get("bytes"):
            mask = mask["bytes"]
        if isinstance(mask, bytes):
            return decode_mask(mask)
        if isinstance(mask, Image.Image):
            with decoding():
                return _from_pillow(mask)
        mask = _to_array(mask)
    if mask.dtype.kind not in "biuf":
        raise DataError(f"holds {mask.dtype} values. Give an array of numbers, a tensor or a PIL image.")
    while mask.ndim > 2 and mask.shape[0] == 1:
        mask = mask[0]
    if mask.ndim != 2 and not (mask.ndim == 3 and mask.shape[2] in (1, 3, 4)):
        raise DataError(
            f"has shape {mask.shape}, and a mask is HxW, 1xHxW or HxWx1 (or HxWx3 colours). "
            "Take the argmax of per-class scores, and give a batch as a list of masks."
        )
    check_pixels(mask.shape[1], mask.shape[0])
    return Mask(mask if mask.ndim == 2 else _without_alpha(mask))


def decode_mask(data: bytes) -> Mask:
    """By content, whatever the file is called."""
    if data.startswith(SIGNATURE):
        samples, palette = decode_png(data)
        return Mask(_without_alpha(samples), palette)
    with decoding():
        if data.startswith(b"\x93NUMPY"):
            return read_mask(_read_npy(data))
        if data.startswith(TIFF_STARTS):
            return _read_tiff(data)
        return _from_pillow(open_image(data))


def open_image(data: bytes) -> Image.Image:
    """A PIL image within the limits, not yet decoded. Call it under `decoding`."""
    if not data:
        raise DataError("is empty (0 bytes). Save or fetch it again.")
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    check_pixels(*image.size)
    return image


@contextmanager
def decoding() -> Iterator[None]:
    """Decoders raise every kind of exception on a damaged file."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise DataError(f"is past the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.") from None
    except UnidentifiedImageError:
        raise DataError("is not an image, or its header is damaged. Save or fetch it again.") from None
    except Exception as error:
        raise DataError(f"cannot be decoded ({error}). Save or fetch it again.") from None


def _to_array(mask: Any) -> np.ndarray:
    if np.ma.is_masked(mask):
        raise DataError("is a masked array. Fill it first, with the background or the `ignore_index`.")
    if hasattr(mask, "detach"):
        mask = mask.detach().cpu()
        if "bfloat" in str(mask.dtype):  # NumPy has no such type
            mask = mask.float()
    try:
        return np.asarray(mask)
    except ValueError:
        raise DataError("has rows of different lengths.") from None


def _without_alpha(samples: np.ndarray) -> np.ndarray:
    if samples.ndim == 2:
        return samples
    if samples.shape[2] in (2, 4):
        opaque = {"uint8": 255, "uint16": 65535}.get(samples.dtype.name, 1)
        alpha = samples[..., -1]
        if not ((alpha == opaque).all() or (alpha == 255).all()):
            raise DataError("has see-through pixels, which could mean anything. Save it without alpha.")
        samples = samples[..., :-1]
    return samples[..., 0] if samples.shape[2] == 1 else samples


def _from_pillow(image: Image.Image) -> Mask:
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        raise DataError(f"is in mode {image.mode}. Save masks as grey, palette or RGB images.")
    if getattr(image, "is_animated", False):
        raise DataError("holds several images. Save one a file.")
    check_pixels(*image.size)
    samples = _without_alpha(np.asarray(image))
    if image.mode != "P":
        return Mask(samples, lossy=image.format == "JPEG")
    return Mask(samples, np.array(image.getpalette() or [], np.uint8).reshape(-1, 3))


def _read_npy(data: bytes) -> np.ndarray:
    file = io.BytesIO(data)
    major, _ = np.lib.format.read_magic(file)
    header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, kind = header(file)
    if math.prod(shape) * kind.itemsize > len(data):
        raise DataError("is cut short. Save or fetch it again.")
    return np.load(io.BytesIO(data), allow_pickle=False)


def _read_tiff(data: bytes) -> Mask:
    # Pillow cannot open 64-bit samples, and narrows 16-bit colours in silence.
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page, *others = file.pages
        check_pixels(page.imagewidth, page.imagelength)
        if page.samplesperpixel > 4 or page.imagedepth > 1 or any(not other.subfiletype for other in others):
            raise DataError("holds several images or bands. Save one mask a file.")
        # tifffile decodes strip by strip in Python. libtiff is faster, and lets other threads run.
        plain = (
            page.samplesperpixel == 1
            and page.bitspersample >= 8
            and page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
        )
        samples = imagecodecs.tiff_decode(data) if plain and all(page.databytecounts) else page.asarray(maxworkers=1)
        samples = samples.reshape(page.shaped)[:, 0]
        samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if samples.shape[2] == 2 and not set(page.extrasamples) & {1, 2}:
            raise DataError("holds two bands. Save one mask a file.")
        samples = _without_alpha(samples)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            table = page.colormap.T
            indices = samples.astype(np.uint8) if samples.dtype == bool else samples
            return Mask(indices, (table >> 8 if table.max() > 255 else table).astype(np.uint8))
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and samples.dtype != bool:
            raise DataError("stores white as 0, so its values and its look disagree. Save it as PNG.")
        # tifffile marks every bool array "0 is white", and still means True by 1.
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and page.software != "tifffile.py":
            samples = ~samples
        return Mask(samples, lossy=page.compression == tifffile.COMPRESSION.JPEG)
