"""Photos: checked, kept in their own bytes, and never turned by their metadata."""

import io
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from segdata.common.digests import content_digest
from segdata.errors import DataError
from segdata.masks.png import assemble, chunks, decode_png
from segdata.masks.reading import decoding, open_image

_JPEG_METADATA, _JPEG_SCAN = 0xE1, 0xDA


class Photo(NamedTuple):
    data: bytes
    shape: tuple[int, int]
    digest: int


def check_photo(data: bytes) -> Photo:
    """Decode a photo to the end. The bytes come back as they were, unless metadata would turn it."""
    with decoding():
        image = open_image(data)
        shape = (image.height, image.width)
        if image.mode[0] in "IF":
            raise DataError("has more than 8 bits a sample, which RGB would clip. Save it with 8.")
        # An eighth of the size still reads every byte of a JPEG.
        image.draft(None, (1, 1))
        image.load()
        is_jpeg = image.format in ("JPEG", "MPO")
        if _would_turn(image):
            data = _jpeg_without_metadata(data) if is_jpeg else _plain_png(data, image)
        # JPEG decoders differ in the last bit, and lossless encoders differ in their bytes.
        content = data if is_jpeg else image.convert("RGB").tobytes()
        return Photo(data, shape, content_digest(content, *shape))


def decode_photo(data: bytes, mode: str = "RGB") -> np.ndarray:
    """The stored pixels of a checked photo, in mode "L", "RGB" or "RGBX", which leaves room for a fourth band."""
    with decoding():
        image = open_image(data)
        if image.mode != mode[:3] or image.format not in ("JPEG", "PNG"):
            return np.array(image.convert(mode[:3]).convert(mode))
        # These two are faster than Pillow, give the same pixels, and let other threads run.
        if image.format == "JPEG":
            return imagecodecs.jpeg8_decode(data, outcolorspace="RGBA" if mode == "RGBX" else None)
        pixels = decode_png(data)[0]
        pixels = pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
        # Band by band, as NumPy is slow to copy runs of three.
        return np.stack([pixels[..., band] for band in (0, 1, 2, 0)], axis=2) if mode == "RGBX" else pixels


def _would_turn(image: Image.Image) -> bool:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1) != 1
    except Exception:  # `datasets` makes the same call on loading, and would fail there
        return True


def _jpeg_without_metadata(data: bytes) -> bytes:
    """Without the EXIF and XMP segments. The coded picture is not touched."""
    kept, at = [data[:2]], 2
    while data[at + 1] != _JPEG_SCAN:
        if data[at] != 0xFF or data[at + 1] in (0x00, 0xFF):  # padding between segments
            at += 1
            continue
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] != _JPEG_METADATA:
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at:]])


def _plain_png(data: bytes, image: Image.Image) -> bytes:
    if image.format == "PNG":
        return assemble([part for part in chunks(data) if part[0] not in (b"eXIf", b"iTXt", b"tEXt", b"zTXt")])
    file = io.BytesIO()
    Image.fromarray(np.asarray(image.convert("RGB"))).save(file, "PNG")
    return file.getvalue()


def photo_suffix(data: bytes) -> str:
    """The usual ending for the format that the bytes are in."""
    with decoding():
        kind = (open_image(data).format or "png").lower()
    return {"jpeg": ".jpg", "mpo": ".jpg", "tiff": ".tif"}.get(kind, f".{kind}")
