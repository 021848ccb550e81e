"""The one reader of layouts: which file is a photo, a mask or a sidecar, and what its id and its split are.

`read_layout` reads a dataset's folder. `masks_by_id` and `find_by_id` read folders of references and of
predictions. Each counts the files that it passes over, and says how it read the rest.
"""

from segdata.files.layouts.folders import Layout, read_layout
from segdata.files.layouts.formats import VECTOR_SUFFIXES, is_mask_file, is_picture, pillow_formats
from segdata.files.layouts.lists import listed_ids
from segdata.files.layouts.looks import look_like_masks
from segdata.files.layouts.matching import FilesById, find_by_id, masks_by_id
from segdata.files.layouts.names import SPLIT_ORDER, SPLITS, split_word
from segdata.files.layouts.pairs import Pair, Pairing, pair_files
from segdata.files.layouts.passed_over import PassedOver
from segdata.files.layouts.roles import Placed

__all__ = [
    "SPLITS",
    "SPLIT_ORDER",
    "VECTOR_SUFFIXES",
    "FilesById",
    "Layout",
    "Pair",
    "Pairing",
    "PassedOver",
    "Placed",
    "find_by_id",
    "is_mask_file",
    "is_picture",
    "listed_ids",
    "look_like_masks",
    "masks_by_id",
    "pair_files",
    "pillow_formats",
    "read_layout",
    "split_word",
]
