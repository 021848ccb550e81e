"""`cracknex_eval`: the scores of LCSD and ll_CrackSeg9k."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from segdata.metrics.base import ratio
from segdata.metrics.binary.metric import BinaryMetric, confusions
from segdata.metrics.rows import Row


class CrackMetric(BinaryMetric):
    NAME = "cracknex_eval"
    LABELS: ClassVar[dict[str, str]] = {
        "miou": "mIoU (per image)",
        "fb_iou": 'FB-IoU (the paper\'s "mIOU")',
        "crack_iou": "Crack IoU",
        "precision": "Precision",
        "recall": "Recall",
        "f1": "F1",
    }
    IMAGE_SCORE = "Crack IoU"

    def definitions(self) -> dict[str, Any]:
        return {"miou": "per-image", "empty": 1, "fb_iou": "pooled"}

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        hits, alarms, misses, rest, image_iou, images = totals.T
        wrong = alarms + misses
        # With nothing to divide by, a score is 1 if no pixel is wrong, and else 0.
        crack_iou = ratio(hits, hits + wrong, 1)
        return {
            "miou": ratio(image_iou, images),
            "fb_iou": (crack_iou + ratio(rest, rest + wrong, 1)) / 2,
            "crack_iou": crack_iou,
            "precision": ratio(hits, hits + alarms, wrong == 0),
            "recall": ratio(hits, hits + misses, wrong == 0),
            "f1": ratio(2 * hits, 2 * hits + wrong, 1),
        }

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        hits, alarms, misses, _ = confusions(rows).T
        return ratio(hits, hits + alarms + misses, 1)
