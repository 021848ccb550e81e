"""PNG files, read and written as stored: palette indices stay indices, and 16 bits stay 16."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from segdata.common.limits import check_pixels
from segdata.errors import DataError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_HEADER = struct.Struct(">IIBBBBB")


# The key of a text chunk in which a prepared mask names the value of its ignored pixels.
NODATA_KEY = "nodata"


class Png(NamedTuple):
    samples: np.ndarray
    palette: np.ndarray | None
    nodata: int | None
    clear_value: int | None


def read_png(data: bytes) -> Png:
    samples, palette = decode_png(data)
    named = dict(chunks(data)) if b"tEXt" in data or b"tRNS" in data else {}
    key, _, text = named.get(b"tEXt", b"").partition(b"\0")
    clear = int.from_bytes(named[b"tRNS"]) if b"tRNS" in named and samples.ndim == 2 and palette is None else None
    return Png(samples, palette, int(text) if key == NODATA_KEY.encode() and text.isdigit() else None, clear)


def chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the body of each chunk, checked."""
    at, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        end = at + 8 + size
        if end + 4 > len(data):
            raise DataError("is cut short. Save or fetch it again.")
        if imagecodecs.deflate_crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise DataError("is damaged (a checksum inside it fails). Save or fetch it again.")
        yield kind, data[at + 8 : end]
        at = end + 4


def assemble(parts: list[tuple[bytes, bytes]]) -> bytes:
    pieces = [SIGNATURE]
    for kind, body in parts:
        named = kind + body
        pieces += [len(body).to_bytes(4), named, imagecodecs.deflate_crc32(named).to_bytes(4)]
    return b"".join(pieces)


def decode_png(data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The stored samples, and the palette if they are indices."""
    parts = list(chunks(data))
    named = dict(parts)
    try:
        width, height, bits, colour, _, _, interlace = _HEADER.unpack(named[b"IHDR"])
        line = (width * _CHANNELS[colour] * bits + 7) // 8 + 1
    except (KeyError, struct.error):
        raise DataError("has a damaged PNG header. Save or fetch it again.") from None
    check_pixels(width, height)
    if b"acTL" in named:
        raise DataError("is an animation. Save one image a file.")
    # Inflating is most of the time that libpng takes on a mask, and libdeflate does it much faster.
    # libpng gets the lines uncompressed, with a palette image relabelled grey so that it keeps the indices.
    unfilter = partial(_unfilter, width, bits, _GREY if colour == _PALETTE else colour, interlace)
    packed = b"".join(body for kind, body in parts if kind == b"IDAT")
    try:
        lines = imagecodecs.deflate_decode(packed, out=height * line + (16 * height + 64) * interlace)
        if bits == 8 and not interlace:
            shape = (height, width) if _CHANNELS[colour] == 1 else (height, width, _CHANNELS[colour])
            samples = _unfilter_between_margins(np.frombuffer(lines, np.uint8).reshape(height, line), shape, unfilter)
        else:
            samples = unfilter(height, lines)
    except (RuntimeError, ValueError):
        raise DataError("holds damaged PNG data. Save or fetch it again.") from None
    if colour != _PALETTE:
        return (samples != 0 if bits == 1 else samples), None
    if bits < 8:
        samples //= 255 // (2**bits - 1)
    table = np.frombuffer(named.get(b"PLTE", b""), np.uint8)
    return samples, table[: len(table) // 3 * 3].reshape(-1, 3)


def encode_png(samples: np.ndarray, nodata: int | None = None) -> bytes:
    """A grey or RGB PNG of a mask of bools, uint8 or uint16."""
    height, width = samples.shape[:2]
    wide = samples.dtype.itemsize == 2
    flat = np.ascontiguousarray(samples, ">u2" if wide else np.uint8).view(np.uint8).reshape(height, -1)
    # Each line is stored as its difference from the one above (filter 2), which leaves a mask mostly zeros.
    lines = np.full((height, flat.shape[1] + 1), 2, np.uint8)
    lines[0, 1:] = flat[0]
    np.subtract(flat[1:], flat[:-1], out=lines[1:, 1:])
    header = _HEADER.pack(width, height, 16 if wide else 8, 2 if samples.ndim == 3 else _GREY, 0, 0, 0)
    packed = imagecodecs.deflate_encode(lines.ravel(), level=1)
    tags = [] if nodata is None else [(b"tEXt", f"{NODATA_KEY}\0{nodata}".encode())]
    return assemble([(b"IHDR", header), *tags, (b"IDAT", packed), (b"IEND", b"")])


def _unfilter(width: int, bits: int, colour: int, interlace: int, height: int, lines: Any, out: Any = None) -> Any:
    header = _HEADER.pack(width, height, bits, colour, 0, 0, interlace)
    stored = imagecodecs.deflate_encode(lines, level=0)
    return imagecodecs.png_decode(assemble([(b"IHDR", header), (b"IDAT", stored), (b"IEND", b"")]), out=out)


def _unfilter_between_margins(lines: np.ndarray, shape: tuple[int, ...], unfilter: Callable[..., Any]) -> np.ndarray:
    """Writers leave the blank lines above and below a mask's objects unfiltered, so those need no decoding."""
    filters = lines[:, 0].tobytes()
    # The first filtered line may refer to the one above it.
    top, bottom = max(len(filters) - len(filters.lstrip(b"\0")) - 1, 0), len(filters.rstrip(b"\0"))
    samples = np.empty(shape, np.uint8) if bottom - top == len(lines) else lines[:, 1:].copy().reshape(shape)
    if bottom:
        unfilter(bottom - top, lines[top:bottom].ravel(), samples[top:bottom])
    return samples
