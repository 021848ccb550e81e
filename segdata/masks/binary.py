"""Masks of one class against background."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segdata.common.digests import content_digest
from segdata.errors import DataError, UsageError
from segdata.masks import hard, soft
from segdata.masks.checks import Kind, check_run
from segdata.masks.facts import GRADED, ONE_AND_255, MaskFacts
from segdata.masks.labels import Labels
from segdata.masks.mask import Mask, MaskValue, filled, holds
from segdata.masks.png_writing import encode_png

# What a prepared binary mask holds on ignored pixels.
IGNORED = Labels.binary().ignore_index
# Where the probabilities of logits are cut, unless a threshold is given.
LOGITS_THRESHOLD = 0.5


class BinaryMask(NamedTuple):
    """A mask whose every pixel is foreground, background or ignored."""

    # Not zero in the foreground. Counting packs these as they are, which saves a pass over the pixels.
    values: np.ndarray
    # For `BinaryRule.check`.
    facts: MaskFacts | None = None
    # HxW bools, or None if no pixel is ignored. An ignored pixel is never foreground.
    ignored: np.ndarray | None = None

    @property
    def foreground(self) -> np.ndarray:
        """HxW bools."""
        return self.values.astype(bool, copy=False)

    def stored(self) -> np.ndarray:
        """As a prepared dataset holds it: 0, 1, and 255 on ignored pixels."""
        values = self.foreground.astype(np.uint8)
        return values if self.ignored is None else filled(values, self.ignored, IGNORED)

    def png(self) -> bytes:
        """The file to store. It tags 255 as nodata, so that a mask of only 0 and 255 reads back rightly."""
        return encode_png(self.stored(), nodata=None if self.ignored is None else IGNORED, quick=True)


@dataclass(frozen=True)
class BinaryRule:
    """How to read a run of masks of one class against background.

    Args:
        threshold: Cut soft masks at this fraction of full scale.
        background: The value, palette index or colour of the background. By default 0 or black. With a threshold,
            anything else says that the foreground is dark on light.
        ignore_index: The value of pixels that no score counts.
        prefix: Starts the names of the options in messages, as "reference_" does.
        foreground: The one value, palette index or colour that is foreground. All else is background.

    Examples:
        >>> BinaryRule(foreground=2).read(Mask(np.array([[1, 2, 3]]))).foreground
        array([[False,  True, False]])
    """

    threshold: float | None = None
    background: MaskValue | None = None
    ignore_index: int | None = None
    prefix: str = ""
    foreground: MaskValue | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise UsageError(
                f"{self.prefix}threshold is a fraction of full scale, above 0 and at most 1, "
                f"not {self.threshold}. For 128 of 255, give 0.5."
            )
        for name in ("background", "foreground"):
            object.__setattr__(self, name, _plain_value(self.prefix + name, getattr(self, name)))
        if self.foreground is None:
            return
        if self.threshold is not None:
            raise UsageError(f"Give {self.prefix}threshold or {self.prefix}foreground, not both.")
        if self.foreground in (self.background, self.ignore_index):
            other = f"{self.prefix}background" if self.foreground == self.background else "ignore_index"
            raise UsageError(f"{self.prefix}foreground and {other} are both {self.foreground}. They must differ.")

    @property
    def labels(self) -> Labels:
        """The labels of the masks that it gives."""
        return Labels.binary()

    def read(self, mask: Mask) -> BinaryMask:
        """Read a reference. Invalid pixels are ignored, and so is 255 in a mask of just 0, 1 and 255."""
        mask = self.with_meaning(mask)
        if self.ignore_index is not None:
            return self._read_ignoring(mask, self.ignore_index)
        try:
            return BinaryMask(*self._read(mask, mask.invalid, can_ignore=True), ignored=mask.invalid)
        except DataError:
            if self != BinaryRule(prefix=self.prefix) or not _holds_0_1_and_255(mask):
                raise
        return self._read_ignoring(mask, IGNORED)

    def read_prediction(self, mask: Mask, ignored: np.ndarray | None = None) -> BinaryMask:
        """Read a prediction. Its invalid pixels are background. Those that its reference ignores may hold anything."""
        mask = self.with_meaning(mask)
        values, facts = self._read(mask, _either(ignored, mask.invalid), can_ignore=False)
        return BinaryMask(values, facts, ignored)

    def levels(self, mask: Mask) -> np.ndarray:
        """A soft prediction's probabilities as uint8, rounded as saving them would. Invalid pixels have 0."""
        mask = self.with_meaning(mask)
        return soft.to_levels(soft.probabilities(mask, mask.invalid, self.background, self.prefix), self.prefix)

    def check(self, named_facts: Iterable[tuple[str, MaskFacts | None]], kind: Kind = "masks") -> None:
        """Refuse a run whose masks disagree, or which an option has left without foreground or background.

        Args:
            named_facts: The name of each mask, and the `facts` that reading it gave.
            kind: What messages call the masks. "predictions" may honestly be blank or full.
        """
        check_run(self, [named_facts], kind)

    def check_dataset(self, named_facts: Mapping[str, Iterable[tuple[str, MaskFacts | None]]]) -> None:
        """As `check`, by split. Each split may have its own foreground value, and one may be truly empty."""
        check_run(self, named_facts.values(), "masks")

    def with_meaning(self, mask: Mask) -> Mask:
        """Pixels that the file calls invalid are valid if they hold what the options call background or foreground."""
        if mask.invalid is None:
            return mask
        if self.foreground is not None and mask.nodata == self.foreground:
            return mask._replace(invalid=None, nodata=None)
        is_black_paint = mask.layer and self.foreground in (0, (0, 0, 0))
        return mask.with_background(self.background or (255 if is_black_paint else 0))

    def _read_ignoring(self, mask: Mask, value: int) -> BinaryMask:
        unlabelled = holds(mask.values, value)
        if mask.invalid is not None:
            unlabelled &= ~mask.invalid
        has_any = bool(unlabelled.any())
        ignored = _either(mask.invalid, unlabelled if has_any else None)
        values, facts = self._read(mask, ignored, can_ignore=True)
        return BinaryMask(values, facts._replace(ignored_value=value if has_any else None), ignored)

    def _read(self, mask: Mask, skipped: np.ndarray | None, can_ignore: bool) -> tuple[np.ndarray, MaskFacts]:
        """The foreground, with the skipped pixels taken as background so that their values have no say."""
        if self.threshold is not None or mask.soft:
            probabilities = soft.probabilities(mask, skipped, self.background, self.prefix)
            values, facts = soft.cut(probabilities, self.threshold or LOGITS_THRESHOLD, self.prefix)
            if mask.lossy and facts.value == ONE_AND_255:  # the 1 is the coding's noise, and no label
                facts = facts._replace(value=GRADED)
        elif self.foreground is not None:
            values, facts = hard.select(mask, skipped, self.foreground, self.background, self.prefix)
        else:
            values, facts = hard.split(mask, skipped, self.background, self.prefix, can_ignore)
        if mask.from_file:
            is_colour = mask.values.ndim == 3 or mask.palette is not None
            facts = facts._replace(from_file=True, colour=is_colour, one_bit=mask.one_bit)
        if skipped is not None:
            has_background = bool(np.count_nonzero(values) + np.count_nonzero(skipped) < values.size)
            facts = facts._replace(has_background=has_background, nodata=mask.nodata, black_on_clear=mask.layer)
        return values, facts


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


def _plain_value(name: str, value: MaskValue | None) -> MaskValue | None:
    """An int or a tuple of three, however it was given."""
    if value is None:
        return None
    given = np.asarray(value)
    if given.shape not in ((), (3,)) or given.dtype.kind not in "iu":
        raise UsageError(f"{name} is a whole number or R,G,B, not {value!r}.")
    plain = given.tolist()
    return tuple(plain) if isinstance(plain, Sequence) else plain


def _holds_0_1_and_255(mask: Mask) -> bool:
    """And nothing else, as a prepared dataset's masks do."""
    values = mask.values if mask.invalid is None else filled(mask.values, mask.invalid, 0)
    counts = [np.count_nonzero(holds(values, value)) for value in (0, 1, IGNORED)]
    return not mask.lossy and all(counts) and sum(counts) == mask.shape[0] * mask.shape[1]


def _either(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second
