"""The scores that most papers on semantic segmentation report."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from segdata.common.tables import View
from segdata.metrics.arithmetic import plain_number, ratio
from segdata.metrics.classes.class_sums import ClassSumGroup, ClassSums, mean_over
from segdata.metrics.classes.views import class_names, class_views
from segdata.metrics.groups import Result
from segdata.metrics.rows import Row

_COLUMNS = {"IoU": "per_class_iou", "Accuracy": "per_class_accuracy", "Boundary IoU": "per_class_boundary_iou"}
_ABSENT_REMARKS = {
    "skip": "in neither the references nor the predictions, and left out of the means",
    "references": "in no reference, and left out of the means",
    "zero": "in neither the references nor the predictions, and scored 0",
}


class StandardScores(ClassSumGroup):
    """mIoU and its usual companions, from pixels pooled over all images."""

    TITLES: ClassVar[dict[str, str]] = {
        "miou": "mIoU",
        "pixel_accuracy": "Pixel accuracy",
        "mean_accuracy": "Mean accuracy",
        "frequency_weighted_iou": "Frequency-weighted IoU",
        "mean_dice": "Mean Dice",
    }
    CLASS_MEANS = ("miou", "mean_accuracy", "mean_dice")

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        sums = ClassSums.of(totals)
        iou, pixels = sums.iou(), sums.reference.sum(axis=1)
        return {
            "miou": self.class_mean(iou, sums, whole),
            "pixel_accuracy": ratio(sums.true_positives.sum(axis=1), pixels),
            "mean_accuracy": mean_over(sums.recall(), sums.reference > 0),
            "frequency_weighted_iou": ratio(np.nansum(sums.reference * iou, axis=1), pixels),
            "mean_dice": self.class_mean(sums.dice(), sums, whole),
        }

    def details(self, rows: Sequence[Row]) -> dict[str, Any]:
        sums = ClassSums.of(self.totals(rows))
        return {
            "per_class_iou": self.per_class(sums.iou(), sums),
            "per_class_accuracy": [plain_number(value) for value in sums.recall()],
            "absent": self.metric.absent,
            "absent_classes": len(self.metric.labels.scored) - int(sums.counted(self.metric.absent).sum()),
        }

    @classmethod
    def views(cls, section: Result, result: Result) -> list[View]:
        columns = {title: section[key] for title, key in _COLUMNS.items() if key in section}
        return class_views(class_names(result, len(section["per_class_iou"])), columns, result)

    @classmethod
    def remarks(cls, section: Result, result: Result) -> list[str]:
        absent, classes = section["absent_classes"], len(section["per_class_iou"])
        if not absent:
            return []
        return [f"Absent classes: {absent:,} of {classes:,}, {_ABSENT_REMARKS[section['absent']]}."]
