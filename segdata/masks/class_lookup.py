"""From the ids of a mask to the classes of its labels, and what to say when they do not fit."""

from typing import cast

import numpy as np

from segdata.masks.class_ids import INVALID, MAX_ID, MIN_ID, RGB
from segdata.masks.labels import Colour, Labels, show_value

# What `classes_by_id` gives for an id that is no class's.
IGNORED, UNKNOWN = -1, -2


def classes_by_id(labels: Labels, ignore_index: int | None = None, stored: bool = True) -> np.ndarray:
    """For each of the 65,536 ids: its class's index, IGNORED or UNKNOWN.

    Args:
        labels: With the option `ignore_index` already applied.
        ignore_index: That option, which labels of colours cannot hold.
        stored: Whether the ids are the labels' values, or else indices. The ids of colours always are.
    """
    ignored = [] if labels.are_colours else list(cast(tuple[int, ...], labels.ignored))
    if stored and not labels.are_colours:
        ids, others = np.array(labels.values), IGNORED if labels.ignore_unlisted else UNKNOWN
    else:
        ids, others = np.arange(len(labels)), UNKNOWN
        ignored.append(labels.ignore_index)
    if ignore_index is not None:
        ignored.append(ignore_index)
    classes = np.full(MAX_ID + 1, others, np.int32)
    classes[[INVALID, *(id_ for id_ in ignored if MIN_ID <= id_ <= MAX_ID)]] = IGNORED
    classes[ids] = IGNORED
    scored = np.array(labels.scored, int)
    classes[ids[scored]] = scored
    return classes


def as_packed_ids(labels: Labels) -> np.ndarray:
    """For each id that was read from a colour of the labels, the id that this colour is as R + 256*G."""
    ids = np.arange(MAX_ID + 1)
    colours = [*((INVALID, colour) for colour in labels.ignored), *enumerate(labels.values)]
    for id_, colour in colours:
        red, green, blue = cast(Colour, colour)
        if not blue and red + 256 * green < len(labels):
            ids[id_] = red + 256 * green
    return ids


def looks_like_indices(ids: np.ndarray, labels: Labels) -> bool:
    """Whether these distinct ids are indices and 255, which labels that ignore all they lack would take in silence."""
    if not labels.ignore_unlisted or labels.are_colours or 255 not in ids:
        return False
    others = ids[(ids != 255) & (ids != INVALID)].tolist()
    return all(id_ < len(labels) for id_ in others) and any(id_ not in labels.values for id_ in others)


def unknown_id(id_: int, labels: Labels, mark: str | None) -> str:
    """What to say of a mask that holds an id which the labels lack."""
    ids = range(len(labels)) if labels.are_colours else cast(tuple[int, ...], labels.values)
    known = f"the ids of the {len(labels):,} classes run from {min(ids)} to {max(ids)}"
    advice = "Check the classes, or give `ignore_index` if it marks ignored pixels."
    if mark != RGB or id_ > INVALID:
        return f"holds the id {show_id(id_)}, which is no class's: {known}. {advice}"
    colour = show_value((id_ & 255, id_ >> 8, 0))
    return (
        f"holds the colour {colour}, which as R + 256*G is the id {id_}, and {known}. {advice} "
        "Colour-coded masks need `labels`: a file with each class's name and colour."
    )


def show_id(id_: int) -> str:
    return f"{id_ - MAX_ID - 1} (or {id_})" if id_ > INVALID else str(id_)
