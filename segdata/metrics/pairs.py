"""From a prediction and its reference, in any accepted form, to a row of counts. Files and arrays both come here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from segdata.errors import DataError, about
from segdata.masks.reading import Mask, read_mask
from segdata.metrics.base import Metric
from segdata.metrics.groups import Pair
from segdata.metrics.rows import Row


class ReadReference(NamedTuple):
    """A reference that is decoded and read once, however many episodes have it as their query."""

    mask: Mask
    read: Any
    columns: Mapping[str, Any]


def read_reference(metric: Metric, source: Any, columns: Mapping[str, Any], name: str) -> ReadReference:
    """`source` is anything that `read_mask` takes. A DataError is blamed on `name`."""
    with about(name):
        mask = read_mask(source)
        return ReadReference(mask, metric.read_reference(mask), columns)


def read_pair(metric: Metric, source: Any, reference: ReadReference, *, logits: bool = False) -> Pair:
    """Read a prediction, and bring it to its reference's size and orientation."""
    if logits:
        mask = metric.reduce_logits(source, reference.mask)
    else:
        mask = align(read_mask(source), reference.mask, metric.resize)
    return Pair(metric.read_prediction(mask, reference.read), reference.read, mask, reference.mask, reference.columns)


def count_pair(metric: Metric, source: Any, reference: ReadReference, name: str, *, logits: bool = False) -> Row:
    """Everything that the metric and its groups count of one prediction. A DataError is blamed on `name`."""
    with about(name):
        pair = read_pair(metric, source, reference, logits=logits)
        row = metric.count(pair)
        for group in metric.groups:
            if (counts := group.count(pair)) is not None:
                row.extra_counts[group.NAME] = counts
            if (held := group.hold(pair)) is not None:
                row.held[group.NAME] = held
    row.from_logits = logits
    return row


def align(prediction: Mask, reference: Mask, resize: str | None) -> Mask:
    found, wanted = prediction.values.shape[:2], reference.values.shape[:2]
    if found != wanted:
        fix = "Width and height are swapped." if found == wanted[::-1] else "Resize it to that: segdata never does."
        raise DataError(f"is {found[1]}x{found[0]}, and its reference is {wanted[1]}x{wanted[0]}. {fix}")
    return prediction
