"""The best class at each pixel of resized logits."""

import numpy as np

from segdata.masks.resizing import bilinear


def resized_argmax(logits: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    best, ids = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.uint16)
    for index, channel in enumerate(logits):
        resized = bilinear(channel, shape)
        ids[resized > best] = index
        np.maximum(best, resized, out=best)
    return ids
