"""What a folder's masks mean: by the options, by a file of labels beside them, or by their values."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from segdata.builders.folder.inferring import (
    IGNORED,
    has_one_class_a_split,
    infer_classes,
    is_binary_with_ignored,
    is_lossy_binary,
    refuse_1_apart_from_255,
    refuse_mostly_white,
    refuse_two_ids,
)
from segdata.builders.folder.options import Options
from segdata.builders.folder.survey import Survey, Value, survey_masks
from segdata.errors import DataError, UsageError
from segdata.files.entries import Entry, read_entry
from segdata.files.layouts import Pair
from segdata.maps.polygon_classes import Burning, classes_named
from segdata.masks.binary import BinaryRule
from segdata.masks.classes import ClassRule
from segdata.masks.label_files import read_labels
from segdata.masks.labels import Labels
from segdata.preparing.plan import Job
from segdata.preparing.tiles.cutting import burning_of, vector_files

# `export` writes this beside masks that hold class indices.
EXPORTED_LABELS = "segdata-labels.json"
# As labelme, CVAT, Roboflow and CamVid's copies name their lists of classes.
_LABEL_FILES = ("class_names.txt", "labelmap.txt", "_classes.csv", "class_dict.csv")
_LIKE_A_LABEL_FILE = re.compile(r"(class|label|id2label).*\.(txt|csv|tsv|json)", re.IGNORECASE)
# If this many masks of each split are binary, the rest are not read twice. One that differs is refused later.
_FIRST_LOOK = 64
_CLASSES_SHOWN = 6
# Some papers score a class of such a name, and some ignore it. "class 0" is the first of classes without names.
_MAYBE_UNLABELLED = ("void", "unlabeled", "unlabelled", "undefined", "unknown", "nodata", "no data", "class 0")


class Meaning(NamedTuple):
    labels: Labels
    rule: BinaryRule | ClassRule
    burning: Burning
    # How the masks are read, in a sentence or two.
    note: str


def choose_meaning(job: Job, pairs: Sequence[Pair]) -> Meaning:
    """What has one sensible reading is read, and the rest is refused with the options that settle it."""
    options: Options = job.options
    exported = exported_labels(job)
    if exported is not None and options.labels is None and options.num_classes is None and not _cuts(options):
        note = _describe(_as_indices(exported), "the export")
        return Meaning(exported, _rule_of_indices(exported, options), Burning(), note)
    labels, source = _stated_labels(job, pairs)
    burning = burning_of(pairs, options.label_field, labels, job.report)
    if labels is not None and not labels.is_binary and _cuts(options):
        raise UsageError(
            f"--foreground and --threshold make masks of one class, and the labels have {len(labels)}. Give one or "
            "the other."
        )
    if labels is not None and not _reads_as_binary(labels):
        return _of_classes(labels, source, options, burning, pairs)
    if _cuts(options) or not pairs:
        return _binary(labels, options.rule(), burning)
    return _by_values(job, pairs, labels, burning)


def _by_values(job: Job, pairs: Sequence[Pair], labels: Labels | None, burning: Burning) -> Meaning:
    """For masks of which nothing is known, or only that they are binary."""
    options: Options = job.options if labels is None else _with_values_of(labels, job.options)
    some = _some_of_each_split(pairs)
    survey = survey_masks(some, burning, job.workers)
    is_plain = options.background is None and options.ignore_index is None and not is_binary_with_ignored(survey)
    if is_plain and (len(survey.shown) == 2 or is_lossy_binary(survey)):
        refuse_mostly_white(survey)
    if is_lossy_binary(survey):
        return _binary(labels, options.rule(default_threshold=0.5), burning, "That undoes their lossy coding.")
    if len(_values(survey, options)) != 2 and len(some) < len(pairs):
        survey = survey_masks(pairs, burning, job.workers)
    if options.ignore_index is None and is_binary_with_ignored(survey):
        refuse_1_apart_from_255(survey)
        options = replace(options, ignore_index=IGNORED)
    values = _values(survey, options)
    if labels is None and options.background is None:
        refuse_two_ids(values)
    if labels is not None or len(values) <= 2:
        return _binary(labels, options.rule(), burning)
    if has_one_class_a_split(survey):
        remark = "Each split writes it with a value of its own. If those are different classes, give --labels."
        return _binary(labels, options.rule(), burning, remark)
    meaning = _of_classes(infer_classes(survey, options.ignore_index), "the masks' own values", options, burning, pairs)
    return meaning._replace(note=meaning.note + _naming_advice(meaning.labels, survey, job.sources.files))


def _naming_advice(labels: Labels, survey: Survey, entries: Sequence[Entry]) -> str:
    """For classes that were only counted. Other lists than `_LABEL_FILES` may be of images, or lack the background."""
    advice = ""
    if unused := [index for index in labels.scored if index not in survey.stored]:
        advice += f" No mask holds {len(unused):,} of these ids: to leave them out, list the others in --labels."
    for entry in entries:
        if _LIKE_A_LABEL_FILE.fullmatch(entry.name):
            return f"{advice} {entry.name} was not read: if it lists the classes, give it as --labels."
    return advice


def _some_of_each_split(pairs: Sequence[Pair]) -> list[Pair]:
    some = []
    for split in dict.fromkeys(pair.split for pair in pairs):
        of_split = [pair for pair in pairs if pair.split == split]
        some += of_split[:: max(1, len(of_split) // _FIRST_LOOK)]
    return some


def exported_labels(job: Job) -> Labels | None:
    """None unless the source is an export."""
    for entry in job.sources.files:
        if entry.name == EXPORTED_LABELS:
            try:
                return msgspec.json.decode(read_entry(entry), type=Labels)
            except msgspec.MsgspecError as error:
                raise DataError(f"is not as `segdata export` wrote it ({error}). Delete it.", entry.path) from None
    return None


def _cuts(options: Options) -> bool:
    """Whether an option makes the masks binary, whatever they hold."""
    return options.foreground is not None or options.threshold is not None


def _stated_labels(job: Job, pairs: Sequence[Pair]) -> tuple[Labels | None, str]:
    """The labels that an option or a file states, and which that was."""
    options: Options = job.options
    if isinstance(options.labels, dict) and "names" in options.labels:
        return msgspec.convert(options.labels, Labels), "--labels"  # `Labels`, as the store remembers them
    if options.labels is not None:
        return read_labels(options.labels), "--labels"
    if options.num_classes is not None:
        return Labels.binary() if options.num_classes <= 2 else Labels.numbered(options.num_classes), "--num-classes"
    if names := [name for name in classes_named(vector_files(pairs), options.label_field) if name != "background"]:
        return Labels(["background", *names], background=0), "the polygons"
    if _cuts(options):
        return None, ""
    if (entry := _label_file(job.sources.files)) is not None:
        return read_labels(entry), entry.name
    if pairs and all("_gtfine_label" in pair.mask.name.lower() for pair in pairs):
        return read_labels("cityscapes"), "the names of Cityscapes' files"
    return None, ""


def _label_file(entries: Sequence[Entry]) -> Entry | None:
    """Each split may have a copy."""
    found = [entry for entry in entries if entry.name.lower() in _LABEL_FILES]
    if len({read_entry(entry) for entry in found}) > 1:
        raise DataError(f"{found[0].path} and other files list different classes. Choose one with --labels.")
    return found[0] if found else None


def _reads_as_binary(labels: Labels) -> bool:
    """The binary rule takes 1 and 255 alike as the foreground, and knows one ignored value."""
    ignored = _ignored_values(labels)
    has_one_id_at_most = len(ignored) <= 1 and all(isinstance(value, int) for value in ignored)
    return labels.is_binary and has_one_id_at_most and not labels.ignore_unlisted


def _ignored_values(labels: Labels) -> list[int | tuple[int, int, int]]:
    # labelme lists -1, which its pictures hold as 255.
    return [value for value in labels.ignored if value != -1]


def _with_values_of(labels: Labels, options: Options) -> Options:
    if options.background is None and labels.values[0] != 0:
        options = replace(options, background=labels.values[0])
    if options.ignore_index is None and _ignored_values(labels):
        options = replace(options, ignore_index=_ignored_values(labels)[0])  # type: ignore[arg-type]
    return options


def _values(survey: Survey, options: Options) -> list[Value]:
    """The values that are not ignored. An optimiser gives each file a palette of its own, so colours count too."""
    stored = [value for value in survey.stored if value != options.ignore_index]
    return list(survey.shown) if len(survey.shown) < len(stored) else list(stored)


def _binary(labels: Labels | None, rule: BinaryRule, burning: Burning, remark: str = "") -> Meaning:
    name = "foreground" if labels is None else labels.names[1]
    note = f"The masks have one class, {name}, against the background."
    if rule.threshold is not None:
        note += f" They are cut at {rule.threshold:g} of full scale."
    elif rule.foreground is not None:
        note += f" It is the value {rule.foreground}, and all else is background."
    if rule.ignore_index is not None:
        note += f" Pixels of {rule.ignore_index} are ignored."
    return Meaning(Labels.binary(name), rule, burning, f"{note} {remark}".strip())


def _of_classes(labels: Labels, source: str, options: Options, burning: Burning, pairs: Sequence[Pair]) -> Meaning:
    if pairs and all("trainids" in pair.mask.stem.lower() for pair in pairs):
        # Such files hold the classes' indices, and not the ids that the labels list.
        labels = Labels(labels.names, ignored=[IGNORED], background=labels.background)
    if options.background is not None:
        value = options.background if isinstance(options.background, int) else tuple(options.background)
        if value not in labels.values:
            raise UsageError(f"--background is {options.background}, which is no class's value.")
        labels = replace(labels, background=labels.values.index(value))
    # By the field's custom, where 255 is past the last class.
    if not labels.are_colours and max(labels.values) < IGNORED and not labels.ignore_unlisted:  # type: ignore[operator]
        labels = labels.ignoring(IGNORED)
    rule = ClassRule(labels, options.palette, options.ignore_index, bool(options.eight_bit))
    return Meaning(rule.labels, rule, burning, _describe(rule.labels, source) + _ignoring_advice(rule.labels))


def _ignoring_advice(labels: Labels) -> str:
    """About the first scored class that may stand for unlabelled pixels."""
    for index in labels.scored:
        name = labels.names[index]
        if index != labels.background and name.strip("_").casefold() in _MAYBE_UNLABELLED:
            id_ = index if labels.are_colours else labels.values[index]
            shown = repr(name) if labels.has_names else f"Id {id_}"
            return f" {shown} is scored as a class: if it marks unlabelled pixels, give --ignore-index {id_}."
    return ""


def _rule_of_indices(labels: Labels, options: Options) -> BinaryRule | ClassRule:
    if labels.is_binary:
        return BinaryRule(ignore_index=labels.ignore_index)
    return ClassRule(_as_indices(labels), options.palette, options.ignore_index, eight_bit=True)


def _as_indices(labels: Labels) -> Labels:
    return Labels(labels.names, ignored=[labels.ignore_index], ignore_index=labels.ignore_index)


def _describe(labels: Labels, source: str) -> str:
    names = ", ".join(labels.names[:_CLASSES_SHOWN]) + (", ..." if len(labels) > _CLASSES_SHOWN else "")
    note = f"The masks have {len(labels):,} classes, from {source}: {names}"
    note += "" if note.endswith(".") else "."
    if labels.ignore_unlisted:
        return f"{note} Every other value is ignored."
    if ignored := _ignored_values(labels):
        return f"{note} Pixels of {' and '.join(map(str, ignored))} are ignored."
    return note
