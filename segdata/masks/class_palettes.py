"""Whether a palette image holds its classes as indices or as colours.

A palette is either a legend for ids, or the way in which an optimiser or a GIF stores a picture of few colours.
"""

import numpy as np

from segdata.masks.labels import Labels

# A palette with colours that its image does not use. An optimiser would have dropped those, so it is read by index.
LEGEND = "legend"
# A palette that may be either, such as one whose every colour is used. It is as the set's other palettes are.
OPEN_PALETTE = "open palette"


def palette_reading(indices: np.ndarray, palette: np.ndarray, labels: Labels | None, given: str | None) -> str | None:
    """One of "index", "colour", LEGEND and OPEN_PALETTE, or None if only the option, which is `given`, can tell."""
    are_colours = labels is not None and labels.are_colours
    if given is None and not are_colours and len(palette) > 2 and _BIT_PALETTE.tobytes().startswith(palette.tobytes()):
        return "index"  # the usual case, which needs no look at the pixels
    highest = int(indices.max())
    if highest >= len(palette) or not palette.any():
        return "index"
    if given is not None:
        return given
    # Writers pad a palette with black, which says nothing of its kind.
    stated = palette[: max(int(np.flatnonzero(palette.any(axis=1))[-1]), highest) + 1]
    if (stated == np.arange(len(stated))[:, None]).all():
        return "index"
    if labels is not None and are_colours:
        known = {*labels.values, *labels.ignored}
        return "colour" if all(tuple(colour) in known for colour in stated[_used(indices)].tolist()) else None
    if np.array_equal(stated, _BIT_PALETTE[: len(stated)]):
        # Black and dark red alone are also how the ids 0 and 128 look in an optimised file.
        return None if len(stated) == 2 and highest == 1 and are_packed_ids(stated, labels) else "index"
    if are_packed_ids(stated, labels) or (stated == stated[:, :1]).all():
        return "colour"
    # ImageMagick adds white to the colours in use. Its file says so, but a PIL image of that file does not.
    if highest + 2 == len(stated) and stated[-1].min() == 255 and len(_used(indices)) == highest + 1:
        return OPEN_PALETTE
    if highest + 1 < len(stated) or len(_used(indices)) < len(stated):
        return LEGEND
    return OPEN_PALETTE if labels is None or len(stated) >= len(labels) else None


def ask_for_palette(prefix: str) -> str:
    return (
        "has a palette that does not say whether its indices or its colours are the classes. "
        f'Give `{prefix}palette` as "index" or "colour". ImageMagick and optimisers keep only the colours.'
    )


def are_packed_ids(colours: np.ndarray, labels: Labels | None) -> bool:
    """Whether each of these colours is the R + 256*G of a class's id or index, or of an ignored id."""
    if labels is None or colours[:, 2].any():
        return False
    ids = colours[:, 0] + 256 * colours[:, 1].astype(int)
    return all(id_ < len(labels) or id_ in labels.ignored or id_ in labels.values for id_ in ids.tolist())


def _used(indices: np.ndarray) -> np.ndarray:
    from segdata.masks.scanning import find_runs

    return find_runs(indices).distinct


def _bit_palette() -> np.ndarray:
    """The usual legend for ids. It deals the bits of an index in turn to red, green and blue, from the top bit down."""
    index = np.arange(256)[:, None]
    bits = [(index >> (3 * turn + np.arange(3)) & 1) << (7 - turn) for turn in range(3)]
    return np.sum(bits, axis=0).astype(np.uint8)


_BIT_PALETTE = _bit_palette()
