"""Check a prepared dataset, or a copy that you have."""

from functools import partial
from typing import Any

from segdata.commands.prepare import extra_options as extra_options
from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.files.tree import Sources
from segdata.masks.reading import decoding, open_image
from segdata.options import Names, Paths, as_list, make_options
from segdata.preparing.findings import Finding, Report
from segdata.preparing.plan import Job
from segdata.preparing.registry import find_builder
from segdata.preparing.samples import Converted
from segdata.store.manifest import ConfigRecord
from segdata.store.paths import dataset_folder
from segdata.store.reading import REPAIR, Prepared, cell_bytes, read_manifest, shard_fault


def validate(
    dataset: str,
    config: str | None = None,
    source: Paths | None = None,
    splits: Names | None = None,
    *,
    name: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Every finding about the prepared dataset, or about `source`. `ok` is false if any is an error."""
    pool = Workers(workers, scheduler)
    if as_list(source):
        builder = find_builder(dataset)
        with Sources(source) as sources:
            request = (builder.NAME, name or dataset, builder.resolve_config(config), as_list(splits))
            job = Job(*request, make_options(builder.OPTIONS, options), sources, pool)
            report, configs = job.report, builder.build(job, builder.locate(job), None)
    elif given := [key for key, value in options.items() if value is not None]:
        raise UsageError(f"{given[0]} says how to read a source, and no --source is given.")
    else:
        report, configs = _check_store(name or dataset, config, as_list(splits), pool)
    return {
        "dataset": name or dataset,
        "checked": "source" if as_list(source) else "store",
        "ok": not report.broken,
        "complete": all(record.complete for record in configs.values()),
        "rows": {key: {split: held.rows for split, held in r.splits.items()} for key, r in configs.items()},
        "findings": report.as_dicts(),
    }


def _check_store(
    name: str, config: str | None, splits: list[str], pool: Workers
) -> tuple[Report, dict[str, ConfigRecord]]:
    manifest, report = read_manifest(name), Report()
    if manifest is None or config not in (None, *manifest.configs):
        find_builder(name).resolve_config(config)
        raise UsageError(f"{config or name} is not prepared. Prepare it, or name a copy with --source.")
    configs = {key: record for key, record in manifest.configs.items() if config in (None, key)}
    for key, record in configs.items():
        data = Prepared(dataset_folder(name), manifest, key)
        if not record.complete:
            report.warning("incomplete", f"{name} {key}", "is not the whole benchmark: its card has the counts.")
        for split in splits or record.splits:
            shards = data.split(split).shards
            faults = list(pool.map(partial(shard_fault, data.folder), shards, chunk=1))
            for shard, fault in zip(shards, faults, strict=True):
                if fault:
                    report.error(f"{fault} file", str(data.folder / shard.file), f"is {fault}. {REPAIR}")
            if not any(faults):
                for findings in pool.map(_check_row, data.rows(split), f"{name} {split}", data.split(split).rows):
                    report.findings += findings
    return report, configs


def _check_row(row: dict[str, Any]) -> list[Finding]:
    """Photos that were left in their folders are not under the checksums, so every picture is decoded."""
    checked = Converted(row, row["id"])
    for column, cell in row.items():
        if isinstance(cell, dict):
            with checked.checking("unreadable picture", f"The {column} of {row['id']}"):
                data = cell_bytes(cell)
                with decoding():
                    open_image(data).load()
    return checked.report.findings


def render(result: dict[str, Any]) -> str:
    report = Report([Finding(**finding) for finding in result["findings"]])
    verdict = "broken" if not result["ok"] else "sound" if result["complete"] else "sound, and incomplete"
    counts = "; ".join(
        f"{config} ".removeprefix("default ") + ", ".join(f"{split} {rows:,}" for split, rows in splits.items())
        for config, splits in result["rows"].items()
    )
    return f"{report}\nThe {result['checked']} of {result['dataset']} is {verdict}. Rows: {counts or 'none'}.".lstrip()
