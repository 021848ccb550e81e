import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segdata.masks.blocks import BLOCK
from segdata.masks.inflating import inflate

STRATEGIES = [zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]
FLUSHES = [zlib.Z_NO_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_PARTIAL_FLUSH]
GUARD = 77


def inflated(stream, size):
    """The bytes, or None if the stream is refused. Nothing may be written outside the output and its margin."""
    memory = np.full(size + 3 * BLOCK, GUARD, np.uint8)
    data = np.frombuffer(stream + bytes(BLOCK), np.uint8)
    is_sound = inflate(data, len(stream), memory[BLOCK:-BLOCK], size)
    assert (memory[:BLOCK] == GUARD).all() and (memory[-BLOCK:] == GUARD).all()
    return memory[BLOCK : BLOCK + size].tobytes() if is_sound else None


def content(random, pieces):
    """Runs, short patterns, copies from far back, noise, and bytes so rare that their codes are long."""
    made = bytes(random.integers(0, 256, 3, np.uint8))
    for kind in random.integers(0, 4, pieces):
        length = int(random.choice([3, 20, 258, 3000]) * random.uniform(0.3, 2)) + 1
        if kind == 0:
            made += (made[-int(random.integers(1, 70)) :] * length)[:length]
        elif kind == 1:
            made += made[-int(random.integers(1, 33_000)) :][:length]
        elif kind == 2:
            made += random.bytes(length)
        else:
            made += bytes(random.geometric(0.5, 4 * length).astype(np.uint8))
    return made


@settings(max_examples=150, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 9), st.sampled_from(STRATEGIES), st.sampled_from(FLUSHES))
def test_whatever_zlib_writes_comes_back(seed, level, strategy, flush):
    random = np.random.default_rng(seed)
    data = content(random, random.integers(0, 80))
    writer = zlib.compressobj(level, wbits=random.integers(9, 16), memLevel=random.integers(1, 10), strategy=strategy)
    cut = random.integers(0, len(data))
    stream = writer.compress(data[:cut]) + writer.flush(flush) + writer.compress(data[cut:]) + writer.flush()
    assert inflated(stream, len(data)) == data
    assert inflated(stream, len(data) - 1) is None and inflated(stream, len(data) + 1) is None


@pytest.mark.parametrize("level", [1, 6, 9])
@pytest.mark.parametrize("compress", [imagecodecs.deflate_encode, imagecodecs.zlibng_encode])
def test_what_other_libraries_write_comes_back(compress, level):
    for data in (content(np.random.default_rng(level), 300), bytes(100_000), b"\xff" * 70_000, b"a"):
        assert inflated(bytes(compress(data, level=level)), len(data)) == data


@pytest.mark.parametrize(("level", "strategy"), [(0, 0), (6, zlib.Z_FIXED), (6, 0)])
def test_a_damaged_stream_is_refused_unless_its_bytes_are_still_right(level, strategy):
    random = np.random.default_rng(0)
    data = content(random, 12)
    writer = zlib.compressobj(level, strategy=strategy)
    stream = writer.compress(data) + writer.flush()
    for end in [*range(100), *range(len(stream) - 10, len(stream))]:
        assert inflated(stream[:end], len(data)) is None
    for bit in [*range(800), *random.integers(0, 8 * len(stream), 1000)]:
        damaged = bytearray(stream)
        damaged[bit // 8] ^= 1 << bit % 8
        # The checksum can miss a change, and then zlib gives the same wrong bytes.
        found = inflated(bytes(damaged), len(data))
        assert found in (None, data) or found == zlib.decompress(damaged)


def test_noise_after_a_sound_header_is_refused():
    random = np.random.default_rng(0)
    for _ in range(3000):
        assert inflated(b"\x78\x9c" + random.bytes(random.integers(0, 300)), int(random.integers(1, 5000))) is None
