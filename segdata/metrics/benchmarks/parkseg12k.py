"""`parkseg12k_eval`: the scores of ParkSeg12k, before and after the paper's post-processing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from segdata.geo.postprocess import PostprocessOptions
from segdata.masks.binary import BinaryMask
from segdata.masks.reading import Mask
from segdata.metrics.base import Settled, plain_number, ratio
from segdata.metrics.binary.metric import BinaryMetric, BinaryOptions, binary_outcomes, confusions
from segdata.metrics.rows import Row
from segdata.metrics.units import Units, by_shots


@dataclass(frozen=True)
class ParkingOptions(PostprocessOptions, BinaryOptions):
    pass


class ParkingMetric(BinaryMetric):
    NAME = "parkseg12k_eval"
    OPTIONS = ParkingOptions
    LABELS: ClassVar[dict[str, str]] = {
        "miou": "mIoU",
        "pixel_accuracy": "Pixel accuracy (PW)",
        "parking_iou": "Parking IoU",
        "background_iou": "Background IoU",
        "miou_per_image": "mIoU (per image)",
    }
    GROUP = "city"
    IMAGE_SCORE = "mIoU"
    COLUMNS = ("crs", "transform", "bbox")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.postprocess = self.options.chosen()

    def definitions(self) -> dict[str, Any]:
        return {"miou": "pooled", "absent": "left-out"}

    def count(self, prediction: BinaryMask, reference: BinaryMask, tile: Mapping[str, Any]) -> Row:
        row = super().count(prediction, reference, tile)
        if self.postprocess.steps:
            # Imported here so that plain scoring starts without rasterio and shapely.
            from segdata.metrics.benchmarks.parkseg12k_stages import HeldPair

            row.extra = HeldPair.of(prediction, reference, tile)
        return row

    def settle(self, rows: list[Row]) -> Settled:
        settled = super().settle(rows)
        if not self.postprocess.steps:
            return settled
        from segdata.metrics.benchmarks.parkseg12k_stages import recount_by_stage

        stages = recount_by_stage(rows, self.options)
        about = self.postprocess.describe(any(row.extra.grid.crs is None for row in rows))
        scores = {stage: self._stage_scores(counted) for stage, counted in stages.items()}
        return Settled(stages[self.postprocess.steps[-1]], settled.system | about, {"stages": scores})

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        hits, alarms, misses, rest, image_miou, images = totals.T
        parking, background, mean = _ious(totals[:, :4])
        return {
            "miou": mean,
            "pixel_accuracy": ratio(hits + rest, hits + alarms + misses + rest),
            "parking_iou": parking,
            "background_iou": background,
            "miou_per_image": ratio(image_miou, images),
        }

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        return np.nan_to_num(_ious(confusions(rows))[2], nan=1)

    def outcomes(self, prediction: Mask, reference: Mask, row: Row, settled: Settled) -> np.ndarray:
        if row.extra is None:
            return super().outcomes(prediction, reference, row, settled)
        return binary_outcomes(row.extra.prediction(), self.read_reference(reference))

    def _stage_scores(self, rows: list[Row]) -> dict[str, Any]:
        if not rows[0].episode:
            return self.headline(rows)
        parts = {str(shots): Units(self, part) for shots, part in by_shots(rows).items()}
        means = {shots: units.weighted(np.ones((1, units.count)))[:, 0] for shots, units in parts.items()}
        return {
            "by_shots": {shots: dict(zip(self.LABELS, map(plain_number, means[shots]), strict=True)) for shots in means}
        }


def _ious(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Parking, background, and the mean of those that either mask holds."""
    hits, alarms, misses, rest = counts.T
    both = np.array([ratio(right, right + alarms + misses) for right in (hits, rest)])
    return both[0], both[1], ratio(np.nansum(both, axis=0), (~np.isnan(both)).sum(axis=0))
