"""A PNG file as its chunks, and the header that the first of them holds."""

import struct
import zlib
from typing import NamedTuple

import imagecodecs

from segdata.common.limits import check_pixels
from segdata.errors import DataError

SIGNATURE = b"\x89PNG\r\n\x1a\n"

Chunk = tuple[bytes, bytes]
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGBA: (8, 16)}
_HEADER, _CHUNK_START = struct.Struct(">IIBBBBB"), struct.Struct(">I4s")


class Header(NamedTuple):
    width: int
    height: int
    bits: int
    colour_type: int
    compression: int = 0
    filtering: int = 0
    interlaced: int = 0

    @property
    def row_bytes(self) -> int:
        return (self.width * CHANNELS[self.colour_type] * self.bits + 7) // 8

    @property
    def pixel_bytes(self) -> int:
        """How far to the left a filter looks."""
        return (CHANNELS[self.colour_type] * self.bits + 7) // 8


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


def read_header(body: bytes) -> Header:
    header = Header(*_HEADER.unpack(body)) if len(body) == _HEADER.size else None
    if header is None or header.bits not in _DEPTHS.get(header.colour_type, ()):
        raise DataError("has a damaged PNG header. Save or fetch it again.")
    check_pixels(header.width, header.height)
    return header


def assemble(parts: list[Chunk]) -> bytes:
    """A file of these chunks."""
    pieces = [SIGNATURE]
    for kind, body in parts:
        pieces += [len(body).to_bytes(4), kind, body, imagecodecs.deflate_crc32(body, zlib.crc32(kind)).to_bytes(4)]
    return b"".join(pieces)


def png_file(header: Header, compressed: bytes, tags: list[Chunk]) -> bytes:
    return assemble([(b"IHDR", _HEADER.pack(*header)), *tags, (b"IDAT", compressed), (b"IEND", b"")])
