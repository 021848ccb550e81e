"""What is kept of each binary mask for the checks on its run."""

from typing import NamedTuple

# In place of a foreground value: for a mask of bools and, under a threshold, for one that holds several values.
BOOLS, GRADED, ONE_AND_255 = "True", "graded", "1 and 255"
WHITE_IN_DOUBT = (
    "has one bit a pixel, among masks that have more, so its white may stand for 1 or for 255. ImageMagick and "
    "optimisers save a mask of 0 and 255 in that way. Save such files with 8 bits, and the value that is meant."
)


class MaskFacts(NamedTuple):
    """How one mask wrote its values, and what reading left of it."""

    # What the pixels hold that are neither ignored nor the background's own value. None if there are none.
    value: str | None = None
    has_foreground: bool = False
    has_background: bool = False
    # The value that was ignored, by `ignore_index` or as the 255 beside 0 and 1, if any pixel holds it.
    ignored_value: int | None = None
    # The file's nodata value, if it took any pixel.
    nodata: float | None = None
    # Whether it is black on a transparent layer, which was read as blank with some pixels invalid.
    black_on_clear: bool = False
    from_file: bool = False
    # Whether it is a file with three channels or a palette.
    colour: bool = False
    # Whether it is a file of one bit a pixel.
    one_bit: bool = False
    # Under a threshold: the highest value, and the value that stands for 1.
    highest: float = 0
    full_scale: int = 1

    @property
    def is_all_invalid(self) -> bool:
        return not (self.has_foreground or self.has_background)
