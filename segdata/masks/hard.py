"""Telling foreground from background in masks that hold labels, not probabilities."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from segdata.errors import DataError
from segdata.masks.channels import grey_if_it_is
from segdata.masks.facts import BOOLS, MaskFacts
from segdata.masks.mask import Mask, MaskValue, filled, holds

# A value as a list of one number, or a colour as a list of three.
Found = list[float]
_SHOWN_VALUES = 6
# A run keeps the facts of every mask, and nearly all are alike.
_facts = lru_cache(maxsize=256)(MaskFacts)


def split(
    mask: Mask, skipped: np.ndarray | None, background: MaskValue | None, prefix: str, can_ignore: bool
) -> tuple[np.ndarray, MaskFacts]:
    """An array that is not zero on the pixels that are not background, which must all hold one value.

    Args:
        mask: The mask to read.
        skipped: Pixels that are taken as background, whatever they hold.
        background: The option of that name.
        prefix: Starts the names of the options that a refusal advises.
        can_ignore: Whether a refusal may advise `ignore_index`.
    """
    zero = background or 0
    values = _values_like(mask, zero)
    if skipped is not None:
        values = filled(_able_to_hold(values, zero), skipped, zero)
    if values.ndim == 2 and values.dtype == bool:
        foreground = ~values if zero else values
        # `argmax` stops at the first True, and costs less to call than `any`.
        has_foreground = bool(foreground.item(foreground.argmax()))
        return foreground, _facts(BOOLS if has_foreground else None, has_foreground, _has_zero(foreground))

    if values.ndim == 2 and values.dtype.kind == "u" and zero == 0:
        foreground, found = values, only_value(values)
    else:
        foreground = ~holds(values, zero)
        found = _only_value_in(values, foreground)
    if found is None:
        raise _refusal(values if skipped is None else values[~skipped][None], zero, prefix, can_ignore)
    if mask.has_palette and not _is_colour(mask, zero):
        found = _colour_of_index(mask, found, background is not None, prefix)
    return foreground, _facts(name_of(found) if found else None, bool(found), _has_zero(foreground))


def select(
    mask: Mask, skipped: np.ndarray | None, foreground: MaskValue, background: MaskValue | None, prefix: str
) -> tuple[np.ndarray, MaskFacts]:
    """The pixels that hold the one value or colour that is foreground. The arguments are as for `split`."""
    values = _values_like(mask, foreground)
    if mask.lossy or (values.dtype.kind == "f" and (np.floor(values) < values).any()):
        raise DataError(
            "has fractions or lossy coding, such as JPEG, so no one value is its foreground. "
            f"Give `{prefix}threshold` in place of `{prefix}foreground`."
        )
    chosen = holds(values, int(np.any(foreground)) if values.dtype == bool else foreground)
    if skipped is not None:
        chosen &= ~skipped
    count = int(np.count_nonzero(chosen))
    if count:
        return chosen, MaskFacts(name_of(np.ravel(foreground).tolist()), True, count < chosen.size)
    others = ~holds(values, background or 0)
    if skipped is not None:
        others &= ~skipped
    return chosen, MaskFacts(name_of(_first(values, others)) if others.any() else None, False, True)


def only_value(values: np.ndarray) -> Found | None:
    """The one value besides 0 in unsigned numbers, or in any from 0 to 1: [] if there is none, and None if several."""
    if values.dtype == np.uint8:
        # Read as signed, 255 is -1. So the two commonest forms are told by two passes, and need no copy.
        signed = values.view(np.int8)
        lowest, highest = int(signed.min()), int(signed.max())
        if lowest == -1 and highest <= 0:
            return [255]
        if lowest >= 0 and highest <= 1:
            return [1] if highest else []
    highest = int(values.max())
    if highest <= 1:
        return [1] if highest else []
    # Subtracting 1 turns an unsigned 0 into the type's highest value, which leaves the lowest of the others.
    return [highest] if (values - 1).min() == highest - 1 else None


def name_of(value: Sequence[float]) -> str:
    """Of a value or a colour. A grey has the name of its one value."""
    parts = [str(int(part)) if part % 1 == 0 else f"{part:g}" for part in value]
    return parts[0] if len(set(parts)) == 1 else f"({','.join(parts)})"


def _is_colour(mask: Mask, value: MaskValue) -> bool:
    """With a palette a number is an index, unless the palette has no such index. Then it is a grey."""
    return not isinstance(value, int) or (mask.palette is not None and value >= len(mask.palette) > 0)


def _values_like(mask: Mask, value: MaskValue) -> np.ndarray:
    """The mask's values in the terms in which an option gave this one: as indices, greys or colours."""
    if not isinstance(value, int):
        return mask.colours()
    if mask.palette is None:
        return grey_if_it_is(mask.values)
    return grey_if_it_is(mask.colours() if _is_colour(mask, value) else mask.values)


def _able_to_hold(values: np.ndarray, value: MaskValue) -> np.ndarray:
    if value == 0 or values.dtype == bool:
        return values
    return values.astype(np.result_type(values, *map(np.min_scalar_type, np.ravel(value))), copy=False)


def _has_zero(values: np.ndarray) -> bool:
    return not values.item(0) or not values.all()


def _first(values: np.ndarray, where: np.ndarray) -> Found:
    return np.ravel(values[np.unravel_index(where.argmax(), where.shape)]).tolist()


def _only_value_in(values: np.ndarray, where: np.ndarray) -> Found | None:
    """As `only_value`, for these pixels of any values or colours."""
    count = np.count_nonzero(where)
    if not count:
        return []
    found = _first(values, where)
    if any(part % 1 != 0 for part in found):
        return None
    whole = [int(part) for part in found]
    return found if np.count_nonzero(holds(values, whole if len(whole) == 3 else whole[0])) == count else None


def _colour_of_index(mask: Mask, index: Found, background_was_given: bool, prefix: str) -> Found:
    """Files that differ in their indices agree if their foreground has one colour."""
    assert mask.palette is not None
    colour = mask.palette[int(index[0])].tolist() if index else []
    if not background_was_given and (any(mask.palette[0].tolist()) or colour == [0, 0, 0]):
        raise DataError(
            "has a palette in which black is not index 0 alone, so its background is not known. "
            f"Give `{prefix}background`, as a colour (R,G,B) or an index."
        )
    return colour


def _refusal(values: np.ndarray, background: MaskValue, prefix: str, can_ignore: bool) -> DataError:
    """Why these values are not binary, with the options that could apply to them."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        return DataError("holds infinite values. Replace them, or apply a sigmoid if they are logits.")
    is_background = holds(values, background)
    # The distinct colours of a whole photo take long to find, and a few are enough.
    others = np.unique(values[~is_background][:100_000], axis=0)
    names = [name_of(np.ravel(other).tolist()) for other in others[: _SHOWN_VALUES + 1]]
    if is_background.any():
        names.insert(0, name_of(np.ravel(background).tolist()))
    shown = ", ".join(names[:_SHOWN_VALUES]) + (", ..." if len(names) > _SHOWN_VALUES else "")

    are_whole = not (others % 1).any()
    if len(names) == 2 and are_whole and not is_background.any():
        unlabelled = (
            ", or give `ignore_index` if one marks unlabelled pixels" if can_ignore and values.ndim == 2 else ""
        )
        return DataError(
            f"holds {shown}, and neither is the background (0 or black unless given). "
            f"Say which one is with `{prefix}background`{unlabelled}."
        )
    if not are_whole and (values.min() < 0 or values.max() > 1):
        return DataError(
            f"holds fractions from {values.min():g} to {values.max():g}. Apply a sigmoid to logits, or divide by the "
            f"full scale, and then give `{prefix}threshold`."
        )
    advice = []
    if values.ndim == 2:
        advice.append(f"`{prefix}threshold` for probabilities, soft edges or JPEG")
    if are_whole:
        advice.append(f"`{prefix}foreground` to take one label of several")
    if are_whole and can_ignore and values.ndim == 2:
        advice.append("`ignore_index` for a value that marks unlabelled pixels")
    fix = f"Give {', or '.join(advice)}." if advice else "Save it with one channel."
    return DataError(f"holds {shown}, and a binary mask holds background and one other whole value. {fix}")
