"""Which of CrackSeg9k's ten source sets an image is from, and which photo it was cut from."""

import re
from typing import NamedTuple

UNKNOWN = "other"
CRACK_FREE = "noncrack"
# The part of a stem that names the photo. These are inferred from the names, not stated by the authors.
_PHOTOS = {
    "CRACK500": r"CRACK500(_[^_]+){1,2}",
    "Rissbilder": r"Rissbilder(_[^_]+){1,3}",
    CRACK_FREE: r"noncrack(_[^_]+){1,4}",
    "DeepCrack": r"DeepCrack[^-]*",
    "Volker": r"Volker_[^_]+",
    "GAPS384": r"GAPS384(_[^_]+){1,2}",
    "masonry": r"[abcdh]_\d+(?=_\d+)",
    "cracktree200": r"cracktree200.*",
    "CFD": r"CFD.*",
    "Ceramic": r"Ceramic.*",
}


class CropSource(NamedTuple):
    source: str
    photo: str


def origin_of(stem: str) -> CropSource:
    for source, pattern in _PHOTOS.items():
        if found := re.match(pattern, stem, re.IGNORECASE):
            return CropSource(source, found[0])
    return CropSource(UNKNOWN, stem)
