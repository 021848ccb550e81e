"""A crack finder that needs no weights: a floor for real models, and a way to try a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

_LEVELS = 100
_UNFITTED_LEVEL = 20


def darkness_filter(image: np.ndarray, supports: Sequence[Any] = ()) -> np.ndarray:
    """Mark what is darker than its surroundings, by the margin that gives the best IoU on the supports.

    Args:
        image: An HxWx3 photo.
        supports: Each has an `image` and a `mask`, as an episode's do. With none, the margin is a fifth.

    Returns:
        An HxW bool mask.

    Examples:
        >>> prediction = darkness_filter(episode.query.image, episode.supports)
    """
    if not supports:
        return _darkness(image) >= _UNFITTED_LEVEL
    iou_by_level = np.zeros(_LEVELS)
    for support in supports:
        levels, is_crack = _darkness(support.image), np.asarray(support.mask) > 0
        predicted, true_positives = _at_or_above(levels.ravel()), _at_or_above(levels[is_crack])
        union = predicted + np.count_nonzero(is_crack) - true_positives
        iou_by_level += true_positives / np.maximum(union, 1)
    return _darkness(image) >= iou_by_level.argmax()


def _at_or_above(levels: np.ndarray) -> np.ndarray:
    """For each level, how many of these pixels reach it."""
    return np.bincount(levels, minlength=_LEVELS)[::-1].cumsum()[::-1]


def _darkness(image: np.ndarray) -> np.ndarray:
    """In percent of the local brightness, which makes lit and dark photos alike."""
    red, green, blue = np.moveaxis(np.asarray(image, np.float32), 2, 0)[:3]
    grey = (red + green + blue) / 3
    near, around = uniform_filter(grey, 5), uniform_filter(grey, max(grey.shape) // 8)
    return (_LEVELS * (1 - (near + 0.5) / (around + 0.5))).clip(0, _LEVELS - 1).astype(np.uint8)
