"""What a split's pixels are like, for normalising photos and weighting classes."""

from functools import partial
from typing import Any, TypedDict

import numpy as np

from segdata.common.workers import Workers
from segdata.opening import open_prepared
from segdata.sampling.arrays import image_array
from segdata.store.reading import Prepared

_LEVELS = np.arange(256) / 255


class Statistics(TypedDict):
    bands: list[str]
    mean: list[float]
    std: list[float]
    class_names: list[str]
    class_shares: list[float]


def statistics(
    dataset: str, config: str | None = None, split: str = "train", *, workers: int | None = None
) -> Statistics:
    """The mean and the standard deviation of each band, and each class's share of the pixels.

    Args:
        dataset: The dataset's name. It is prepared on first use.
        config: Which of its configs.
        split: The split to measure.
        workers: How many threads decode the photos, if they were not measured when they were prepared.

    Returns:
        `mean` and `std` are over every pixel of every photo, on the scale 0 to 1, in the order of `bands`.
        `class_shares` is a list by class id, of the pixels that are not ignored. The lists are empty for a split
        that has no photos, or no masks.

    Examples:
        >>> measured = segdata.statistics("mine")
        >>> normalised = (image / 255 - measured["mean"]) / measured["std"]
    """
    data = open_prepared(dataset, config)
    held, labels = data.split(split), data.record.labels
    mean, std = held.mean, held.std
    if held.photos and not mean:
        mean, std = _measure(data, split, Workers(workers))
    pixels = [held.class_pixels.get(str(index), 0) for index in range(len(labels))]
    labelled = sum(pixels)
    return {
        "bands": ["red", "green", "blue", *data.record.columns.bands][: len(mean)],
        "mean": list(mean),
        "std": list(std),
        "class_names": list(labels.names),
        "class_shares": [count / labelled for count in pixels] if labelled else [],
    }


def _measure(data: Prepared, split: str, workers: Workers) -> tuple[list[float], list[float]]:
    bands = data.record.columns.bands
    counts = np.zeros((3 + len(bands), len(_LEVELS)), np.int64)
    for histograms in workers.map(partial(_histograms, bands), data.rows(split), "Measuring", data.split(split).rows):
        for band, histogram in enumerate(histograms):
            counts[band] += histogram
    shares = np.array([histogram / histogram.sum() for histogram in counts if histogram.any()])
    mean = shares @ _LEVELS
    variance = (shares * (_LEVELS - mean[:, None]) ** 2).sum(axis=1)
    return mean.tolist(), np.sqrt(variance).tolist()


def _histograms(bands: tuple[str, ...], row: dict[str, Any]) -> list[np.ndarray]:
    """For each band of the row's photo, the number of pixels at each level."""
    photo = image_array(row, bands)
    if photo is None:
        return []
    return [np.bincount(photo[..., band].ravel(), minlength=len(_LEVELS)) for band in range(photo.shape[2])]
