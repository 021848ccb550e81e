"""PNG files, read and written as stored: palette indices stay indices, and 16 bits stay 16.

Decoding is most of the time that scoring files takes. Inflating in one call and then `unfiltering` is several times as
fast as libpng or Pillow. libpng decodes interlaced files, and jobs that are too small to repay loading Numba.
"""

import struct
import sys
import zlib
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import imagecodecs
import numpy as np

from segdata.common.limits import check_pixels
from segdata.common.turns import out_of_turn
from segdata.errors import DataError
from segdata.masks.decoded import BOOL_VALUES, NODATA_TAG, VALUES_TAG, Picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The pixels of a small PNG take at most this. A larger one takes so long to decode that passing the GIL costs little.
SMALL_BYTES = 2**20

Chunk = tuple[bytes, bytes]
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _RGB: (8, 16), _PALETTE: (1, 2, 4, 8), _GREY_ALPHA: (8, 16), _RGBA: (8, 16)}
_HEADER, _CHUNK_START = struct.Struct(">IIBBBBB"), struct.Struct(">I4s")
_NO_FILTER, _UP_FILTER = 0, 2
# Data that shrank this many times is nearly all long repeats, which zlib-ng copies up to twice as fast as libdeflate.
_LONG_REPEATS = 60
# The compiled loops read up to a block past the end of their data.
_MARGIN = 64
# On this many bytes, or about this many masks, libpng loses the time that loading Numba takes.
_BYTES_BEFORE_NUMBA, _FILES_BEFORE_NUMBA = 2**28, 2000
_bytes_decoded = 0


class _Header(NamedTuple):
    width: int
    height: int
    bits: int
    colour_type: int
    compression: int = 0
    filtering: int = 0
    interlaced: int = 0

    @property
    def row_bytes(self) -> int:
        return (self.width * _CHANNELS[self.colour_type] * self.bits + 7) // 8

    @property
    def pixel_bytes(self) -> int:
        """How far to the left a filter looks."""
        return (_CHANNELS[self.colour_type] * self.bits + 7) // 8


class _Parts(NamedTuple):
    """A file whose chunks have been checked, and whose pixels are still compressed."""

    header: _Header
    compressed: bytes
    # The last chunk of each kind.
    named: dict[bytes, bytes]


def read_png(data: bytes) -> Picture:
    """Decode a PNG, with every checksum checked."""
    parts = _take_apart(data)
    try:
        samples = _decode(parts.header, parts.compressed)
    except (RuntimeError, ValueError):
        raise DataError("holds damaged PNG data. Save or fetch it again.") from None
    return _picture(parts, samples)


def read_small_pngs(files: Mapping[int, bytes]) -> dict[int, Picture]:
    """Decode those of the files that are small and sound PNGs, in one call that frees the GIL. Keys are kept.

    The others are left to `read_png`, which names a fault.
    """
    if not files or not _is_worth_numba(1):
        return {}
    from segdata.masks.unfiltering import inflate_and_unfilter

    small = {}
    for key, data in files.items():
        try:
            parts = _take_apart(data)
        except DataError:
            continue
        if not parts.header.interlaced and parts.header.height * parts.header.row_bytes <= SMALL_BYTES:
            small[key] = parts
    if not small:
        return {}
    streams = b"".join([*(parts.compressed for parts in small.values()), bytes(_MARGIN)])
    sizes = [(len(stream), header.height, header.row_bytes, header.pixel_bytes) for header, stream, _ in small.values()]
    with out_of_turn():
        decoded = inflate_and_unfilter(np.frombuffer(streams, np.uint8), np.array(sizes, np.int64))
    return {
        key: _picture(parts, _samples(parts.header, rows))
        for (key, parts), (rows, is_sound) in zip(small.items(), decoded, strict=True)
        if is_sound
    }


def expect_files(count: int) -> None:
    """Say that a job starts, so that a large one loads the compiled decoder at its first PNG."""
    global _bytes_decoded
    if count >= _FILES_BEFORE_NUMBA:
        _bytes_decoded += _BYTES_BEFORE_NUMBA


def encode_png(samples: np.ndarray, nodata: int | None = None, quick: bool = False) -> bytes:
    """A grey or RGB PNG of bools, uint8 or uint16. On masks it is several times as fast as libpng.

    Args:
        samples: HxW or HxWx3.
        nodata: A value to tag as that of invalid pixels.
        quick: For masks only: several times as fast again to write and to read, for a file twice the size.
    """
    return _encode(samples, [] if nodata is None else [_text(NODATA_TAG, str(nodata))], quick)


def encode_visible_bools(values: np.ndarray) -> bytes:
    """A grey PNG that is white where the values are not zero, and that `read_mask` gives back as bools."""
    return _encode((values != 0) * np.uint8(255), [_text(VALUES_TAG, BOOL_VALUES)])


def chunks(data: bytes) -> list[Chunk]:
    """The kind and the body of each chunk, checked."""
    found, at, kind = [], len(SIGNATURE), b""
    while kind != b"IEND":
        size, kind = _CHUNK_START.unpack_from(data, at) if at + 8 <= len(data) else (0, b"")
        end = at + 8 + size
        if end + 4 > len(data):
            raise DataError("is cut short. Save or fetch it again.")
        if zlib.crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise DataError("is damaged (a checksum inside it fails). Save or fetch it again.")
        found.append((kind, data[at + 8 : end]))
        at = end + 4
    return found


def assemble(parts: list[Chunk]) -> bytes:
    """A file of these chunks."""
    pieces = [SIGNATURE]
    for kind, body in parts:
        pieces += [len(body).to_bytes(4), kind, body, imagecodecs.deflate_crc32(body, zlib.crc32(kind)).to_bytes(4)]
    return b"".join(pieces)


def _encode(samples: np.ndarray, tags: list[Chunk], quick: bool = False) -> bytes:
    height, width = samples.shape[:2]
    is_wide = samples.dtype.itemsize == 2
    rows = np.ascontiguousarray(samples, ">u2" if is_wide else np.uint8).view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    if quick:
        filtered[:, 0], filtered[:, 1:] = _NO_FILTER, rows
    else:
        # Each row is stored as its difference from the one above, which leaves a mask mostly zeros.
        filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = _Header(width, height, 16 if is_wide else 8, _RGB if samples.ndim == 3 else _GREY)
    compress = imagecodecs.zlibng_encode if quick else imagecodecs.deflate_encode
    return _file(header, bytes(compress(filtered.ravel(), level=1)), tags)


def _text(key: str, text: str) -> Chunk:
    return b"tEXt", f"{key}\0{text}".encode()


def _file(header: _Header, compressed: bytes, tags: list[Chunk]) -> bytes:
    return assemble([(b"IHDR", _HEADER.pack(*header)), *tags, (b"IDAT", compressed), (b"IEND", b"")])


def _read_header(body: bytes) -> _Header:
    header = _Header(*_HEADER.unpack(body)) if len(body) == _HEADER.size else None
    if header is None or header.bits not in _DEPTHS.get(header.colour_type, ()):
        raise DataError("has a damaged PNG header. Save or fetch it again.")
    check_pixels(header.width, header.height)
    return header


def _take_apart(data: bytes) -> _Parts:
    parts = chunks(data)
    named = dict(parts)
    header = _read_header(named.get(b"IHDR", b""))
    if b"acTL" in named:
        raise DataError("is an animation. Save one image a file.")
    return _Parts(header, b"".join([body for kind, body in parts if kind == b"IDAT"]), named)


def _picture(parts: _Parts, samples: np.ndarray) -> Picture:
    header, _, named = parts
    if header.colour_type == _PALETTE:
        table = named.get(b"PLTE", b"")
        return Picture(samples, np.ndarray((len(table) // 3, 3), np.uint8, table))
    if header.bits == 1:
        return Picture(samples.view(bool))
    if header.bits < 8:
        return Picture(samples * np.uint8(255 // (2**header.bits - 1)))
    clear = named.get(b"tRNS") if header.colour_type == _GREY else None
    key, _, text = named.get(b"tEXt", b"").decode("latin-1").partition("\0")
    return Picture(samples, tags={key: text}, clear_value=int.from_bytes(clear[:2]) if clear else None)


def _decode(header: _Header, compressed: bytes) -> np.ndarray:
    """The samples as uint8 or uint16, not scaled. Damaged data raises a RuntimeError or a ValueError."""
    if header.interlaced:
        return _decode_by_libpng(header, compressed)
    size = header.height * (1 + header.row_bytes)  # each row starts with its filter's number
    filtered = np.empty(size + _MARGIN, np.uint8)
    inflate = imagecodecs.zlibng_decode if size > _LONG_REPEATS * len(compressed) else imagecodecs.deflate_decode
    if len(inflate(compressed, out=filtered[:size])) != size:
        raise ValueError("too few rows")
    lines = filtered[:size].reshape(header.height, -1)
    if not lines[:, 0].any():  # as Pillow writes palette images, and `prepare` its masks
        return _samples(header, lines[:, 1:].copy())
    if not _is_worth_numba(size):
        # libpng is slow to inflate, so it gets the rows without compression.
        return _decode_by_libpng(header, bytes(imagecodecs.deflate_encode(filtered[:size], level=0)))
    from segdata.masks.unfiltering import unfilter

    rows, is_sound = unfilter(filtered, header.height, header.row_bytes, header.pixel_bytes)
    if not is_sound:
        raise ValueError("an unknown filter")
    return _samples(header, rows)


def _samples(header: _Header, rows: np.ndarray) -> np.ndarray:
    """From the bytes of each row."""
    if header.bits < 8:
        return np.ascontiguousarray(_samples_in_byte(header.bits).take(rows).view(np.uint8)[:, : header.width])
    samples = rows.view(">u2").astype(np.uint16) if header.bits == 16 else rows
    channels = _CHANNELS[header.colour_type]
    return samples if channels == 1 else samples.reshape(header.height, header.width, channels)


def _is_worth_numba(size: int) -> bool:
    global _bytes_decoded
    _bytes_decoded += size
    return _bytes_decoded > _BYTES_BEFORE_NUMBA or "numba" in sys.modules


def _decode_by_libpng(header: _Header, compressed: bytes) -> np.ndarray:
    """A palette image is relabelled as grey, or libpng would give its colours. Its scaling to 8 bits is undone."""
    if header.colour_type == _PALETTE:
        header = header._replace(colour_type=_GREY)
    file = _file(header, compressed, [])
    with out_of_turn():
        samples = imagecodecs.png_decode(file)
    return samples >> (8 - header.bits) if header.bits < 8 else samples


@cache
def _samples_in_byte(bits: int) -> np.ndarray:
    """For each byte, the samples that are packed in it, as the bytes of one integer."""
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    samples = np.arange(256, dtype=np.uint8)[:, None] >> shifts & (2**bits - 1)
    return samples.view(f"u{len(shifts)}").ravel()
