"""Which values a folder's masks hold, for when no option says what they mean."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from segdata.common.workers import Workers
from segdata.errors import DataError
from segdata.files.layouts import VECTOR_SUFFIXES, Pair
from segdata.geo.rasters import grid_of
from segdata.maps.layers import open_labels
from segdata.maps.mask_files import open_mask
from segdata.maps.polygon_classes import Burning
from segdata.masks.mask import Mask

Value = float | tuple[int, ...]
_WINDOW = 4096
# A mask with more values than this is a picture of something, and the rest are not listed.
_MOST_VALUES = 2000


@dataclass
class Survey:
    """Pixels by value, without the invalid ones. A grey colour counts as its level."""

    # As stored, which for a palette image is by index.
    stored: Counter[Value] = field(default_factory=Counter)
    # As they look.
    shown: Counter[Value] = field(default_factory=Counter)
    masks: int = 0
    lossy: int = 0
    with_palette: int = 0
    # The masks that hold both 1 and 255, and those that hold 255 beside nothing but 0.
    with_1_and_255: int = 0
    with_0_and_255: int = 0
    # The stored values of each split.
    by_split: dict[str | None, set[Value]] = field(default_factory=dict)

    def add(self, other: "Survey") -> None:
        if len(self.shown) < _MOST_VALUES:
            self.stored.update(other.stored)
            self.shown.update(other.shown)
        self.masks += other.masks
        self.lossy += other.lossy
        self.with_palette += other.with_palette
        self.with_1_and_255 += other.with_1_and_255
        self.with_0_and_255 += other.with_0_and_255


def survey_masks(pairs: Sequence[Pair], burning: Burning, workers: Workers) -> Survey:
    """Masks that cannot be read are left to the conversion, which reports every fault."""
    whole = Survey()
    parts = workers.map(partial(_survey_pair, burning), pairs, "Reading the masks' values", chunk=8)
    for pair, part in zip(pairs, parts, strict=True):
        whole.add(part)
        if len(whole.shown) < _MOST_VALUES:
            whole.by_split.setdefault(pair.split, set()).update(part.stored)
    return whole


def masks_of(pair: Pair, burning: Burning) -> Iterator[Mask]:
    """A pair's labels, in windows if they are large."""
    if pair.mask.suffix in VECTOR_SUFFIXES:
        grid = grid_of(pair.photo)
        with open_labels(pair.mask, grid, burning.attribute, burning.values, burning.background) as layer:
            yield from map(layer.read, grid.windows(_WINDOW, _WINDOW))
    else:
        with open_mask(pair.mask) as file:
            yield from map(file.read, file.grid.windows(_WINDOW, _WINDOW))


def _survey_pair(burning: Burning, pair: Pair) -> Survey:
    survey = Survey()
    with suppress(DataError):
        for mask in masks_of(pair, burning):
            stored = _pixels_by_value(mask.with_background(0))
            shown = _through_palette(stored, mask.palette)
            has_palette = shown is not stored
            if mask.values.dtype == bool:
                # One bit a pixel shows white, and says nothing of the value that other masks write for it.
                shown = Counter({255 if value else 0: count for value, count in stored.items()})
                stored = Counter({0: stored[0]} if stored[0] else {})
            survey.add(Survey(stored, shown, 1, mask.lossy, has_palette))
    survey.with_1_and_255 = int(survey.stored.keys() >= {1, 255})
    survey.with_0_and_255 = int(survey.stored.keys() == {0, 255})
    return survey


def _pixels_by_value(mask: Mask) -> Counter[Value]:
    is_colour = mask.values.ndim == 3
    pixels = mask.values.reshape(-1, 3 if is_colour else 1)
    if mask.invalid is not None:
        pixels = pixels[~mask.invalid.ravel()]
    if not len(pixels):
        return Counter()
    # Masks are mostly long runs of one value, so only the first pixel of each run is sorted.
    changes = np.logical_or.reduce([band[1:] != band[:-1] for band in pixels.T])
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    firsts = pixels[starts]
    keys = firsts @ np.array([2.0**32, 2.0**16, 1]) if is_colour else firsts[:, 0]
    _, examples, which = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=len(pixels)))
    commonest = np.argsort(-counts)[:_MOST_VALUES]
    return Counter({_plain(firsts[examples[place]].tolist()): int(counts[place]) for place in commonest})


def _through_palette(stored: Counter[Value], palette: np.ndarray | None) -> Counter[Value]:
    """The same object, unless a palette gives every value a colour."""
    if palette is None or not palette.any() or not all(index in range(len(palette)) for index in stored):
        return stored
    shown: Counter[Value] = Counter()
    for index, count in stored.items():
        shown[_plain(palette[cast(int, index)].tolist())] += count
    return shown


def _plain(bands: list[float]) -> Value:
    if len(set(bands)) > 1:
        return tuple(int(band) for band in bands)
    return int(bands[0]) if bands[0] % 1 == 0 else bands[0]
