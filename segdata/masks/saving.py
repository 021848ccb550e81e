"""Saving a prediction as a file that `score` reads back the same."""

from pathlib import Path
from typing import Any

from segdata.errors import about
from segdata.files.output import write_whole
from segdata.masks.classes import MAX_ID, ClassRule, encode_luss
from segdata.masks.reading import read_mask
from segdata.options import PathLike


def save_prediction(ids: Any, path: PathLike) -> Path:
    """Save class ids as ImageNet-S does: an RGB PNG in which id = R + 256*G. Folders are made."""
    with about(f"The prediction for {path}"):
        return write_whole(path, encode_luss(ClassRule(MAX_ID).read(read_mask(ids)).dense()))
