"""Masks of classes as a prepared dataset holds them: the index of each pixel's class."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, cast

import numpy as np

from segdata.common.digests import content_digest
from segdata.errors import DataError, require_choice
from segdata.masks.class_ids import PALETTE_READINGS, IdReader
from segdata.masks.class_lookup import UNKNOWN, classes_by_id, looks_like_indices, unknown_id
from segdata.masks.labels import Labels
from segdata.masks.mask import Mask

if TYPE_CHECKING:
    from segdata.masks.scanning import Runs


class ClassMask:
    """The class index of each pixel, with `Labels.ignore_index` on the ignored ones.

    Args:
        values: HxW, of uint8 or uint16.
        mark: The form of the file, for `ClassRule.check_dataset`.
        runs: Those of the values, if they are known.
    """

    def __init__(self, values: np.ndarray, mark: str | None = None, runs: "Runs | None" = None) -> None:
        from segdata.masks.scanning import find_runs

        self.values, self.mark, self._runs = values, mark, runs or find_runs(values)

    @property
    def distinct(self) -> np.ndarray:
        """The values that occur, in rising order."""
        return self._runs.distinct

    def renumbered(self, table: np.ndarray) -> "ClassMask":
        """With each value v as `table[v]`. The table has 65,536 entries."""
        from segdata.masks.scanning import renumbered

        values, runs = renumbered(self._runs, table, self.values.shape)
        return ClassMask(values, self.mark, runs)

    def class_pixels(self) -> dict[int, int]:
        """The number of pixels of each value that occurs."""
        return dict(zip(self.distinct.tolist(), self._runs.pixels.tolist(), strict=True))

    def digest(self) -> int:
        """Of the content, whatever the type of the array. Signatures hold it, so it never changes."""
        return content_digest(self._runs.keys, *self.values.shape)


class ClassRule:
    """How to read a set of masks of classes: ids, palettes or colours.

    Args:
        labels: What the stored values mean. A number K stands for classes without names, stored as 0 to K.
        palette: "index" or "colour", for a palette image that leaves open which of the two holds the classes.
        ignore_index: One more stored id that marks ignored pixels.
        eight_bit: Confirms that 8-bit masks lost no id, though the labels go above 255.
        prefix: Starts the name of the option `palette` in messages.

    Examples:
        >>> rule = ClassRule(Labels(["road", "sky"], values=[7, 23], ignored=[0]))
        >>> rule.indices(Mask(np.array([[7, 23, 0]]))).values.tolist()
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
        if palette is not None:
            require_choice(f"{prefix}palette", palette, PALETTE_READINGS)
        given = labels if isinstance(labels, Labels) else Labels.numbered(labels + 1)
        self.labels, self.ignore_index, self.eight_bit = given.ignoring(ignore_index), ignore_index, eight_bit
        self._reader = IdReader(self.labels, palette, prefix)
        self._classes = classes_by_id(self.labels, ignore_index)
        index_type = np.uint8 if self.labels.ignore_index <= 255 else np.uint16
        self._indices = np.where(self._classes < 0, self.labels.ignore_index, self._classes).astype(index_type)

    def indices(self, mask: Mask) -> ClassMask:
        """Invalid pixels are ignored, and a value that the labels do not know is refused."""
        ids = ClassMask(*self._reader.read(mask))
        held = ids.distinct
        if len(unknown := held[self._classes[held] == UNKNOWN]):
            raise DataError(unknown_id(int(unknown[-1]), self.labels, ids.mark))
        if looks_like_indices(held, self.labels):
            raise DataError(
                f"holds only ids below {len(self.labels)}, and 255, as class indices (train ids) do, and the labels "
                "store other ids. Give `labels` as a file with one name a line, and `ignore_index` as 255."
            )
        return ids.renumbered(self._indices)

    def check_dataset(self, marks: Mapping[str, Iterable[tuple[str, str | None]]]) -> None:
        """Refuse what shows only in a whole set of masks. `marks` has (file, mark) for each split's masks."""
        may_be_cut = not self.eight_bit and not self.labels.are_colours
        highest_id = cast(int, max(self.labels.values)) if may_be_cut else 0
        self._reader.check_marks(chain(*marks.values()), "masks", highest_id)
