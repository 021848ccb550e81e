"""The builder: which photos and masks make each split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import datasets

from segdata.builders.imagenet_s.layout import export_files, standin_files
from segdata.builders.imagenet_s.lists import normal_id
from segdata.builders.imagenet_s.locating import MASK_FOLDERS, SPLITS, Found, locate
from segdata.builders.imagenet_s.photos import from_parquet, photo_id
from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.masks.classes import ClassRule
from segdata.masks.labels import Labels
from segdata.options import option
from segdata.preparing.builder import PAIR_FEATURES, Builder
from segdata.preparing.pairing import by_id, pair
from segdata.preparing.plan import Config, Job, Plan, RowFacts, StandIn
from segdata.preparing.samples import PairConverter, Sample
from segdata.store.manifest import Columns, Scoring

# In the order of SPLITS.
ROWS = {
    50: (752, 1682, 500, 64_431),
    300: (4097, 9088, 3000, 384_862),
    919: (12_419, 27_423, 9190, 1_183_322),
}
# The validation mIoU of PASS.
PUBLISHED = {
    "unsupervised": {50: 0.292, 300: 0.180, 919: 0.115},
    "distance_matching": {50: 0.396, 300: 0.251, 919: 0.156},
}


@dataclass(frozen=True)
class Options:
    masks_only: bool = option(False, "leave out the photos, which scoring does not need", remember=False)


class ImagenetS(Builder):
    NAME = "imagenet_s"
    LICENSE = "ImageNet's terms (non-commercial research); none is stated for the masks"
    CONFIGS = ("s50", "s300", "s919")
    FEATURES: ClassVar[dict[str, Any]] = PAIR_FEATURES | {
        # Ids pass 255, and torch refuses most operations on the uint16 that a 16-bit PNG would give.
        "mask": datasets.Image(mode="I"),
        "label": datasets.Value("int32"),
        "wnid": datasets.Value("string"),
    }
    OPTIONS = Options
    SLOW_PLAN = True
    SCORING_OPTIONS: ClassVar[dict[str, Any]] = {"masks_only": True}
    UNSCORABLE: ClassVar[dict[str, str]] = {
        "test": "The masks of ImageNet-S `test` are not public, and its server has closed. Score `validation`.",
        "train": "ImageNet-S `train` has no masks. Score `validation` or `train_semi`.",
    }

    locate = staticmethod(locate)
    export = staticmethod(export_files)

    @classmethod
    def plan(cls, job: Job, found: Found) -> Plan:
        lists = found.lists
        entries = [*found.photos, *from_parquet(job, found.shards, found.wants)]
        photos = by_id(entries, job.report, lambda entry: str(photo_id(entry.name)))
        masks = by_id(found.masks, job.report, lambda entry: normal_id(entry.stem))
        labels = {wnid: label for label, wnid in enumerate(lists.wnids, 1)}
        filed = lists.filed | {
            "train": {id_: found.train_classes[id_[:9]] for id_ in photos if id_[:9] in found.train_classes}
        }

        def labelled(samples: Iterable[Sample], wnids: dict[str, str]) -> Iterator[Sample]:
            return (replace(one, columns={"label": labels[wnids[one.id]], "wnid": wnids[one.id]}) for one in samples)

        splits = [split for split in SPLITS if split in found.splits and _is_at_hand(job, split, filed[split], photos)]
        samples = {split: labelled(_samples(job, split, filed[split], photos, masks), filed[split]) for split in splits}
        published = [
            {
                "system": "PASS",
                "when": {"split": "validation", "supervision": kind},
                "scores": {"miou": mious[found.classes]},
            }
            for kind, mious in PUBLISHED.items()
            if not job.own_data
        ]
        scoring = Scoring(
            "luss_eval",
            "validation",
            {"num_classes": len(labels)},
            published=published,
        )
        expected = {split: rows for split, rows in zip(SPLITS, ROWS[found.classes], strict=True) if split in splits}
        config = Config(
            name=str(job.config),
            recipe="1",
            scoring=scoring,
            labels=Labels(lists.class_names, ignored=[1000], background=0, ignore_index=1000),
            columns=Columns(label="label"),
            expected=expected,
            complete=lists.official,
        )
        rule = ClassRule(len(labels))
        convert = PairConverter(rule, size_mismatch="warning")

        def check(rows: list[RowFacts]) -> None:
            for row in rows:
                wnid = filed[row.split][row.id]
                if labels[wnid] not in row.class_pixels:
                    job.report.warning("class absent", masks[row.id].path, f"does not hold its class, {wnid}.")
            _refuse_if_common(
                job,
                "class absent",
                len(rows),
                "lack their class. They are of another config, whose ids differ.",
            )
            _refuse_if_common(
                job,
                "sizes differ",
                len(rows),
                "differ in size from their photos. This ImageNet is a resized copy.",
            )

        return Plan(config, dict(samples), convert, rule, parts={"train_semi": "train"}, check=check)

    @classmethod
    def standin(cls, folder: Path) -> StandIn:
        return StandIn.write(folder, standin_files(), score_options={"match": "fit", "supervision": "unsupervised"})


def _is_at_hand(job: Job, split: str, ids: dict[str, str], photos: dict[str, Entry]) -> bool:
    """`test` and `train_semi` join the default splits only if their photos are there."""
    held = sum(id_ in photos for id_ in ids)
    if job.options.masks_only or (held and (held == len(ids) or split != "train_semi" or job.splits)):
        return True
    if job.splits or split == "validation":
        part = "training" if split.startswith("train") else "validation"
        raise DataError(
            f"The sources hold no photo of {split}. Add ImageNet's {part} photos with --source, "
            "or choose with --splits or --masks-only."
        )
    if held or (split == "test" and ids):
        job.report.warning(
            "left out", split, f"is not prepared, as only {held:,} of its {len(ids):,} photos are at hand."
        )
    return False


def _samples(
    job: Job, split: str, ids: dict[str, str], photos: dict[str, Entry], masks: dict[str, Entry]
) -> Iterable[Sample]:
    if job.options.masks_only:
        return [Sample(id_, None, masks[id_]) for id_ in sorted(ids) if id_ in masks]
    if split in MASK_FOLDERS:
        return pair(ids, photos, masks, job.report)
    return (Sample(id_, photos[id_], None, in_place=split == "train") for id_ in sorted(ids) if id_ in photos)


def _refuse_if_common(job: Job, kind: str, masks: int, meaning: str) -> None:
    """A few such masks are known in the real data. Many mean a wrong copy."""
    count = sum(finding.kind == kind for finding in job.report.findings)
    if count > max(1, masks // 10):
        job.report.error(kind, f"{count:,} of {masks:,} masks", meaning)
