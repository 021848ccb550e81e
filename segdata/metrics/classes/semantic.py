"""`semantic_eval`: the standard scores for any masks of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from segdata.common.digests import json_digest
from segdata.errors import DataError, UsageError, listing
from segdata.masks.class_ids import COLOUR_CODED, COLOUR_OR_ID, INVALID, RGB
from segdata.masks.class_lookup import IGNORED, as_packed_ids
from segdata.masks.label_files import LABELS_HELP, read_labels
from segdata.masks.labels import Labels
from segdata.masks.logits import reduce_logits
from segdata.masks.reading import Mask
from segdata.metrics.classes import numbering
from segdata.metrics.classes.boundary import Boundary
from segdata.metrics.classes.class_sums import ABSENT_RULES, image_miou, summed_by_class
from segdata.metrics.classes.matching import Matching, match_by_pixels
from segdata.metrics.classes.metric import ClassFileOptions, ClassMetric, MatchOptions
from segdata.metrics.classes.mix_ups import Reading
from segdata.metrics.classes.numbering import ID_KINDS, Numbering
from segdata.metrics.classes.pair_counts import Confusion, with_new_ids
from segdata.metrics.classes.standard_scores import StandardScores
from segdata.metrics.classes.views import commonest_confusions
from segdata.metrics.groups import Pair
from segdata.metrics.rows import Finished, Row
from segdata.options import option


# Pairs are counted by their raw ids, so all of these can be given last, or changed after a refusal.
@dataclass(frozen=True)
class _LabelOptions:
    num_classes: int | None = option(None, "K, for classes with the ids 0 to K-1", counting=False)
    labels: Any = option(None, LABELS_HELP, file=True, counting=False)
    ignore_index: int | None = option(None, "the id of the references' ignored pixels, such as 255", counting=False)
    reduce_zero_label: bool | None = option(
        None, "in the references 0 and 255 are ignored, and the classes start at 1", counting=False
    )
    absent: str = option(
        "skip",
        "a class in neither mask is left out (skip) or scores 0 (zero); or any that no reference holds is left out",
        choices=ABSENT_RULES,
        counting=False,
    )
    prediction_ids: str | None = option(
        None, "predictions hold an argmax's index (default), or the ids of the labels", choices=ID_KINDS, counting=False
    )
    reference_ids: str | None = option(
        None, "references hold the stored ids of the labels (default), or indices", choices=ID_KINDS, counting=False
    )


@dataclass(frozen=True)
class SemanticOptions(ClassFileOptions, MatchOptions, _LabelOptions):
    match: Any = option(
        None, "match clusters to classes: fit (one to one), majority, none, or a match.json", file=True, counting=False
    )


class SemanticMetric(ClassMetric):
    """mIoU, pixel accuracy and their companions. Its card, cards/metrics/semantic_eval.md, defines them."""

    NAME = "semantic_eval"
    OPTIONS = SemanticOptions
    SCORES = (StandardScores,)
    MATCH_METHODS = ("fit", "majority")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.absent = self.options.absent
        self.band_ratio = next((group.options.band_ratio for group in self.groups if isinstance(group, Boundary)), None)
        if self.band_ratio and self.options.match == "majority":
            raise UsageError(
                'Clusters that "majority" joins have no boundary between them, which is known too late for boundary '
                "scores. Score once without those, with `save_match`, and then give that file as `match`."
            )
        if self.options.prediction_ids == "stored" and self.options.match not in (None, "none"):
            raise UsageError("A matching gives each predicted id its class. Leave `prediction_ids` out.")

    def find_labels(self) -> Labels | None:
        self.numbering = _numbering_of(self.options, self.dataset_labels)
        return None if self.numbering is None else self.numbering.labels()

    def counting_options(self) -> dict[str, Any]:
        # A group that counts for itself does so by class, so the classes cannot change behind it.
        if any(not isinstance(group, Boundary) for group in self.added):
            return super().counting_options() | {"labels": self.numbering, "match": self.matching}
        return super().counting_options()

    def scoring_options(self) -> dict[str, Any]:
        labels = self._known().labels()
        if len(labels.scored) == len(labels):
            return {"num_classes": len(labels), "absent": self.absent}
        names = ["ignore" if value in labels.ignored else "scored" for value in labels.values]
        return {"labels": names, "absent": self.absent}

    def definitions(self) -> dict[str, Any]:
        """Any other id is ignored or refused, so the scored classes' ids say all there is. Names are not measured."""
        labels = self._known().labels()
        by_index = labels.are_colours or self._known().reference_ids == "index"
        ids = labels.scored if by_index else [cast(int, labels.values[index]) for index in labels.scored]
        is_range = ids == list(range(ids[0], ids[-1] + 1))
        shown = f"{ids[0]}-{ids[-1]}" if is_range else json_digest(ids)
        return super().definitions() | {"classes": len(ids), "ids": shown, "absent": self.absent}

    def reduce_logits(self, logits: Any, reference: Mask) -> Mask:
        are_classes = self.options.match in (None, "none") and self.options.prediction_ids != "stored"
        classes = len(self.labels) if self.labels is not None and are_classes else None
        return reduce_logits(logits, reference.values.shape[:2], num_classes=classes)

    def finish(self, rows: list[Row]) -> Finished:
        labels = self._known().labels()
        rows = _with_black_settled(rows, labels)
        confusion = Confusion.of([row.counts for row in rows])
        reading, run = self._known().reading(), Finished(rows)
        highest_id = len(labels) - 1 if labels.are_colours else cast(int, max(labels.values))
        self.check_depth(
            rows,
            highest_id if self.options.prediction_ids == "stored" else len(labels) - 1,
            len(labels) - 1 if self._known().reference_ids == "index" else highest_id,
        )
        if self.options.match in (None, "none"):
            run.caveats += self._known().check_mix_ups(confusion)
        reading = _with_white_as_foreground(reading, confusion, len(labels))
        self._check_references(rows, confusion, reading, labels)
        if matching := self._find_matching(confusion, reading, labels):
            reading = reading._replace(predictions=_without_unscored(matching.classes_by_id(), labels))
            run.system |= {"match": matching.source, "clusters": len(matching.classes)}
            run.details["match"] = matching.as_dict()
        self._check_predictions(rows, confusion, reading, matching)
        if matching:
            self.save_matching(matching)

        run.rows = [summed_by_class(row, reading, len(labels), self.band_ratio is not None) for row in rows]
        run.details["confusions"] = commonest_confusions(reading.by_class(confusion, len(labels)), len(labels))
        if self.options.labels is not None:
            run.details["class_names"] = list(labels.names)
        return run

    def classes(self, pair: Pair, row: Row | None = None) -> tuple[np.ndarray, np.ndarray]:
        if row is not None:
            references, predictions = row.held["reading"]
            predictions = predictions[row.held.get("new_ids", slice(None))]
        else:
            references, predictions = self._known().reading()
            if self.options.match in self.MATCH_METHODS:
                raise UsageError("These scores need each pixel's class at once. Give `match` as a saved matching.")
            if self.matching:
                predictions = self.matching.classes_by_id()
        return predictions.take(pair.prediction.values), references.take(pair.reference.values)

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        return image_miou(rows)

    def is_blank(self, row: Row) -> bool:
        background = self._known().plain_labels.background
        return all(index == background for index, _, reference, *_ in row.counts.tolist() if reference)

    def _known(self) -> Numbering:
        if self.numbering is None:
            raise UsageError(f"{self.NAME} needs the classes: give `num_classes`, or `labels` as a name or a file.")
        return self.numbering

    def _check_references(self, rows: list[Row], confusion: Confusion, reading: Reading, labels: Labels) -> None:
        ids = np.unique(confusion.reference)
        if faults := numbering.reference_faults(rows, confusion, reading, labels):
            others = f" References with such ids: {len(faults):,}." if len(faults) > 1 else ""
            raise DataError(f"{faults[0]}{self._known().unknown_references_advice(ids)}{others}")
        held = np.count_nonzero(reading.references[ids] >= 0)
        if not held:
            raise DataError("Every pixel of the references is ignored. Check `ignore_index` and `labels`.")
        if len(labels) == 2 and held == 1 and self.options.ignore_index in ids:
            raise DataError(
                f"Ignoring {self.options.ignore_index} leaves the references with one of their two classes, on which a "
                "blank prediction could be perfect. Leave `ignore_index` out."
            )

    def _find_matching(self, confusion: Confusion, reading: Reading, labels: Labels) -> Matching | None:
        if self.options.match not in self.MATCH_METHODS:
            return self.matching
        valid = confusion.where(confusion.prediction != INVALID)
        by_class = valid._replace(reference=reading.references[valid.reference])
        scored = by_class.where(by_class.reference >= 0)
        return match_by_pixels(self.options.match, scored, np.unique(valid.prediction), labels.scored)

    def _check_predictions(
        self, rows: list[Row], confusion: Confusion, reading: Reading, matching: Matching | None
    ) -> None:
        faults = numbering.prediction_faults(rows, confusion, reading)
        if faults and matching:
            raise DataError(
                f"Some predictions hold an id that the matching ({matching.source}) lacks:{listing(faults)}"
            )
        if faults:
            raise DataError(f"{self._known().unknown_predictions_advice(confusion)}{listing(faults)}")


def _numbering_of(options: SemanticOptions, dataset_labels: Labels | None) -> Numbering | None:
    labels = None if options.labels is None else read_labels(options.labels)
    if dataset_labels is not None:
        return _numbering_of_dataset(options, labels or dataset_labels, dataset_labels)
    if labels is None and options.num_classes is None:
        return None
    if labels is not None and options.num_classes not in (None, len(labels)):
        raise UsageError(f"The labels have {len(labels):,} classes, and not {options.num_classes:,}. Give one of them.")
    return Numbering(
        labels or Labels.numbered(options.num_classes or 0),
        options.ignore_index,
        options.reduce_zero_label,
        options.reference_ids,
        options.prediction_ids,
    )


def _numbering_of_dataset(options: SemanticOptions, named: Labels, labels: Labels) -> Numbering:
    """Its masks hold indices. Options that speak of ids mean those of its source."""
    for classes in (len(named), options.num_classes):
        if classes not in (None, len(labels)):
            raise UsageError(
                f"This dataset has {len(labels):,} classes of its own. Leave `labels` and `num_classes` out."
            )
    if options.reference_ids == "stored" or (options.reduce_zero_label and 0 in labels.values):
        raise UsageError(
            "This dataset's masks already hold class indices. Leave `reference_ids` and `reduce_zero_label` out, "
            "or prepare it again with the right `labels`."
        )
    labels = replace(labels, names=named.names).ignoring(options.ignore_index)
    return Numbering(labels, None, False, "index", options.prediction_ids)


def _with_white_as_foreground(reading: Reading, confusion: Confusion, classes: int) -> Reading:
    """Masks of two classes are often saved as 0 and 255."""
    if classes != 2:
        return reading
    references, predictions = reading.references.copy(), reading.predictions.copy()
    if references[255] < IGNORED and set(confusion.reference.tolist()) <= {0, 255, INVALID}:
        references[255] = references[1]
    if predictions[255] < 0 and set(confusion.prediction.tolist()) <= {0, 255, INVALID}:
        predictions[255] = predictions[1]
    return Reading(references, predictions)


def _without_unscored(classes: np.ndarray, labels: Labels) -> np.ndarray:
    return np.where((classes >= 0) & ~np.isin(classes, labels.scored), np.int32(IGNORED), classes)


def _with_black_settled(rows: list[Row], labels: Labels) -> list[Row]:
    """A prediction that could be colours or R + 256*G, as an all-black one can, is what the run's others are."""
    marks = {row.prediction_encoding for row in rows}
    if COLOUR_OR_ID not in marks or COLOUR_CODED in marks or RGB not in marks:
        return rows
    ids = as_packed_ids(labels)
    return [with_new_ids(row, ids) if row.prediction_encoding == COLOUR_OR_ID else row for row in rows]
