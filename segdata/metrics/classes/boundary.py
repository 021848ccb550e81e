"""The group `boundary`: IoU on the pixels near the boundaries of the classes (Cheng et al., 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from segdata.metrics.classes.class_sums import BANDS, ClassSumGroup, ClassSums
from segdata.metrics.rows import Row
from segdata.options import option


@dataclass(frozen=True)
class BoundaryOptions:
    band_ratio: Annotated[float, msgspec.Meta(gt=0, le=1)] = option(
        0.02, "the width of the boundary bands, as a share of the image's diagonal (default: 0.02)"
    )


class Boundary(ClassSumGroup):
    """Boundary mIoU. A pixel is in its mask's band if the square around it holds another id or leaves the image."""

    NAME = "boundary"
    METRICS = ("semantic_eval",)
    OPTIONS = BoundaryOptions
    TITLES: ClassVar[dict[str, str]] = {"boundary_miou": "Boundary mIoU"}
    CLASS_MEANS = ("boundary_miou",)
    COLUMNS = BANDS

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        sums = ClassSums.of(totals)
        return {"boundary_miou": self.class_mean(sums.iou(), sums, whole)}

    def details(self, rows: Sequence[Row]) -> dict[str, Any]:
        sums = ClassSums.of(self.totals(rows))
        return {"per_class_boundary_iou": self.per_class(sums.iou(), sums)}
