"""The group `centerline`: scores that forgive a thin line that is found a pixel or two to the side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from segdata.metrics.arithmetic import ratio
from segdata.metrics.groups import Pair, ScoreGroup
from segdata.metrics.rows import Row
from segdata.options import option

# The search around a pixel grows with the square of the radius.
Radius = Annotated[float, msgspec.Meta(ge=0, le=50)]


@dataclass(frozen=True)
class CenterlineOptions:
    centerline_radius: Radius = option(4.0, "for cl_iou: how many pixels apart two centerlines may lie")
    tolerance_radius: Radius = option(2.0, "for the tolerant scores: how many pixels apart two masks may lie")


class Centerline(ScoreGroup):
    """Centerline IoU (Benz and Rodehorst 2024), clDice (Shit et al. 2021), and precision and recall with a tolerance.

    Ignored pixels are cleared from both masks first, so what is predicted on them changes nothing.

    Example:
        segdata.score("predictions", "my_data", scores="centerline", tolerance_radius=3)["tolerant_f1"]
    """

    NAME = "centerline"
    MASKS = "binary"
    OPTIONS = CenterlineOptions
    TITLES: ClassVar[dict[str, str]] = {
        "cl_iou": "Centerline IoU",
        "cl_dice": "clDice",
        "tolerant_precision": "Tolerant precision",
        "tolerant_recall": "Tolerant recall",
        "tolerant_f1": "Tolerant F1",
    }

    def definitions(self) -> dict[str, Any]:
        return {name: f"{radius:g}" for name, radius in super().definitions().items()}

    def count(self, pair: Pair) -> np.ndarray:
        """Six pairs of numbers: how many pixels of something are found in the other mask, and how many it has.

        They are of the reference and then the prediction: first their lines, then their skeletons, then their pixels.
        """
        from segdata.metrics.binary.thinning import GUO_HALL, ZHANG_SUEN, Pixels

        line_radius, tolerance = self.options.centerline_radius, self.options.tolerance_radius
        masks = [pair.reference.foreground, pair.prediction.foreground]
        if pair.reference.ignored is not None:
            masks = [mask & ~pair.reference.ignored for mask in masks]
        reference, prediction = (Pixels.of(mask, margin=int(max(line_radius, tolerance, 1))) for mask in masks)
        # The two papers thin in different ways, and the scores differ in the fourth digit if they are swapped.
        reference_line, predicted_line = reference.thinned(GUO_HALL), prediction.thinned(GUO_HALL)
        searches = [
            (reference_line, predicted_line, line_radius),
            (predicted_line, reference_line, line_radius),
            (reference.thinned(ZHANG_SUEN), prediction, 0),
            (prediction.thinned(ZHANG_SUEN), reference, 0),
            (reference, prediction, tolerance),
            (prediction, reference, tolerance),
        ]
        return np.ravel([(pixels.count_near(other, radius), len(pixels)) for pixels, other, radius in searches])

    def statistics(self, rows: Sequence[Row]) -> np.ndarray:
        counts = np.array(self.counts(rows), float).reshape(-1, 6, 2)
        found, pixels = counts[..., 0].T, counts[..., 1].T
        reference_line_found, predicted_line_found, _, _, reference_found, prediction_found = found
        reference_line, predicted_line, _, _, reference, prediction = pixels
        line_errors = (reference_line - reference_line_found) + (predicted_line - predicted_line_found)

        skeleton_recall, skeleton_precision = ratio(found[2:4], pixels[2:4], 0)
        both_empty = reference + prediction == 0
        cl_dice = np.where(both_empty, 1, _harmonic_mean(skeleton_recall, skeleton_precision))
        # An image whose every pixel is ignored has no score, and no say in the mean.
        scored = np.array([any(row.counts) for row in rows])
        return np.column_stack(
            [
                *(reference_line_found, line_errors),
                *(np.where(scored, cl_dice, 0), scored),
                *(reference_found, reference, prediction_found, prediction),
            ]
        )

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        line_found, line_errors, cl_dice, images, reference_found, reference, prediction_found, prediction = totals.T
        # With nothing to divide by, a score is 1 if no pixel is wrong, and else 0.
        both_empty = reference + prediction == 0
        precision = ratio(prediction_found, prediction, both_empty)
        recall = ratio(reference_found, reference, both_empty)
        return {
            "cl_iou": ratio(line_found, line_found + line_errors, 1),
            "cl_dice": ratio(cl_dice, images),
            "tolerant_precision": precision,
            "tolerant_recall": recall,
            "tolerant_f1": _harmonic_mean(precision, recall),
        }


def _harmonic_mean(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ratio(2 * one * other, one + other, 0)
