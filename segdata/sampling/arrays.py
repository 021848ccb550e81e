"""A stored row as arrays."""

from typing import Any

import numpy as np

from segdata.errors import about
from segdata.masks.photos import decode_photo
from segdata.masks.reading import decode_mask
from segdata.store.reading import cell_bytes


def image_array(row: dict[str, Any]) -> np.ndarray | None:
    """HxWx3, or HxWx4 for a row with a near-infrared band."""
    if row["image"] is None:
        return None
    with about(f"The image of {row['id']}"):
        if row.get("nir") is None:
            return decode_photo(cell_bytes(row["image"]))
        bands = decode_photo(cell_bytes(row["image"]), "RGBX")
        bands[..., 3] = decode_photo(cell_bytes(row["nir"]), "L")
        return bands


def mask_array(row: dict[str, Any]) -> np.ndarray | None:
    """uint8, or int32 where the ids need more bits, as torch has little use for uint16."""
    if row["mask"] is None:
        return None
    mask = decode_mask(row["mask"]["bytes"]).values
    return mask.astype(np.int32) if mask.dtype == np.uint16 else mask
