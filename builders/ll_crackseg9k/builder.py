"""The builder of both configs."""

from dataclasses import dataclass
from pathlib import Path

import datasets

from segdata.builders import darkening
from segdata.builders.cracknex import LAYOUTS, PROTOCOLS, CrackFiles, export_files, paired_splits, recognise
from segdata.builders.ll_crackseg9k.origins import UNKNOWN, origin_of
from segdata.builders.ll_crackseg9k.rows import CrackConverter
from segdata.builders.ll_crackseg9k.selection import Selection, select
from segdata.builders.ll_crackseg9k.standin import write_standin
from segdata.builders.ll_crackseg9k.volumes import Volumes, check_archives, locate_volumes, paired
from segdata.errors import DataError
from segdata.masks.binary import BinaryRule
from segdata.masks.labels import Labels
from segdata.options import option
from segdata.preparing.builder import PAIR_FEATURES, Builder
from segdata.preparing.plan import Config, Job, Plan, StandIn
from segdata.store.manifest import Columns, Scoring

V4_PAIRS = 9159
ORIGINAL_ROWS = {"train": 9000, "test": 1500}
THRESHOLD = 0.5
SCORING = Scoring("cracknex_eval", group="source", unit="photo", protocols=PROTOCOLS)


@dataclass(frozen=True)
class Options:
    threshold: float | None = option(None, f"cut soft masks at this fraction of full scale ({THRESHOLD} for rebuilt)")


class LlCrackseg9k(Builder):
    NAME = "ll_crackseg9k"
    LICENSE = "CC0-1.0, with parts for non-commercial research only"
    CONFIGS = ("rebuilt", "original")
    FEATURES = PAIR_FEATURES | {"source": datasets.Value("string"), "photo": datasets.Value("string")}
    OPTIONS = Options
    SLOW_PLAN = True

    @classmethod
    def locate(cls, job: Job) -> Volumes | CrackFiles:
        if job.config != "original":
            return locate_volumes(job)
        files = recognise(job.sources.files)
        if not (files.photos and files.masks):
            raise DataError(
                "The original ll_CrackSeg9k was never published, so --source must give its authors' copy, "
                f"with photos and masks. {LAYOUTS} Without one, use --config rebuilt."
            )
        job.sources.require_recognised(files.entries, LAYOUTS)
        return files

    @classmethod
    def plan(cls, job: Job, found: Volumes | CrackFiles) -> Plan:
        return _rebuilt(job, found) if isinstance(found, Volumes) else _original(job, found)

    export = staticmethod(export_files)

    @classmethod
    def standin(cls, folder: Path) -> StandIn:
        return write_standin(folder, BinaryRule(THRESHOLD))


def _rebuilt(job: Job, found: Volumes) -> Plan:
    rule = BinaryRule(THRESHOLD if job.options.threshold is None else job.options.threshold)
    check_archives(job, found)
    samples = paired(job, found)
    chosen = select(samples, rule, job.workers, job.report)
    if len(samples) != V4_PAIRS and not job.own_data:
        job.report.warning("incomplete", "The source", f"has {len(samples):,} pairs, and V4 has {V4_PAIRS:,}.")
    if unknown := [sample.id for sample in samples if origin_of(sample.id).source == UNKNOWN]:
        message = f"is one of {len(unknown):,} names that reveal no photo, so crops may lie in both splits."
        job.report.warning("unknown source", unknown[0], message)
    config = Config(
        name="rebuilt",
        recipe=f"rebuilt-1,threshold={rule.threshold},synthetic-dark={darkening.RECIPE}",
        scoring=SCORING,
        labels=Labels.binary("crack"),
        columns=Columns(groups=("photo",)),
        complete=len(samples) == V4_PAIRS,
        caveats=[
            "This is segdata's rebuilt ll_CrackSeg9k: its scores do not compare with the paper's.",
            "The darkness is synthetic, and may flatter a model.",
        ],
        notes=_notes(chosen, len(samples)),
    )
    tasks = {split: [(sample, split == "test") for sample in part] for split, part in chosen.splits.items()}
    return Plan(config, dict(tasks), CrackConverter(rule), rule)


def _notes(chosen: Selection, pairs: int) -> list[str]:
    train, test = ({origin_of(sample.id).source for sample in part} for part in chosen.splits.values())
    notes = [
        f"{len(chosen.crack_free):,} crack-free images of {pairs:,} were left out.",
        f"Crops of a photo share a split, as do {chosen.copies:,} pairs of copies from different photos.",
    ]
    if one_sided := sorted(train - test):
        notes.append(f"These sources could not be divided, and are in train only: {', '.join(one_sided)}.")
    return notes


def _original(job: Job, found: CrackFiles) -> Plan:
    rule = BinaryRule(job.options.threshold)
    config = Config(
        name="original",
        recipe=f"original-1{f',threshold={rule.threshold}' if rule.threshold else ''},synthetic-dark=authors",
        scoring=SCORING,
        labels=Labels.binary("crack"),
        columns=Columns(groups=("photo",)),
        expected=ORIGINAL_ROWS,
        caveats=[
            "This is a copy supplied as the authors' original ll_CrackSeg9k. No checksum of theirs is known.",
            "The darkness is synthetic, made by the authors' network, and may flatter a model.",
        ],
    )
    splits = paired_splits(found, job.report)
    tasks = {split: [(sample, False) for sample in part] for split, part in splits.items()}
    return Plan(config, dict(tasks), CrackConverter(rule), rule)
