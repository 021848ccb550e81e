"""Masks of one class against background."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segdata.common.digests import content_digest
from segdata.errors import DataError, UsageError, listing
from segdata.masks.reading import Mask

Background = int | Sequence[int]
_ONLY_0_AND_1, _GRADED = "only 0 and 1", "graded"


class BinaryMask(NamedTuple):
    # Not zero in the foreground. Counting packs these as they are, which saves a pass over the pixels.
    values: np.ndarray
    # How the mask wrote its foreground, for `BinaryRule.check_marks`. None fits any set.
    mark: str | None = None
    ignored: np.ndarray | None = None

    @property
    def foreground(self) -> np.ndarray:
        return self.values.astype(bool, copy=False)


@dataclass(frozen=True)
class BinaryRule:
    """How to read a set of masks. `prefix` starts the names of the options in messages."""

    threshold: float | None = None
    background: Background | None = None
    ignore_index: int | None = None
    prefix: str = ""

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise UsageError(
                f"{self.prefix}threshold is a fraction of full scale, above 0 and at most 1, "
                f"not {self.threshold}. For 128 of 255, give 0.5."
            )
        if self.threshold is not None and self.background is not None:
            raise UsageError(f"Give {self.prefix}threshold or {self.prefix}background, not both.")
        given = np.asarray(0 if self.background is None else self.background)
        if given.shape not in ((), (3,)) or given.dtype.kind not in "iu":
            raise UsageError(f"{self.prefix}background is a whole number or R,G,B, not {self.background!r}.")

    def read(self, pixels: Mask, ignored: np.ndarray | None = None) -> BinaryMask:
        """`ignored` carries a reference's ignored pixels over to its prediction."""
        samples, palette = pixels.values, pixels.palette
        if samples.ndim == 3:
            samples = _grey_if_it_is(samples)
        if self.ignore_index is not None:
            ignored = _differs(samples, [self.ignore_index] * 3) if samples.ndim == 3 else samples != self.ignore_index
            ignored = ~ignored
        if ignored is None or not ignored.any():
            return self._read(samples, palette)
        foreground = np.zeros(ignored.shape, bool)
        if ignored.all():
            return BinaryMask(foreground, None, ignored)
        # The kept pixels are read as one line, so that the ignored ones have no say.
        kept = self._read(samples[~ignored][None], palette)
        foreground[~ignored] = kept.foreground[0]
        return BinaryMask(foreground, kept.mark, ignored)

    def check_marks(self, marks: Iterable[tuple[str, str | None]], kind: str) -> None:
        """Refuse a set of masks, given as (name, mark), that do not write foreground in one way."""
        names: dict[str, list[str]] = {}
        for name, mark in marks:
            if mark is not None:
                names.setdefault(mark, []).append(name)
        if self.threshold is not None:
            if list(names) == [_ONLY_0_AND_1]:
                raise DataError(
                    f"The {kind} hold only 0 and 1, such as {names[_ONLY_0_AND_1][0]}, and a fraction of "
                    f"full scale would erase them. Leave out `{self.prefix}threshold`."
                )
        elif len(names) > 1:
            cases = (f"{mark} in {len(found):,}, such as {found[0]}" for mark, found in names.items())
            raise DataError(
                f"The {kind} disagree on the value of foreground:{listing(cases)}\n"
                f"Save them all one way, or give `{self.prefix}threshold` if they are probabilities."
            )

    def _read(self, samples: np.ndarray, palette: np.ndarray | None) -> BinaryMask:
        if palette is not None and palette.any() and samples.max() < len(palette):
            return self._by_palette(samples, palette)
        if self.threshold is not None:
            return self._cut(samples, self.threshold)
        return self._by_colour(samples) if samples.ndim == 3 else self._by_value(samples)

    def _by_value(self, samples: np.ndarray) -> BinaryMask:
        background = self.background or 0
        if not isinstance(background, int | np.integer):
            return self._by_colour(np.dstack([samples] * 3))
        if samples.dtype == bool:
            return BinaryMask(~samples if background else samples)
        if samples.dtype.kind == "u" and background == 0:
            marked = samples
            value, is_binary = _highest_and_whether_alone(samples)
        else:
            marked = samples != background
            value = samples.flat[marked.argmax()].item()
            is_binary = value == background or (value % 1 == 0 and np.array_equal(samples == value, marked))
        if not is_binary:
            raise self._refusal([f"{found:g}" for found in np.unique(samples)], background in samples)
        return BinaryMask(marked, None if value == background else str(int(value)))

    def _by_colour(self, samples: np.ndarray) -> BinaryMask:
        background = np.broadcast_to(0 if self.background is None else self.background, 3).tolist()
        foreground = _differs(samples, background)
        if not foreground.any():
            return BinaryMask(foreground)
        colour = samples[np.unravel_index(foreground.argmax(), foreground.shape)].tolist()
        if any(part % 1 for part in colour) or (foreground & _differs(samples, colour)).any():
            sampled = np.unique(samples[foreground][:100_000], axis=0).tolist()
            has_background = not foreground.all()
            raise self._refusal([_name(found) for found in [background] * has_background + sampled], has_background)
        return BinaryMask(foreground, _name(colour))

    def _by_palette(self, indices: np.ndarray, palette: np.ndarray) -> BinaryMask:
        if self.threshold is not None:
            return self._cut(_grey_if_it_is(palette[indices]), self.threshold)
        if self.background is not None and not isinstance(self.background, int | np.integer):
            return self._by_colour(palette[indices])
        mask = self._by_value(indices)
        colour = None if mask.mark is None else palette[int(mask.mark)].tolist()
        if self.background is None and (palette[0].any() or colour == [0, 0, 0]):
            raise DataError(
                "has a palette in which black is not index 0 alone, so its background is not known. "
                f"Give `{self.prefix}background`, as a colour (R,G,B) or an index."
            )
        return BinaryMask(mask.foreground, None if colour is None else _name(colour))

    def _cut(self, samples: np.ndarray, threshold: float) -> BinaryMask:
        option = f"`{self.prefix}threshold`"
        if samples.ndim == 3:
            raise DataError(f"is in colour, and {option} needs grey values. Save it with one channel.")
        low, high = samples.min(), samples.max()
        if samples.dtype.kind == "f":
            if not 0 <= low <= high <= 1:
                raise DataError(
                    f"holds floats from {low:g} to {high:g}, and {option} needs them in [0, 1]. "
                    "Apply a sigmoid to logits, or divide by the full scale."
                )
            return BinaryMask(samples >= threshold, _GRADED)
        if samples.dtype == bool:
            return BinaryMask(samples, _ONLY_0_AND_1 if high else None)
        if low >= 0 and high <= 1 and samples.dtype.name not in ("uint8", "uint16"):
            return BinaryMask(samples != 0, _ONLY_0_AND_1 if high else None)
        if samples.dtype.name not in ("uint8", "uint16"):
            raise DataError(
                f"holds {samples.dtype} values, whose full scale is not known. "
                f"For {option}, give uint8, uint16 or floats in [0, 1]."
            )
        # Rounded so that a threshold of 128/255 takes 128.
        lowest = int(np.ceil(round(threshold * np.iinfo(samples.dtype).max, 6)))
        return BinaryMask(samples >= max(lowest, 1), _GRADED if high > 1 else _ONLY_0_AND_1 if high else None)

    def _refusal(self, values: list[str], has_background: bool) -> DataError:
        shown = ", ".join(values[:6]) + (", ..." if len(values) > 6 else "")
        if {"nan", "inf", "-inf"} & set(values):
            return DataError("holds NaN or infinite values. Replace them before scoring.")
        if len(values) == 2 and not has_background and "." not in shown:
            return DataError(
                f"holds {shown}, and neither is the background (0 or black unless given). "
                f"Say which one is with `{self.prefix}background`."
            )
        return DataError(
            f"holds {shown}, and a binary mask holds background and one other whole value. Give "
            f"`{self.prefix}threshold` for probabilities, soft edges or JPEG, or `ignore_index` for a value "
            "that marks unlabelled pixels in the references."
        )


def pack(values: np.ndarray) -> np.ndarray:
    """One bit a pixel, in the widest words that the size allows."""
    bits = np.packbits(values)
    return bits if bits.size % 8 else bits.view(np.uint64)


def binary_digest(mask: BinaryMask, packed: np.ndarray | None = None) -> int:
    """Of the decoded mask, whatever its packaging. `packed` saves packing it again."""
    bits = pack(mask.values) if packed is None else packed
    if mask.ignored is not None:
        bits = np.append(bits, pack(mask.ignored))
    return content_digest(bits, *mask.values.shape)


def parse_background(text: str) -> Background:
    parts = [int(part) for part in text.split(",")]
    return parts[0] if len(parts) == 1 else parts


def _highest_and_whether_alone(samples: np.ndarray) -> tuple[int, bool]:
    """Of unsigned samples: the highest, and whether all others are 0 or the same."""
    # Read as signed, 255 is -1, so the two usual forms are told without a copy.
    if samples.itemsize == 1:
        signed = samples.view(np.int8)
        low, high = int(signed.min()), int(signed.max())
        if low == -1 and high <= 0:
            return 255, True
        if low >= 0 and high <= 1:
            return high, True
    # Less one, background wraps round to the top, so the least is the lowest other value.
    value = samples.max().item()
    return value, value <= 1 or (samples - 1).min() == value - 1


def _grey_if_it_is(colours: np.ndarray) -> np.ndarray:
    red = np.ascontiguousarray(colours[..., 0])
    return red if (red == colours[..., 1]).all() and (red == colours[..., 2]).all() else colours


def _differs(samples: np.ndarray, colour: list[int]) -> np.ndarray:
    return (samples[..., 0] != colour[0]) | (samples[..., 1] != colour[1]) | (samples[..., 2] != colour[2])


def _name(colour: list[float]) -> str:
    return f"{colour[0]:g}" if len(set(colour)) == 1 else "({:g},{:g},{:g})".format(*colour)
