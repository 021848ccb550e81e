"""Carrying out a plan: convert and check every sample, and write the shards."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from segdata.common.digests import set_digest, stable_int
from segdata.errors import DataError, require_choice
from segdata.masks.labels import Labels
from segdata.preparing.findings import Report
from segdata.preparing.plan import Config, Job, Plan, Regrouping, RowFacts
from segdata.store.manifest import ConfigRecord, SplitRecord
from segdata.store.reading import read_rows
from segdata.store.shards import ShardWriter


class _SplitWriter:
    """Measures a split, and writes it unless there is no folder."""

    def __init__(self, folder: Path | None, split: str, schema: Any, labels: Labels) -> None:
        self._labels = labels
        self._shards = ShardWriter(folder, split, schema) if folder else None
        self._record, self._content = SplitRecord(), 0
        self._class_pixels: Counter[int] = Counter()

    def add(self, row: dict[str, Any], facts: RowFacts) -> None:
        record = self._record
        record.rows += 1
        record.photos += facts.has_photo
        self._content += facts.content
        if facts.class_pixels:
            record.masks += 1
            record.foreground.append(
                sum(
                    n
                    for label, n in facts.class_pixels.items()
                    if label not in (self._labels.background, self._labels.ignore_index)
                )
            )
            self._class_pixels.update(facts.class_pixels)
            if not self._labels.is_binary:
                record.row_class_pixels.append(facts.class_pixels)
        if self._shards:
            self._shards.add(row)

    def finish(self) -> SplitRecord:
        record = self._record
        record.digest = set_digest([self._content])
        record.class_pixels = {str(label): count for label, count in sorted(self._class_pixels.items())}
        record.shards = self._shards.finish() if self._shards else []
        return record


def carry_out(plan: Plan, job: Job, schema: Any, folder: Path | None) -> dict[str, ConfigRecord]:
    """The configs that were made. Faults go to the job's report. With no folder, nothing is written."""
    report = job.report
    for split in job.splits:
        require_choice("split", split, plan.samples)
    splits: dict[str, SplitRecord] = {}
    first_split: dict[str, str] = {}
    all_facts: list[RowFacts] = []
    for split, samples in plan.samples.items():
        if job.splits and split not in job.splits:
            continue
        writer, marks = _SplitWriter(folder, split, schema, plan.config.labels or Labels.binary()), []
        for done in job.workers.map(plan.convert, samples, f"{job.name} {split}", plan.config.expected.get(split)):
            id_ = done.row["id"]
            if id_ in first_split and split not in plan.supersets:
                done.report.error("doubled id", done.file, f"has the id {id_}, which is in {first_split[id_]} already.")
            first_split.setdefault(id_, split)
            report.findings += done.report.findings
            content = stable_int(ascii(id_), *(part for item in sorted(done.digests.items()) for part in item))
            facts = RowFacts(id_, split, done.class_pixels, content, done.row.get("image") is not None, done.note)
            if not done.report.broken:
                writer.add(done.row, facts)
            if done.mark is not None:
                marks.append((done.file, done.mark))
            if plan.regroup or facts.class_pixels:
                all_facts.append(facts)
        splits[split] = writer.finish()
        _check_marks(plan, marks, split, report)
    if not first_split and not report.broken:
        report.error("no samples", job.name, "has no samples in what was given. Check the source.")
    if plan.check:
        plan.check([facts for facts in all_facts if facts.class_pixels])
    configs = {plan.config.name: _record(plan.config, splits, job)}
    if plan.regroup and not report.broken and (again := plan.regroup(all_facts)):
        dealt = _deal(again, splits, all_facts, schema, folder)
        configs[again.config.name] = _record(again.config, dealt, job)
        configs[again.config.name].complete &= configs[plan.config.name].complete and not job.splits
    return configs


def _check_marks(plan: Plan, marks: list[tuple[str, str]], split: str, report: Report) -> None:
    try:
        if plan.rule:
            plan.rule.check_marks(marks, "masks")
    except DataError as error:
        report.error("mask values", f"{split}:", str(error))


def _deal(
    again: Regrouping, splits: dict[str, SplitRecord], facts: list[RowFacts], schema: Any, folder: Path | None
) -> dict[str, SplitRecord]:
    writers = {
        split: _SplitWriter(folder, split, schema, again.config.labels or Labels.binary()) for split in again.splits
    }
    split_of = {id_: split for split, ids in again.splits.items() for id_ in ids}
    shards = [shard for record in splits.values() for shard in record.shards]
    rows: Iterable[dict[str, Any]] = read_rows(folder, shards) if folder else ({} for _ in facts)
    for row, known in zip(rows, facts, strict=True):
        if known.id in split_of:
            changes = {column: values.get(known.id) for column, values in again.columns.items()}
            writers[split_of[known.id]].add(row | changes, known)
    return {split: writer.finish() for split, writer in writers.items()}


def _record(config: Config, splits: dict[str, SplitRecord], job: Job) -> ConfigRecord:
    record = ConfigRecord(config.recipe, config.scoring, {name: s for name, s in splits.items() if s.rows})
    record.labels, record.columns, record.basis = config.labels or Labels.binary(), config.columns, config.basis
    record.caveats, record.notes = config.caveats, config.notes
    record.own_data = job.own_data or config.own_data
    record.redistributable = config.redistributable
    if job.own_data:
        return record
    record.complete = config.complete
    for split, expected in config.expected.items():
        if job.splits and split not in job.splits:
            continue
        found = splits.get(split, SplitRecord())
        found.expected = expected
        if found.rows != expected:
            record.complete = False
            job.report.warning(
                "incomplete", split, f"has {found.rows:,} sound rows, and the benchmark has {expected:,}."
            )
    return record
