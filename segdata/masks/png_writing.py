"""Writing masks as PNG files."""

import imagecodecs
import numpy as np

from segdata.masks.decoded import BOOL_VALUES, NODATA_TAG, VALUES_TAG
from segdata.masks.png_chunks import GREY, RGB, Chunk, Header, png_file

_NO_FILTER, _UP_FILTER = 0, 2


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
    header = Header(width, height, 16 if is_wide else 8, RGB if samples.ndim == 3 else GREY)
    compress = imagecodecs.zlibng_encode if quick else imagecodecs.deflate_encode
    return png_file(header, bytes(compress(filtered.ravel(), level=1)), tags)


def _text(key: str, text: str) -> Chunk:
    return b"tEXt", f"{key}\0{text}".encode()
