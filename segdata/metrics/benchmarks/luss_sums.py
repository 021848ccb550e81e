"""The ImageNet-S scores as sums over a table from which ignored pixels have been dropped."""

from collections.abc import Iterator

import numpy as np

from segdata.metrics.base import plain_number, ratio
from segdata.metrics.classes.table import Table

# The upper limits of the size bins, in percent of an image's kept pixels.
SIZES = {"small": 5, "medium_small": 25, "medium_large": 50, "large": 100}
# Per class: shared, reference and predicted pixels, in the whole image and then in the bands.
BLOCKS = 6


def class_terms(table: Table, labels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of the BLOCKS, the lines of the table that count, and their class."""
    same, known = table.reference == table.prediction, table.prediction < labels
    everywhere = np.ones(len(same), bool)
    for in_reference, in_prediction in (
        (everywhere, everywhere),
        (table.reference_band, table.prediction_band),
    ):
        yield same & in_reference & in_prediction, table.reference
        yield in_reference, table.reference
        yield known & in_prediction, table.prediction


def class_sums(table: Table, labels: int) -> np.ndarray:
    return np.array(
        [np.bincount(ids[chosen], table.pixels[chosen], labels) for chosen, ids in class_terms(table, labels)]
    )


def iou(shared: np.ndarray, reference: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(shared, reference + predicted - shared, 0)


def image_terms(table: Table, images: int, beta_squared: float, mask_threshold: float) -> np.ndarray:
    """For each image: whether its largest predicted class is right, its F-beta, whether its mask is right, and 1."""

    def pixels(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(table.image[chosen], table.pixels[chosen], images)

    predicted, present = table.prediction > 0, table.reference > 0
    f_beta = ratio(
        (1 + beta_squared) * pixels(predicted & present),
        beta_squared * pixels(present) + pixels(predicted),
        0,
    )
    right = ratio(pixels(table.reference == table.prediction), np.bincount(table.image, table.pixels, images), 1)
    keys, sizes, _ = _sizes(table.where(predicted), table.prediction[predicted])
    # A stable sort leaves the lowest id first among equals.
    ranked = keys[np.lexsort((-sizes, keys >> 32))]
    largest = ranked[np.diff(ranked >> 32, prepend=-1) != 0]
    found = np.zeros(images)
    found[largest[np.isin(largest, _keys(table, table.reference))] >> 32] = 1
    return np.column_stack([found, f_beta, right >= mask_threshold, np.ones(images)])


def image_miou(table: Table, images: int) -> np.ndarray:
    """The mean IoU of the classes that each image's reference holds. NaN if it is all ignored."""
    keys, reference, place = _sizes(table, table.reference)
    shared = np.bincount(place, table.pixels * (table.reference == table.prediction), len(keys))
    guessed = _keys(table, table.prediction)
    held = np.isin(guessed, keys)
    predicted = np.bincount(np.searchsorted(keys, guessed[held]), table.pixels[held], len(keys))
    return ratio(
        np.bincount(keys >> 32, iou(shared, reference, predicted), images),
        np.bincount(keys >> 32, minlength=images),
    )


def scores_by_size(table: Table, labels: int) -> dict[str, dict[str, float | None]]:
    _, sizes, place = _sizes(table, table.reference)
    kept = np.bincount(table.image, table.pixels)
    bins = np.sum([100 * sizes[place] > limit * kept[table.image] for limit in SIZES.values()], axis=0)
    found: dict[str, dict[str, float | None]] = {"miou_by_size": {}, "boundary_miou_by_size": {}}
    for number, size in enumerate(SIZES):
        in_bin = (bins == number) & (table.reference > 0)
        has_bin = np.bincount(table.image[in_bin], minlength=len(kept)) > 0
        sums = class_sums(table.where(in_bin | ((table.reference == 0) & has_bin[table.image])), labels)
        for key, (shared, reference, predicted) in zip(found, sums.reshape(2, 3, -1), strict=True):
            found[key][size] = plain_number(ratio(iou(shared, reference, predicted).sum(), (reference > 0).sum()))
    return found


def _keys(table: Table, ids: np.ndarray) -> np.ndarray:
    return table.image.astype(np.int64) << 32 | ids


def _sizes(table: Table, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (image, id) as one number, its pixels, and which of them each line of the table belongs to."""
    keys, place = np.unique(_keys(table, ids), return_inverse=True)
    return keys, np.bincount(place, table.pixels, len(keys)), place
