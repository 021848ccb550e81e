"""Matching unsupervised cluster ids to classes, and the authors' match.json."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segdata.errors import DataError, UsageError
from segdata.files.text import parse_json
from segdata.files.tree import read_file
from segdata.masks.classes import IGNORE, MAX_ID
from segdata.metrics.classes.table import Table


class Matching(NamedTuple):
    # For the result: "fit", "given", "file NAME" or "submission".
    source: str
    # Predicted id to class. None is a cluster with no class, whose pixels are all wrong.
    classes: dict[int, int | None]

    def new_ids(self, num_classes: int) -> np.ndarray:
        """By predicted id. Clusters with no class stay apart, above the classes."""
        ids = np.arange(MAX_ID + 1) + num_classes
        for cluster, target in self.classes.items():
            if target is not None:
                ids[cluster] = target
        return ids

    def merges(self) -> dict[int, int]:
        """For each cluster that shares its class, the first one with that class."""
        firsts: dict[int, int] = {}
        matched = sorted((cluster, target) for cluster, target in self.classes.items() if target is not None)
        return {cluster: firsts[target] for cluster, target in matched if firsts.setdefault(target, cluster) != cluster}

    def as_dict(self) -> dict[str, int | None]:
        return {str(cluster): self.classes[cluster] for cluster in sorted(self.classes)}

    def dumps(self) -> str:
        return json.dumps(self.as_dict()) + "\n"


def read_matching(given: Any, num_classes: int) -> Matching:
    """From a path, a mapping, or a Matching whose entries have not been checked."""
    if isinstance(given, str | os.PathLike):
        given = Matching(f"file {os.path.basename(given)}", parse_json(read_file(given), str(given)))
    elif isinstance(given, Mapping):
        given = Matching("given", dict(given))
    elif not isinstance(given, Matching):
        raise UsageError(f'match is "fit", "none", a file or a dict, and not {given!r}.')
    where = f"The matching ({given.source})"
    if not isinstance(given.classes, dict) or not given.classes:
        raise DataError(f'{where} must map predicted ids to classes, as in {{"0": 0, "1": 34}}.')
    classes: dict[int, int | None] = {}
    for key, value in given.classes.items():
        if _whole(key, IGNORE) == _whole(value, IGNORE) == IGNORE:
            continue  # some of the authors' scripts add this pair
        cluster, target = _whole(key, MAX_ID), None if value is None else _whole(value, num_classes)
        if (
            cluster < 0
            or target == -1
            or (cluster, target) == (0, None)
            or classes.setdefault(cluster, target) != target
        ):
            raise DataError(
                f"{where} maps {key!r} to {value!r}. Each predicted id needs one class, from 0 to {num_classes}."
            )
    return Matching(given.source, {0: 0} | classes)


def fit_matching(table: Table, num_classes: int) -> tuple[Matching, int]:
    """The one-to-one matching under which cluster and class occur together in most images, and that total."""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import csr_array

    table = table.where((table.prediction != IGNORE) | (table.reference != IGNORE))
    clusters = _in_order_of_content(table)
    place = np.zeros(MAX_ID + 1, int)
    place[clusters] = np.arange(len(clusters))
    predicted, labelled = table.prediction > 0, (table.reference > 0) & (table.reference != IGNORE)
    images = int(table.image.max(initial=0)) + 1

    def sums(chosen: np.ndarray, lines: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
        return csr_array((table.pixels[chosen], (lines[chosen], columns[chosen])), shape)

    has_cluster = sums(predicted, place[table.prediction], table.image, (len(clusters), images)).sign()
    has_class = sums(labelled, table.image, table.reference - 1, (images, num_classes)).sign()
    together = (has_cluster @ has_class).toarray()
    overlap = sums(predicted & labelled, place[table.prediction], table.reference - 1, together.shape).toarray()
    # All the overlap there is weighs less than one image, so it only breaks ties.
    lines, columns = linear_sum_assignment(together * (overlap.sum() + 1.0) + overlap, maximize=True)
    classes: dict[int, int | None] = {0: 0} | dict.fromkeys(clusters.tolist())
    classes |= dict(zip(clusters[lines].tolist(), (columns + 1).tolist(), strict=True))
    # Ids that were never predicted take the classes that are left, so that the file serves for other splits.
    free = iter(sorted(set(range(1, num_classes + 1)) - set(classes.values())))
    for cluster in range(1, max(num_classes, *classes) + 1):
        if cluster not in classes:
            classes[cluster] = next(free, None)
    return Matching("fit", classes), int(together[lines, columns].sum())


def _in_order_of_content(table: Table) -> np.ndarray:
    """The clusters, ordered by a hash of where they lie, so that no tie is broken by a cluster's number."""
    mixed = np.zeros(len(table.image), np.uint64)
    for column in (table.image, table.reference, table.reference_band, table.prediction_band, table.pixels):
        mixed = (mixed + column.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    hashes = np.zeros(MAX_ID + 1, np.uint64)
    np.add.at(hashes, table.prediction, mixed)
    clusters = np.unique(table.prediction[table.prediction > 0])
    return clusters[np.argsort(hashes[clusters])]


def _whole(value: Any, highest: int) -> int:
    """-1 unless it is a whole number from 0 to `highest`."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return -1
    return int(number) if number.is_integer() and 0 <= number <= highest and not isinstance(value, bool) else -1
