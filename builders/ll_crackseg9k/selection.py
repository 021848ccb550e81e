"""Choosing the images that hold a crack, and dealing them 6 to 1 so that nothing related is on both sides."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from segdata.builders.ll_crackseg9k.origins import CRACK_FREE, origin_of
from segdata.common.components import connect
from segdata.common.workers import Workers
from segdata.errors import DataError
from segdata.leaks.fingerprints import Fingerprint, fingerprint
from segdata.leaks.copies import find_copies
from segdata.masks.binary import BinaryRule
from segdata.masks.reading import decode_mask
from segdata.preparing.findings import Report
from segdata.preparing.samples import Converted, Sample
from segdata.splits.stratified import hold_out

# Darkening shifts a similarity a little, and the audit of the result must still find nothing.
_MARGIN = 0.1


@dataclass
class Selection:
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    crack_free: list[Sample] = field(default_factory=list)
    # Pairs of images from different photos, by their names, that look the same.
    copies: int = 0


class _Survey(NamedTuple):
    report: Report
    mark: str | None
    has_crack: bool
    picture: Fingerprint | None


def select(samples: list[Sample], rule: BinaryRule, workers: Workers, report: Report) -> Selection:
    selection, kept, marks = Selection(), [], []

    def fingerprints() -> Iterator[Fingerprint]:
        surveys = workers.map(partial(_survey, rule), samples, "Looking for cracks and copies")
        for sample, survey in zip(samples, surveys, strict=True):
            report.findings += survey.report.findings
            marks.append((sample.id, survey.mark))
            if survey.picture:
                kept.append(sample)
                yield survey.picture
            elif not survey.report.broken:
                selection.crack_free.append(sample)
                if survey.has_crack:
                    report.warning(
                        "crack-free",
                        sample.id,
                        "is named crack-free and left out, but its mask is not empty.",
                    )
                elif origin_of(sample.id).source != CRACK_FREE:
                    report.warning("crack-free", sample.id, "has no crack at this threshold, and is left out.")

    copies = [(pair.first, pair.second) for pair in find_copies(fingerprints(), _MARGIN).pairs]
    rule.check_marks(marks, "masks")
    origins = [origin_of(sample.id) for sample in kept]
    firsts: dict[str, int] = {}
    crops = [(firsts.setdefault(origin.photo.casefold(), place), place) for place, origin in enumerate(origins)]
    groups = connect(len(kept), copies + crops).tolist()
    held = hold_out([sample.id for sample in kept], groups, [origin.source for origin in origins], 1 / 7)
    if not held and not report.broken:
        raise DataError(
            f"No test split can be made: {len(kept):,} of the {len(samples):,} images hold a crack, in "
            f"{len(set(groups)):,} unrelated group(s). Give more of CrackSeg9k, or check --threshold."
        )
    selection.splits["train"] = [sample for sample in kept if sample.id not in held]
    selection.splits["test"] = [sample for sample in kept if sample.id in held]
    selection.copies = sum(origins[first].photo != origins[second].photo for first, second in copies)
    return selection


def _survey(rule: BinaryRule, sample: Sample) -> _Survey:
    assert sample.image and sample.mask  # they come from `pair`
    checked, has_crack, picture = Converted({}, sample.id), False, None
    with checked.checking("bad mask", sample.mask.path):
        mask = rule.read(decode_mask(sample.mask.read()))
        checked.mark, has_crack = mask.mark, bool(mask.foreground.any())
    if has_crack and origin_of(sample.id).source != CRACK_FREE:
        with checked.checking("unreadable photo", sample.image.path):
            picture = fingerprint(sample.image.read())
    return _Survey(checked.report, checked.mark, has_crack, picture)
