"""What the metrics of one class against background share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from segdata.errors import DataError
from segdata.masks.binary import Background, BinaryMask, BinaryRule, parse_background
from segdata.masks.reading import Mask
from segdata.metrics.base import Metric, Outcome, Settled
from segdata.metrics.binary.counts import count_binary
from segdata.metrics.rows import Row
from segdata.options import option

IGNORE_HELP = "the value that marks unlabelled pixels in the references"


@dataclass(frozen=True)
class BinaryOptions:
    threshold: float | None = option(None, "cut soft predictions at this fraction of full scale")
    background: Background | None = option(
        None, "the predictions' background: a value or R,G,B", parse=parse_background
    )
    ignore_index: int | None = option(None, IGNORE_HELP)
    reference_threshold: float | None = option(None, "as --threshold, for the references")
    reference_background: Background | None = option(
        None, "as --background, for the references", parse=parse_background
    )


class BinaryMetric(Metric):
    """Statistics are the four counts, the image's own score, and 1."""

    OPTIONS: ClassVar[type] = BinaryOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        given = self.options
        self.prediction_rule = BinaryRule(given.threshold, given.background)
        self.reference_rule = BinaryRule(
            given.reference_threshold, given.reference_background, given.ignore_index, prefix="reference_"
        )

    def read_reference(self, pixels: Mask) -> BinaryMask:
        return self.reference_rule.read(pixels)

    def read_prediction(self, pixels: Mask, reference: BinaryMask) -> BinaryMask:
        return self.prediction_rule.read(pixels, reference.ignored)

    def count(self, prediction: BinaryMask, reference: BinaryMask, tile: Mapping[str, Any]) -> Row:
        return count_binary(prediction, reference)

    def settle(self, rows: list[Row]) -> Settled:
        self.prediction_rule.check_marks(((row.name, row.prediction_mark) for row in rows), "predictions")
        self.reference_rule.check_marks(((row.name, row.reference_mark) for row in rows), "references")
        if not any(any(row.counts) for row in rows):
            raise DataError("Every pixel of the references is ignored. Check `ignore_index`.")
        threshold = self.options.threshold
        return Settled(rows, {} if threshold is None else {"threshold": threshold})

    def statistics(self, rows: Sequence[Row]) -> np.ndarray:
        counts = confusions(rows)
        # An image whose every pixel is ignored has no score, and no say in the mean.
        scored = counts.any(axis=1)
        return np.column_stack([counts, np.where(scored, self.image_scores(rows), 0), scored])

    def is_blank(self, row: Row) -> bool:
        hits, _, misses, _ = row.counts
        return not hits + misses

    def outcomes(self, prediction: Mask, reference: Mask, row: Row, settled: Settled) -> np.ndarray:
        truth = self.read_reference(reference)
        return binary_outcomes(self.read_prediction(prediction, truth).foreground, truth)


def confusions(rows: Sequence[Row]) -> np.ndarray:
    return np.array([row.counts for row in rows], float).reshape(-1, 4)


def binary_outcomes(predicted: np.ndarray, reference: BinaryMask) -> np.ndarray:
    ignored = np.zeros_like(predicted) if reference.ignored is None else reference.ignored
    cases = [ignored, predicted & reference.foreground, reference.foreground, predicted]
    return np.select(cases, [Outcome.IGNORED, Outcome.HIT, Outcome.MISS, Outcome.FALSE_ALARM])
