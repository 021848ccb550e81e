"""From a mask's stored values to one id for each pixel, and from ids to classes.

A file holds ids as grey levels, as palette indices, or as colours with id = R + 256*G. Where the labels are colours,
the id of a colour is its class's index.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from segdata.errors import DataError, UsageError
from segdata.masks.labels import Colour, Labels, show_value
from segdata.masks.reading import Mask

PALETTE_READINGS = ("index", "colour")
# Ids are held in 16 bits. Negative ones, such as torch's -100, wrap round to the top, as in any cast to uint16.
MIN_ID, MAX_ID = -128, 65_535
# The id of a pixel that its file calls invalid, or whose colour is ignored. It lies just below the negative ids.
INVALID = MAX_ID + MIN_ID
# What `classes_by_id` gives for an id that is no class's.
IGNORED, UNKNOWN = -1, -2

# Marks: the forms of file that matter once a whole set of masks is known.
EIGHT_BIT, WIDE, RGB, COLOUR_CODED = "8-bit grey", "wide", "RGB", "colour-coded"
# Every colour is a class's, and is also the R + 256*G of another class. Black alone can be both.
COLOUR_OR_ID = "colour-coded or RGB"


class Ids(NamedTuple):
    # HxW and contiguous: uint8 or uint16.
    values: np.ndarray
    mark: str | None = None


@dataclass(frozen=True)
class IdReader:
    """Reads ids without holding them to the classes, so that the options that give them meaning can come last."""

    labels: Labels | None = None
    palette: str | None = None
    # Starts the name of the option `palette` in messages.
    prefix: str = ""

    def read(self, mask: Mask) -> Ids:
        if mask.lossy:
            raise DataError("has lossy coding, such as JPEG, which changes class ids. Save the ids again as PNG.")
        values, invalid = mask.values, mask.invalid
        if invalid is not None:
            if invalid.all():
                return Ids(np.full(invalid.shape, INVALID, np.uint16))
            # Whatever lies under the invalid pixels must not be judged, so they borrow a valid pixel's value.
            values = values.copy()
            values[invalid] = values[np.unravel_index(invalid.argmin(), invalid.shape)]
        if values.ndim == 3:
            ids = self._of_colours(_as_bytes(values))
        elif mask.palette is not None:
            ids = self._of_palette(whole_ids(values), mask.palette)
        else:
            ids = self._of_grey(whole_ids(values), values.dtype.itemsize == 1)
        if invalid is None:
            return ids
        return Ids(np.where(invalid, np.uint16(INVALID), ids.values), ids.mark)

    def _of_grey(self, ids: np.ndarray, eight_bit: bool) -> Ids:
        if self._colours and ids.max() >= len(self._colours):
            # Too high for indices. An optimiser saves a colour-coded mask as grey if all its colours are grey.
            levels = np.flatnonzero(np.bincount(ids.ravel()))
            if all((level, level, level) in self._colours for level in levels.tolist()):
                return self._of_colours(np.dstack([ids, ids, ids]).astype(np.uint8))
        return Ids(ids, EIGHT_BIT if eight_bit else WIDE)

    def _of_palette(self, indices: np.ndarray, palette: np.ndarray) -> Ids:
        if self._is_read_by_index(indices, palette):
            return Ids(indices, EIGHT_BIT if indices.dtype == np.uint8 else WIDE)
        return self._of_colours(palette.take(indices, axis=0))

    def _of_colours(self, colours: np.ndarray) -> Ids:
        from segdata.masks.scanning import pack_colours

        packed, blue, is_grey = pack_colours(colours)
        if self._colours:
            return self._of_coded_colours(colours, packed, blue, is_grey)
        if not blue:
            return Ids(packed, RGB)
        if is_grey:
            return Ids(np.ascontiguousarray(colours[..., 0]), EIGHT_BIT)
        used = _distinct(colours)
        if self._are_ids(used[:, ::-1]):
            raise DataError(
                "has blue and no red, and an id is R + 256*G. If OpenCV wrote it, in BGR order, swap the channels. "
                "If it is colour-coded, give `labels`, as a file with each class's name and colour."
            )
        raise DataError(
            f"is colour-coded, with colours such as {show_value(tuple(used[-1].tolist()))}. "
            "Give `labels`, as a file with each class's name and colour."
        )

    def _of_coded_colours(self, colours: np.ndarray, packed: np.ndarray, blue: bool, is_grey: bool) -> Ids:
        labels = cast(Labels, self.labels)
        codes, lengths = _colour_runs(colours)
        distinct, place = np.unique(codes, return_inverse=True)
        used = [cast(Colour, tuple(code.to_bytes(3))) for code in distinct.tolist()]
        unknown = [colour for colour in used if colour not in self._colours]
        holds_indices = not blue and packed.max() < len(labels)
        if unknown and holds_indices:
            return Ids(packed, RGB)
        if unknown and is_grey and colours.max() < len(labels):
            return Ids(np.ascontiguousarray(colours[..., 0]), EIGHT_BIT)
        if unknown and not labels.ignore_unlisted:
            advice = "Add it to `labels`, with its class's name or the name ignore."
            if all(colour[::-1] in self._colours for colour in used):
                advice = "Its colours fit with red and blue swapped, as OpenCV writes them. Swap them back."
            elif len(unknown) > len(labels):
                advice = f"It has {len(used):,} colours: was it resized or drawn with smoothing? Export it without."
            raise DataError(f"holds the colour {show_value(unknown[0])}, which the labels lack. {advice}")
        ids = np.array([self._colours.get(colour, INVALID) for colour in used], np.uint16)
        values = np.repeat(ids[place], lengths).reshape(packed.shape)
        return Ids(values, COLOUR_OR_ID if holds_indices else COLOUR_CODED)

    def _is_read_by_index(self, indices: np.ndarray, palette: np.ndarray) -> bool:
        """A palette is either a legend for ids, or how an optimiser or a GIF stores a picture of few colours."""
        highest = int(indices.max())
        if highest >= len(palette) or not palette.any():
            return True
        if self.palette is not None:
            return self.palette == "index"
        # Writers pad a palette with black, which says nothing of its kind.
        stated = palette[: max(int(np.flatnonzero(palette.any(axis=1))[-1]), highest) + 1]
        if (stated == np.arange(len(stated))[:, None]).all():
            return True
        if self._colours:
            if all(tuple(colour) in self._colours for colour in stated[_used(indices)].tolist()):
                return False
        elif np.array_equal(stated, _BIT_PALETTE[: len(stated)]):
            # Black and dark red alone are also how the ids 0 and 128 look in an optimised file.
            if len(stated) > 2 or highest == 0 or not self._are_ids(stated):
                return True
        elif self._are_ids(stated) or (stated == stated[:, :1]).all():
            return False
        elif highest + 1 < len(stated) or len(_used(indices)) < len(stated):
            return True  # an optimiser keeps no colour that is not used
        raise DataError(
            "has a palette that does not say whether its indices or its colours are the classes. "
            f'Give `{self.prefix}palette` as "index" or "colour".'
        )

    def _are_ids(self, colours: np.ndarray) -> bool:
        """Whether each of these colours is the R + 256*G of a class's id or index, or of an ignored id."""
        if self.labels is None or colours[:, 2].any():
            return False
        ids = colours[:, 0] + 256 * colours[:, 1].astype(int)
        return all(id_ < len(self.labels) or id_ in self._listed for id_ in ids.tolist())

    @cached_property
    def _listed(self) -> frozenset[object]:
        return frozenset([*self.labels.values, *self.labels.ignored] if self.labels else [])

    @cached_property
    def _colours(self) -> dict[object, int]:
        """The id of each colour. Empty unless the labels are colours."""
        if self.labels is None or not self.labels.are_colours:
            return {}
        classes = {colour: index for index, colour in enumerate(self.labels.values)}
        return {**dict.fromkeys(self.labels.ignored, INVALID), **classes}


def whole_ids(values: np.ndarray) -> np.ndarray:
    """A contiguous array of uint8 or uint16, from numbers of any type."""
    from segdata.masks.scanning import narrow

    if values.dtype in (np.uint8, np.uint16):
        return np.ascontiguousarray(values)
    if values.dtype == bool:
        return np.ascontiguousarray(values != 0).view(np.uint8)
    if values.dtype.kind == "f":
        if not (np.isfinite(values).all() and (values == np.floor(values)).all()):
            raise DataError("holds fractions or NaN, and class ids are whole numbers. Take the argmax first.")
        values = values.astype(float).clip(-(2**62), 2**62).astype(np.int64)
    ids, low, high = narrow(values)
    if low < MIN_ID or high > MAX_ID:
        raise DataError(f"holds the id {low if low < MIN_ID else high}, and ids run from {MIN_ID} to {MAX_ID:,}.")
    return ids


def classes_by_id(labels: Labels, ignore_index: int | None = None, stored: bool = True) -> np.ndarray:
    """For each of the 65,536 ids, its class's index, IGNORED or UNKNOWN. Unless `stored`, the ids are indices."""
    by_value = stored and not labels.are_colours
    classes = np.full(MAX_ID + 1, IGNORED if by_value and labels.ignore_unlisted else UNKNOWN, np.int32)
    ids = np.array(labels.values) if by_value else np.arange(len(labels))
    ignored = [INVALID, *cast(tuple[int, ...], labels.ignored)] if by_value else [INVALID]
    if not stored:
        ignored.append(labels.ignore_index)
    classes[ids] = IGNORED
    classes[ids[labels.scored]] = labels.scored
    if ignore_index is not None:
        ignored.append(ignore_index)
    if outside := [id_ for id_ in ignored if not MIN_ID <= id_ <= MAX_ID]:
        raise UsageError(f"{outside[0]} cannot be ignored, as ids run from {MIN_ID} to {MAX_ID:,}.")
    classes[ignored] = IGNORED
    return classes


def unknown_id(id_: int, labels: Labels, mark: str | None) -> str:
    """What to say of a mask that holds an id which the labels lack."""
    ids = range(len(labels)) if labels.are_colours else cast(tuple[int, ...], labels.values)
    known = f"the ids of the {len(labels):,} classes run from {min(ids)} to {max(ids)}"
    if mark == RGB and id_ <= INVALID:
        colour = show_value((id_ & 255, id_ >> 8, 0))
        return (
            f"holds the colour {colour}, which as R + 256*G is the id {id_}, and {known}. "
            "If the masks are colour-coded, give `labels`, as a file with each class's name and colour. "
            "If that id marks ignored pixels, give `ignore_index`."
        )
    return (
        f"holds the id {show_id(id_)}, which is no class's: {known}. "
        "Check the classes, or give `ignore_index` if it marks ignored pixels."
    )


def show_id(id_: int) -> str:
    return f"{id_ - MAX_ID - 1} (or {id_})" if id_ > INVALID else str(id_)


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    if colours.dtype == np.uint8:
        return np.ascontiguousarray(colours)
    colours = whole_ids(colours)
    if colours.max() > 255:
        raise DataError("has colours beyond 8 bits, which cannot be read as classes. Save it with one channel.")
    return colours.astype(np.uint8)


def _used(indices: np.ndarray) -> np.ndarray:
    from segdata.masks.scanning import find_runs

    return np.flatnonzero(np.bincount(find_runs(indices) & MAX_ID))


def _colour_runs(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour, as 0xRRGGBB, and the length of each run of equal pixels."""
    flat = colours.reshape(-1)
    changed = np.flatnonzero(flat[3:] != flat[:-3]) // 3 + 1
    starts = np.append(0, changed[np.diff(changed, prepend=0) > 0])
    red, green, blue = flat.reshape(-1, 3)[starts].astype(np.int32).T
    return red << 16 | green << 8 | blue, np.diff(starts, append=len(flat) // 3)


def _distinct(colours: np.ndarray) -> np.ndarray:
    codes = np.unique(_colour_runs(colours)[0])
    return np.column_stack([codes >> 16, codes >> 8 & 255, codes & 255])


def _bit_palette() -> np.ndarray:
    """The usual legend for ids. It deals the bits of an index in turn to red, green and blue, from the top bit down."""
    index = np.arange(256)[:, None]
    return np.sum([(index >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3)], axis=0)


_BIT_PALETTE = _bit_palette()
