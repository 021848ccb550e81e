"""The options of `semantic_eval`, and the numbering of the classes that they give."""

from dataclasses import dataclass, replace
from typing import Any

from segdata.errors import UsageError
from segdata.masks.label_files import LABELS_HELP, read_labels
from segdata.masks.labels import Labels
from segdata.metrics.classes.class_sums import ABSENT_RULES
from segdata.metrics.classes.metric import ClassFileOptions, MatchOptions
from segdata.metrics.classes.numbering import ID_KINDS, Numbering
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


def numbering_of(options: SemanticOptions, dataset_labels: Labels | None) -> Numbering | None:
    """None until the options say what the classes are."""
    labels = None if options.labels is None else read_labels(options.labels)
    if dataset_labels is not None:
        return _numbering_of_dataset(options, labels or dataset_labels, dataset_labels)
    if labels is None and options.num_classes is None:
        return None
    if labels is not None and options.num_classes not in (None, len(labels)):
        raise UsageError(
            f"The labels have {len(labels):,} classes, and not {options.num_classes:,}. Give one of them. "
            "In `compute`, `num_classes=None` takes back the one that `evaluate.load` was given."
        )
    return Numbering(
        labels or Labels.numbered(options.num_classes or 0),
        ignore_index=options.ignore_index,
        reduce_zero_label=options.reduce_zero_label,
        reference_ids=options.reference_ids,
        prediction_ids=options.prediction_ids,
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
    return Numbering(labels, reduce_zero_label=False, reference_ids="index", prediction_ids=options.prediction_ids)
