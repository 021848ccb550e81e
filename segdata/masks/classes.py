"""Masks of class ids. They are read straight into runs, so each rule costs one test a run, not a pixel."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from segdata.common.digests import content_digest
from segdata.errors import DataError
from segdata.masks.class_ids import IGNORED, UNKNOWN, IdReader, classes_by_id, unknown_id
from segdata.masks.labels import Labels
from segdata.masks.png import encode_png
from segdata.masks.reading import Mask

IGNORE = 1000
MAX_ID = 65_535
PALETTE_READINGS = ("index", "colour")
_EIGHT_BIT, _WIDE = "8-bit grey", "wide"


class Runs(NamedTuple):
    """Stretches of one label along the lines. Every line starts a run."""

    shape: tuple[int, int]
    starts: np.ndarray
    labels: np.ndarray
    # Whether the form could hold an id above 255, for `ClassRule.check_marks`.
    mark: str | None = None

    def lengths(self) -> np.ndarray:
        return np.concatenate((self.starts[1:], [self.shape[0] * self.shape[1]])) - self.starts

    def dense(self) -> np.ndarray:
        return np.repeat(self.labels.astype(np.uint16), self.lengths()).reshape(self.shape)

    def digest(self) -> int:
        return content_digest(self.starts << 16 | self.labels, *self.shape)

    def relabelled(self, labels: np.ndarray) -> "Runs":
        """With a new label for each run, and runs that now touch joined."""
        keep = self.starts % self.shape[1] == 0
        keep[1:] |= labels[1:] != labels[:-1]
        return Runs(self.shape, self.starts[keep], labels[keep], self.mark)


class ClassMask(NamedTuple):
    """The class index of each pixel, with `Labels.ignore_index` on the ignored ones."""

    # HxW: uint8 if the ignore index fits in 8 bits, and uint16 otherwise.
    values: np.ndarray
    # The form of the file, for `ClassRule.check_marks`.
    mark: str | None = None

    def class_pixels(self) -> dict[int, int]:
        """The number of pixels of each value that occurs."""
        runs = self._runs()
        pixels = np.bincount(runs & MAX_ID, np.diff(runs >> 16, append=self.values.size))
        return {int(index): int(pixels[index]) for index in np.flatnonzero(pixels)}

    def digest(self) -> int:
        """Of the content, whatever the type of the array. Signatures hold it, so it never changes."""
        return content_digest(self._runs(), *self.values.shape)

    def _runs(self) -> np.ndarray:
        from segdata.masks.scanning import find_runs

        return find_runs(self.values)


class ClassRule:
    """How to read a set of masks of classes: ids, palettes or colours.

    Args:
        labels: What the stored values mean. A number K stands for classes without names, stored as 0 to K.
        palette: "index" or "colour", for a palette image that leaves open which of the two holds the classes.
        ignore_index: One more stored id that marks ignored pixels.
        eight_bit: Confirms that 8-bit masks lost no id, though the labels go above 255.
        prefix: Starts the name of the option `palette` in messages.

    Example:
        >>> rule = ClassRule(Labels(["road", "sky"], values=[7, 23], ignored=[0]))
        >>> rule.indices(read_mask([[7, 23, 0]])).values.tolist()
        [[0, 1, 255]]
    """

    def __init__(
        self,
        labels: Labels | int,
        palette: str | None = None,
        ignore_index: int | None = None,
        eight_bit: bool = False,
        prefix: str = "",
    ) -> None:
        self.num_classes = len(labels) - 1 if isinstance(labels, Labels) else labels
        self.palette, self.ignore_index, self.eight_bit, self.prefix = palette, ignore_index, eight_bit, prefix
        labels = labels if isinstance(labels, Labels) else Labels.numbered(min(labels + 1, 65_000))
        self.labels = labels.ignoring(ignore_index)
        self._reader = IdReader(self.labels, palette, prefix)
        self._classes = classes_by_id(self.labels, ignore_index)

    def indices(self, mask: Mask) -> ClassMask:
        """Invalid pixels are ignored, and a value that the labels do not know is refused."""
        ids = self._reader.read(mask)
        indices = self._classes.take(ids.values)
        if indices.min() == UNKNOWN:
            raise DataError(unknown_id(int(ids.values[indices == UNKNOWN].max()), self.labels, ids.mark))
        indices[indices == IGNORED] = self.labels.ignore_index
        return ClassMask(indices.astype(np.uint8 if self.labels.ignore_index <= 255 else np.uint16), ids.mark)

    def read(self, pixels: Mask) -> Runs:
        """Ids from 0 to MAX_ID. `read_reference` also holds them to the classes."""
        samples, palette, lossy = pixels.values, pixels.palette, pixels.lossy
        if lossy:
            raise DataError("is a JPEG, which changes class ids. Save it with segdata.save_prediction.")
        starts, values = _find_runs(samples)
        recoloured = palette is not None and not self._by_index(values, palette)
        if palette is not None and recoloured:
            values = palette[values]
        if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
            raise DataError("holds fractions or NaN, and class ids are whole numbers. Take the argmax first.")
        narrow = values.dtype.itemsize == 1
        if values.ndim == 2:
            values, narrow = _ids_of_colours(values, narrow)
        labels = values.astype(np.int64)
        if self.ignore_index is not None:
            labels[labels == self.ignore_index] = IGNORE
        low, high = labels.min(), labels.max()
        if low < 0 or high > MAX_ID:
            raise DataError(f"holds the id {low if low < 0 else high}, and ids run from 0 to {self.num_classes}.")
        mark = None if high == 0 else _EIGHT_BIT if narrow else _WIDE
        runs = Runs((samples.shape[0], samples.shape[1]), starts, labels, mark)
        # Floats and bools have several spellings of one value, such as 0.0 and -0.0.
        may_touch = recoloured or self.ignore_index is not None or samples.dtype.kind in "bf"
        return runs.relabelled(labels) if may_touch else runs

    def read_reference(self, pixels: Mask) -> Runs:
        runs = self.read(pixels)
        wrong = runs.labels[(runs.labels > self.num_classes) & (runs.labels != IGNORE)]
        if wrong.size:
            raise DataError(
                f"holds the id {wrong.max()}, and ids run from 0 to {self.num_classes}, with {IGNORE} for "
                "ignored pixels. Check the number of classes, or give `ignore_index` if it marks those."
            )
        return runs

    def check_marks(self, marks: Iterable[tuple[str, str | None]], kind: str) -> None:
        """Refuse a set of masks, given as (name, mark), in which ids above 255 may have wrapped."""
        names = {mark: name for name, mark in marks if mark is not None}
        if self.num_classes > 255 and not self.eight_bit and list(names) == [_EIGHT_BIT]:
            raise DataError(
                f"The {kind} are all 8-bit grey, such as {names[_EIGHT_BIT]}, and cannot hold the ids above "
                f"255 of {self.num_classes} classes. Save them with segdata.save_prediction, or give "
                "`eight_bit` to confirm that no id was cut."
            )

    def _by_index(self, indices: np.ndarray, palette: np.ndarray) -> bool:
        if indices.max() >= len(palette) or not palette.any():
            return True
        if self.palette is not None:
            return self.palette == "index"
        # Writers pad a palette with black, which says nothing of its kind.
        stated = palette[: max(int(np.flatnonzero(palette.any(axis=1))[-1]), int(indices.max())) + 1]
        if (stated == np.arange(len(stated))[:, None]).all():
            return True
        used = palette[indices].astype(np.int64)
        ids = used[:, 0] + 256 * used[:, 1]
        valid = not used[:, 2].any() and bool(((ids <= self.num_classes) | (ids == IGNORE)).all())
        if np.array_equal(stated, _VOC[: len(stated)]):
            # Black and dark red alone are also how ids 0 and 128 look in an optimised file.
            if len(stated) > 2 or not valid or not ids.any():
                return True
        elif valid or (used == used[:, :1]).all():
            return False
        raise DataError(
            "has a palette that does not say whether its indices or its colours are the ids. "
            f'Give `{self.prefix}palette` as "index" or "colour".'
        )


def encode_luss(ids: np.ndarray) -> bytes:
    return encode_png(np.dstack([ids & 255, ids >> 8, np.zeros_like(ids)]).astype(np.uint8))


def _find_runs(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run starts, counted in pixels along the lines, and its value or colour."""
    from segdata.masks.class_runs_old import run_starts

    flat = np.ascontiguousarray(samples).reshape(-1, *samples.shape[2:])
    starts = run_starts(flat.reshape(-1).view(np.uint8), *samples.shape[:2]).astype(np.int64)
    return starts, flat.take(starts, axis=0)


def _ids_of_colours(colours: np.ndarray, narrow: bool) -> tuple[np.ndarray, bool]:
    red, green, blue = colours.T
    if not blue.any():
        if not narrow and (colours.min() < 0 or colours.max() > 255):
            raise DataError("has colours beyond 8 bits, which R + 256*G cannot read. Save it with one channel.")
        return red.astype(np.int64) + 256 * green.astype(np.int64), False
    if (red == green).all() and (green == blue).all():
        return red, narrow
    raise DataError(
        "has blue in it, and an id is R + 256*G. OpenCV writes in BGR order: "
        "swap the channels, or save with segdata.save_prediction."
    )


def _voc_palette() -> np.ndarray:
    """PASCAL VOC deals the bits of an index in turn to red, green and blue, from the top bit down."""
    index = np.arange(256)[:, None]
    return np.sum([(index >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3)], axis=0)


_VOC = _voc_palette()
