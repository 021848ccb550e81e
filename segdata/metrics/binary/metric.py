"""What the metrics of one class against background share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from segdata.errors import DataError
from segdata.masks.binary import Background, BinaryMask, BinaryRule, parse_background
from segdata.masks.reading import Mask
from segdata.metrics.arithmetic import ratio
from segdata.metrics.base import Metric, Outcome
from segdata.metrics.binary.counts import count_binary
from segdata.metrics.groups import Pair, ScoreGroup
from segdata.metrics.rows import Finished, Row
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
    """Reads masks of one class against background. A row's counts are its confusion matrix: see `confusions`."""

    MASKS = "binary"
    OPTIONS: ClassVar[type] = BinaryOptions
    IMAGE_SCORE = "IoU"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        given = self.options
        self.prediction_rule = BinaryRule(given.threshold, given.background)
        self.reference_rule = BinaryRule(
            given.reference_threshold, given.reference_background, given.ignore_index, prefix="reference_"
        )

    def read_reference(self, mask: Mask) -> BinaryMask:
        return self.reference_rule.read(mask)

    def read_prediction(self, mask: Mask, reference: BinaryMask) -> BinaryMask:
        return self.prediction_rule.read(mask, reference.ignored)

    def count(self, pair: Pair) -> Row:
        return count_binary(pair.prediction, pair.reference)

    def finish(self, rows: list[Row]) -> Finished:
        self.prediction_rule.check_marks(((row.name, row.prediction_encoding) for row in rows), "predictions")
        self.reference_rule.check_marks(((row.name, row.reference_encoding) for row in rows), "references")
        if not any(any(row.counts) for row in rows):
            raise DataError("Every pixel of the references is ignored. Check `ignore_index`.")
        threshold = self.options.threshold
        return Finished(rows, {} if threshold is None else {"threshold": threshold})

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        """The foreground's IoU, which is 1 where neither mask has any."""
        true_positives, false_positives, false_negatives, _ = confusions(rows).T
        return ratio(true_positives, true_positives + false_positives + false_negatives, 1)

    def is_blank(self, row: Row) -> bool:
        true_positives, _, false_negatives, _ = row.counts
        return true_positives + false_negatives == 0

    def outcomes(self, pair: Pair, row: Row) -> np.ndarray:
        return binary_outcomes(pair.prediction.foreground, pair.reference)


class ConfusionScores(ScoreGroup):
    """Scores of a binary metric's own counts. The statistics are the four counts, the image's score and 1."""

    MASKS = "binary"

    def statistics(self, rows: Sequence[Row]) -> np.ndarray:
        counts = confusions(rows)
        # An image whose every pixel is ignored has no score, and no say in the mean.
        scored = counts.any(axis=1)
        return np.column_stack([counts, np.where(scored, self.metric.image_scores(rows), 0), scored])


def confusions(rows: Sequence[Row]) -> np.ndarray:
    """For each row: its true positives, false positives, false negatives and true negatives."""
    return np.array([row.counts for row in rows], float).reshape(-1, 4)


def binary_outcomes(predicted: np.ndarray, reference: BinaryMask) -> np.ndarray:
    ignored = np.zeros_like(predicted) if reference.ignored is None else reference.ignored
    cases = {
        Outcome.IGNORED: ignored,
        Outcome.TRUE_POSITIVE: predicted & reference.foreground,
        Outcome.FALSE_NEGATIVE: reference.foreground,
        Outcome.FALSE_POSITIVE: predicted,
    }
    return np.select(list(cases.values()), list(cases), Outcome.BACKGROUND)
