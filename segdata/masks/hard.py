"""Telling foreground from background in masks that hold labels, not probabilities."""

from collections.abc import Sequence

import numpy as np

from segdata.errors import DataError
from segdata.masks.facts import MaskFacts
from segdata.masks.mask import Mask, MaskValue, filled, holds

_SHOWN_VALUES = 6


def split(
    mask: Mask, skipped: np.ndarray | None, background: MaskValue | None, prefix: str, can_ignore: bool
) -> tuple[np.ndarray, MaskFacts]:
    """The pixels that are not background, which must all hold one value. They are not zero in the array.

    `prefix` and `can_ignore` say which options a refusal may advise.
    """
    by_index = has_palette(mask) and not _names_colour(mask, background)
    values = mask.values if by_index or not has_palette(mask) else mask.colours()
    zero = background or 0
    if isinstance(zero, Sequence) and values.ndim == 2:
        values = mask.colours()
    if skipped is not None:
        values = filled(_wide_enough(values, zero), skipped, zero)
    if values.ndim == 3 and not isinstance(zero, Sequence):
        values = grey_if_it_is(values)

    if values.dtype == bool and values.ndim == 2:
        foreground = ~values if zero else values
        count = np.count_nonzero(foreground)
        return foreground, MaskFacts("True" if count else None, count > 0, count < values.size)
    if values.ndim == 2 and values.dtype.kind == "u" and zero == 0:
        foreground, found = values, only_value(values)
        has_background = bool(values.flat[0] == 0 or values.min() == 0)
    else:
        foreground = ~holds(values, zero)
        found, has_background = _only_value_in(values, foreground), not foreground.all()
    if found is None:
        raise _refusal(values if skipped is None else values[~skipped][None], zero, prefix, can_ignore)
    if not found:
        value = None
    elif by_index:
        value = _colour_of_index(mask, int(found[0]), background, prefix)
    else:
        value = name_of(found)
    if by_index and not found:
        _colour_of_index(mask, None, background, prefix)
    return foreground, MaskFacts(value, bool(found), has_background)


def select(
    mask: Mask, skipped: np.ndarray | None, foreground: MaskValue, background: MaskValue | None
) -> tuple[np.ndarray, MaskFacts]:
    """The pixels that hold the one value or colour that is foreground."""
    values = mask.colours() if has_palette(mask) and _names_colour(mask, foreground) else mask.values
    if values.dtype == bool:
        foreground = int(np.any(foreground))
    if mask.lossy or (values.dtype.kind == "f" and (values[~np.isnan(values)] % 1).any()):
        raise DataError(
            "has soft or lossily coded values, so no one value is its foreground. Give a threshold in place of the "
            "foreground, or save it as a PNG of whole numbers."
        )
    chosen, marked = holds(values, foreground), ~holds(values, background or 0)
    if skipped is not None:
        chosen &= ~skipped
        marked &= ~skipped
    count = np.count_nonzero(chosen)
    example = name_of(_first(values, marked)) if marked.any() else None
    return chosen, MaskFacts(example, count > 0, count < chosen.size)


def only_value(values: np.ndarray) -> list[float] | None:
    """The one value besides 0 in whole numbers that are not negative: [] if there is none, and None if several."""
    highest = int(values.max())
    if highest <= 1:
        return [1] if highest else []
    if highest == 255 and values.dtype == np.uint8:
        # Read as signed, 255 is -1 and 128 to 254 are lower, so the commonest form is told without a copy.
        signed = values.view(np.int8)
        return [255] if signed.min() == -1 and signed.max() <= 0 else None
    return [highest] if np.count_nonzero(values == highest) == np.count_nonzero(values) else None


def has_palette(mask: Mask) -> bool:
    """A palette that is all black, or too short for the indices, says nothing."""
    return mask.palette is not None and bool(mask.palette.any() and mask.values.max() < len(mask.palette))


def grey_if_it_is(values: np.ndarray) -> np.ndarray:
    """One channel of colours whose three are equal."""
    if values.ndim == 2:
        return values
    red = np.ascontiguousarray(values[..., 0])
    return red if (red == values[..., 1]).all() and (red == values[..., 2]).all() else values


def name_of(value: Sequence[float]) -> str:
    """Of a value or a colour. A grey has the name of its one value."""
    parts = [str(int(part)) if part % 1 == 0 else f"{part:g}" for part in value]
    return parts[0] if len(set(parts)) == 1 else f"({','.join(parts)})"


def _names_colour(mask: Mask, value: MaskValue | None) -> bool:
    """With a palette a number is an index, unless the palette has no such index. Then it is a grey."""
    if value is None or mask.palette is None:
        return False
    return isinstance(value, Sequence) or value >= len(mask.palette)


def _wide_enough(values: np.ndarray, value: MaskValue) -> np.ndarray:
    """In a type that can hold the value."""
    if value == 0 or values.dtype == bool:
        return values
    return values.astype(np.result_type(values, *map(np.min_scalar_type, np.ravel(value))), copy=False)


def _first(values: np.ndarray, where: np.ndarray) -> list[float]:
    return np.ravel(values[np.unravel_index(where.argmax(), where.shape)]).tolist()


def _only_value_in(values: np.ndarray, where: np.ndarray) -> list[float] | None:
    """As `only_value`, for these pixels of any values or colours."""
    count = np.count_nonzero(where)
    if not count:
        return []
    value = _first(values, where)
    if any(part % 1 != 0 for part in value):
        return None
    whole = [int(part) for part in value]
    return value if np.count_nonzero(holds(values, whole if len(whole) == 3 else whole[0])) == count else None


def _colour_of_index(mask: Mask, index: int | None, background: MaskValue | None, prefix: str) -> str | None:
    assert mask.palette is not None
    colour = None if index is None else mask.palette[index].tolist()
    if background is None and (mask.palette[0].any() or colour == [0, 0, 0]):
        raise DataError(
            "has a palette in which black is not index 0 alone, so its background is not known. "
            f"Give `{prefix}background`, as a colour (R,G,B) or an index."
        )
    return None if colour is None else name_of(colour)


def _refusal(values: np.ndarray, background: MaskValue, prefix: str, can_ignore: bool) -> DataError:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        return DataError("holds infinite values. Replace them, or give logits as `logits`.")
    is_background = holds(values, background)
    # The distinct colours of a whole photo take long to find, and a few are enough.
    others = np.unique(values[~is_background][:100_000], axis=0)
    names = [name_of(np.ravel(found).tolist()) for found in others[: _SHOWN_VALUES + 1]]
    if is_background.any():
        names.insert(0, name_of(np.ravel(background).tolist()))
    shown = ", ".join(names[:_SHOWN_VALUES]) + (", ..." if len(names) > _SHOWN_VALUES else "")
    are_whole = not (others % 1).any()
    if len(names) == 2 and are_whole and not is_background.any():
        return DataError(
            f"holds {shown}, and neither is the background (0 or black unless given). "
            f"Say which one is with `{prefix}background`."
        )
    advice = []
    if values.ndim == 2:
        advice.append(f"`{prefix}threshold` for probabilities, soft edges or JPEG")
    if are_whole:
        advice.append(f"`{prefix}foreground` to take one label of several")
    if are_whole and can_ignore:
        advice.append("`ignore_index` for a value that marks unlabelled pixels")
    fix = f"Give {', or '.join(advice)}." if advice else "Save it with one channel."
    return DataError(f"holds {shown}, and a binary mask holds background and one other whole value. {fix}")
