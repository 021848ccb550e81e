"""What `prepare folder` can be told."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from segdata.errors import UsageError
from segdata.masks.class_ids import PALETTE_READINGS
from segdata.masks.label_files import LABELS_HELP
from segdata.masks.labels import MAX_CLASSES
from segdata.masks.options import BinaryMaskOptions, PhotoOptions
from segdata.options import option
from segdata.preparing.pairing import PairingOptions
from segdata.preparing.splitting import SplitOptions
from segdata.preparing.tiles.options import TileOptions


@dataclass(frozen=True)
class ClassOptions:
    labels: Any = option(None, LABELS_HELP, parse=str, file=True)
    num_classes: Annotated[int, msgspec.Meta(ge=1, le=MAX_CLASSES)] | None = option(
        None, "the number of classes, if the masks hold the ids from 0 and the classes have no names"
    )
    palette: str | None = option(
        None, "whether a palette's indices or its colours are the classes", choices=PALETTE_READINGS
    )
    eight_bit: bool | None = option(None, "confirm that 8-bit masks lost no id, though there are over 255 classes")


# The fields of the last base come first in --help.
@dataclass(frozen=True)
class Options(TileOptions, SplitOptions, PairingOptions, PhotoOptions, BinaryMaskOptions, ClassOptions):
    def __post_init__(self) -> None:
        if self.labels is not None and self.num_classes is not None:
            raise UsageError("Give --labels or --num-classes, not both. The labels say how many classes there are.")
