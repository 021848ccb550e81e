"""The options that say how to read masks that become polygons. Importing this is cheap."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from segdata.masks.class_ids import INVALID, PALETTE_READINGS
from segdata.masks.label_files import LABELS_HELP
from segdata.masks.options import BinaryMaskOptions
from segdata.options import option

ClassCount = Annotated[int, msgspec.Meta(ge=2, le=INVALID)]


@dataclass(frozen=True)
class ReadingOptions(BinaryMaskOptions):
    """With classes, `background` is the one that is not traced."""

    labels: Any = option(None, f"{LABELS_HELP}; each is traced", file=True)
    num_classes: ClassCount | None = option(None, "K, to trace each of the ids 0 to K-1")
    prediction_ids: str | None = option(
        None, "the masks hold an argmax's index, or the ids that the labels store", choices=("index", "stored")
    )
    palette: str | None = option(None, "whether a palette's indices or colours are classes", choices=PALETTE_READINGS)
