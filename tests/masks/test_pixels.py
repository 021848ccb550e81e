import io
import itertools
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from segdata import DataError
from segdata.masks.photos import check_photo, decode_photo
from segdata.masks.png import assemble, decode_png, encode_png
from segdata.masks.reading import decode_mask, read_mask
from tests.making import image_bytes, npy_bytes

NOISE = np.random.default_rng(0).integers(0, 256, (37, 29, 3), np.uint8)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_png_samples_are_those_that_pillow_reads(mode):
    data = image_bytes(NOISE[..., 0].astype(np.uint16) * 251) if mode == "I;16" else image_bytes(NOISE, mode=mode)
    assert np.array_equal(decode_png(data)[0], Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_palette_indices_survive_at_every_depth(bits):
    indices = NOISE[..., 0] >> (8 - bits)
    samples, palette = decode_png(image_bytes(indices, palette=NOISE.reshape(-1, 3)[: 2**bits], bits=bits))
    assert np.array_equal(samples, indices) and np.array_equal(palette, NOISE.reshape(-1, 3)[: 2**bits])


def png_of_lines(width, height, colour, lines, interlace=0):
    header = width.to_bytes(4) + height.to_bytes(4) + bytes([8, colour, 0, 0, interlace])
    return assemble([(b"IHDR", header), (b"IDAT", zlib.compress(lines)), (b"IEND", b"")])


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
@pytest.mark.parametrize("width", [1, 3])
def test_any_order_of_line_filters_gives_what_pillow_reads(colour, channels, width):
    for filters in (order for height in (1, 2, 4) for order in itertools.product(range(5), repeat=height)):
        lines = np.column_stack([filters, NOISE.reshape(37, -1)[: len(filters), : width * channels]]).astype(np.uint8)
        data = png_of_lines(width, len(filters), colour, lines.tobytes())
        assert np.array_equal(decode_png(data)[0], Image.open(io.BytesIO(data))), filters


@pytest.mark.parametrize("lines", [bytes(8), bytes(11), bytes(13), bytes(16), bytes(8) + b"\5\0\0\0"])
def test_a_png_with_too_few_or_too_many_bytes_or_an_unknown_filter_is_refused(lines):
    with pytest.raises(DataError, match="damaged"):
        decode_png(png_of_lines(3, 3, 0, lines))


def test_an_interlaced_png_is_read():
    grey = NOISE[..., 0]
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    lines = b"".join(b"\0" + line.tobytes() for y, x, dy, dx in passes for line in grey[y::dy, x::dx])
    data = png_of_lines(29, 37, 0, lines, interlace=1)
    assert np.array_equal(decode_png(data)[0], grey)


@pytest.mark.parametrize("samples", [NOISE, NOISE[..., 0], NOISE[..., 0].astype(np.uint16) * 257, NOISE[:1, :1, 0]])
def test_pillow_reads_what_is_encoded(samples):
    assert np.array_equal(Image.open(io.BytesIO(encode_png(samples))), samples)


def test_a_one_bit_pillow_image_is_encoded_as_0_and_1():
    mask = np.asarray(Image.fromarray(NOISE[..., 0] > 99))
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(encode_png(mask)))), NOISE[..., 0] > 99)


@given(st.sampled_from(["PNG", "BMP", "TIFF", "JPEG", "NPY"]), st.floats(0, 0.9))
def test_a_file_that_is_cut_short_is_refused(kind, share):
    data = npy_bytes(NOISE) if kind == "NPY" else image_bytes(NOISE, kind)
    for reader in (decode_mask, check_photo):
        with pytest.raises(DataError):
            reader(data[: int(share * len(data))])


@given(st.integers(8, 300), st.integers(1, 255))
def test_a_png_with_a_flipped_byte_is_refused(at, change):
    data = bytearray(image_bytes(NOISE))
    data[at] ^= change
    with pytest.raises(DataError):
        decode_mask(bytes(data))


@pytest.mark.parametrize("kind", [bool, np.uint8, np.uint16, np.int32, np.int64, np.float32, np.float64])
def test_tiffs_of_every_type_keep_their_values(kind):
    file, values = io.BytesIO(), (NOISE[..., 0] % 2).astype(kind)
    tifffile.imwrite(file, values)
    assert np.array_equal(decode_mask(file.getvalue()).values, values)


def test_photos_decode_to_pillows_pixels():
    for data in (
        image_bytes(NOISE, "JPEG"),
        image_bytes(NOISE, "JPEG", "CMYK"),
        image_bytes(NOISE, mode="P"),
        imagecodecs.png_encode(NOISE),
    ):
        assert np.array_equal(decode_photo(data), Image.open(io.BytesIO(data)).convert("RGB"))
        assert np.array_equal(decode_photo(data, "RGBX")[..., :3], decode_photo(data))


def test_tensors_are_read_as_they_come():
    torch = pytest.importorskip("torch")
    for tensor in (
        torch.eye(5, requires_grad=True),
        torch.eye(5)[None].bfloat16(),
        torch.eye(5).bool()[..., None],
    ):
        assert np.array_equal(read_mask(tensor).values, np.eye(5))


@pytest.mark.parametrize(
    "mask", [np.zeros(4), np.zeros((2, 8, 8)), np.zeros((8, 8, 2)), np.zeros((0, 3)), "a.png", [[1], [1, 2]]]
)
def test_what_is_not_one_mask_is_refused(mask):
    with pytest.raises(DataError):
        read_mask(mask)
