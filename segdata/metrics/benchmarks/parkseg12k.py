"""`parkseg12k_eval`: the scores of ParkSeg12k, before and after the paper's post-processing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from segdata.common.tables import Table, View, percent
from segdata.geo.postprocess import PostprocessOptions
from segdata.metrics.arithmetic import ratio
from segdata.metrics.binary.metric import BinaryMetric, BinaryOptions, ConfusionScores, binary_outcomes, confusions
from segdata.metrics.groups import Pair, Result
from segdata.metrics.rows import Finished, Row, by_shots
from segdata.metrics.summary import nest_sections


@dataclass(frozen=True)
class ParkingOptions(PostprocessOptions, BinaryOptions):
    pass


class ParkingScores(ConfusionScores):
    TITLES: ClassVar[dict[str, str]] = {
        "miou": "mIoU",
        "pixel_accuracy": "Pixel accuracy (PW)",
        "parking_iou": "Parking IoU",
        "background_iou": "Background IoU",
        "miou_per_image": "mIoU (per image)",
    }

    def definitions(self) -> dict[str, Any]:
        return {"miou": "pooled", "absent": "left-out"}

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        true_positives, _, _, true_negatives, image_miou, images = totals.T
        parking, background, mean = _ious(totals[:, :4])
        return {
            "miou": mean,
            "pixel_accuracy": ratio(true_positives + true_negatives, totals[:, :4].sum(axis=1)),
            "parking_iou": parking,
            "background_iou": background,
            "miou_per_image": ratio(image_miou, images),
        }

    @classmethod
    def views(cls, section: Result, result: Result) -> list[View]:
        if "stages" not in result:
            return []
        stages = result["stages"]
        if "by_shots" in result:
            shots = next(shots for shots, part in result["by_shots"].items() if part is section)
            stages = {stage: scores["by_shots"][shots] for stage, scores in stages.items()}
        rows = [[stage, *(percent(scores[key]) for key in cls.TITLES)] for stage, scores in stages.items()]
        return [Table(["Stage", *cls.TITLES.values()], rows, title="By stage of post-processing")]


class ParkingMetric(BinaryMetric):
    NAME = "parkseg12k_eval"
    SCORES = (ParkingScores,)
    OPTIONS = ParkingOptions
    IMAGE_SCORE = "mIoU"
    GROUP = "city"
    UNITS = ("city", "area")
    COLUMNS = ("crs", "transform", "bbox")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.postprocess = self.options.chosen()

    def count(self, pair: Pair) -> Row:
        row = super().count(pair)
        if self.postprocess.steps:
            # Imported here so that plain scoring starts without rasterio and shapely.
            from segdata.metrics.benchmarks.parkseg12k_stages import HeldPair

            row.held["pair"] = HeldPair.of(pair)
        return row

    def finish(self, rows: list[Row]) -> Finished:
        run = super().finish(rows)
        if not self.postprocess.steps:
            return run
        from segdata.metrics.benchmarks.parkseg12k_stages import recount_by_stage

        stages = recount_by_stage(rows, self.options)
        about = self.postprocess.describe(any(row.held["pair"].grid.crs is None for row in rows))
        scores = {stage: self._stage_scores(counted) for stage, counted in stages.items()}
        return Finished(stages[self.postprocess.steps[-1]], run.system | about, {"stages": scores})

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        return np.nan_to_num(_ious(confusions(rows))[2], nan=1)

    def outcomes(self, pair: Pair, row: Row) -> np.ndarray:
        if "pair" not in row.held:
            return super().outcomes(pair, row)
        return binary_outcomes(row.held["pair"].prediction(), pair.reference)

    def _stage_scores(self, rows: list[Row]) -> dict[str, Any]:
        return nest_sections({shots: self.groups[0].measure(part) for shots, part in by_shots(rows).items()})


def _ious(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Parking, background, and the mean of those that either mask holds."""
    true_positives, false_positives, false_negatives, true_negatives = counts.T
    wrong = false_positives + false_negatives
    both = np.array([ratio(right, right + wrong) for right in (true_positives, true_negatives)])
    return both[0], both[1], ratio(np.nansum(both, axis=0), (~np.isnan(both)).sum(axis=0))
