"""`prepare`: from sources to a checked dataset in the store."""

import dataclasses
import os
from typing import Any

from segdata.common.digests import json_digest
from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, warn
from segdata.files.tree import Sources
from segdata.options import as_list, declared, make_options
from segdata.preparing.builder import Builder, unmade_config
from segdata.preparing.losses import refuse_losses
from segdata.preparing.plan import Job
from segdata.preparing.registry import builder_names, find_builder
from segdata.store.card import foreground_share, render_card
from segdata.store.manifest import ConfigRecord, Manifest
from segdata.store.paths import CARD, PACKAGE, dataset_folder
from segdata.store.reading import DamagedStore, read_manifest, shard_fault
from segdata.store.writing import commit, staging, sweep


def prepare_unlinked(
    dataset: str,
    config: str | None,
    source: Any,
    splits: Any,
    name: str | None,
    replace: bool,
    workers: Workers,
    options: dict[str, Any],
) -> dict[str, Any]:
    builder = find_builder(dataset)
    name = _checked_name(name or dataset, builder)
    config = builder.resolve_config(config)
    given = {key: value for key, value in options.items() if value is not None}
    make_options(builder.OPTIONS, options)
    with staging(name) as staged:
        previous = _previous(name, builder)
        replaced = _replaced(previous, builder, config)
        last = None if replace and as_list(source) else next(iter(replaced.values()), None)
        paths, chosen = as_list(source), as_list(splits)
        if last is not None:
            if previous and not (paths or chosen or given) and _sources_are_gone(previous, last):
                return _summary(previous, replaced, "unchanged", [])
            paths, chosen, given = paths or last.sources, chosen or last.chosen_splits, last.options | given
        with Sources(paths, staged) as sources:
            job = Job(builder.NAME, name, config, chosen, make_options(builder.OPTIONS, given), sources, workers)
            found = builder.locate(job)
            stamp = builder.stamp(job)
            if previous and last and last.stamp == stamp and _is_sound(previous, replaced, builder):
                _require_config(job, replaced)
                sweep(previous)
                return _summary(previous, replaced, "unchanged", [])
            built = staged / "built"
            built.mkdir()
            made = builder.build(job, found, built)
        job.report.stop_if_broken(name)
        _require_config(job, made)
        if not replace:
            refuse_losses(name, replaced, made, built)
        remembered = {key: value for key, value in dataclasses.asdict(job.options).items() if key in given}
        for record in made.values():
            record.sources, record.chosen_splits, record.stamp = sources.paths, chosen, stamp
            record.downloads = job.downloads
            record.options = {key: v for key, v in remembered.items() if declared(job.options)[key].remember}
        kept = {key: r for key, r in previous.configs.items() if key not in replaced} if previous else {}
        configs = {key: (kept | made)[key] for key in builder.CONFIGS if key in kept | made}
        manifest = Manifest(name, builder.NAME, builder.defaults(), configs)
        commit(built, manifest, render_card(manifest, builder.card()), previous)
    if job.report.findings:
        warn(f"{name} was prepared with warnings.\n{job.report}")
    return _summary(manifest, made, "prepared", job.report.as_dicts())


def _checked_name(name: str, builder: type[Builder]) -> str:
    dataset_folder(name)
    # In a checkout, ./segdata/ is the package itself.
    is_module = (PACKAGE / name / "__init__.py").exists() or (PACKAGE / f"{name}.py").exists() or name == "cards"
    if name != builder.NAME and (name in builder_names() or name.endswith("_eval") or is_module):
        raise UsageError(f"The name {name} is taken by segdata. Choose another for your own data.")
    return name


def _previous(name: str, builder: type[Builder]) -> Manifest | None:
    try:
        previous = read_manifest(name)
    except DamagedStore:
        return None
    if previous and previous.builder != builder.NAME:
        raise UsageError(f"{name} was prepared by {previous.builder}. Choose another name, or remove it first.")
    return previous


def _replaced(previous: Manifest | None, builder: type[Builder], config: str | None) -> dict[str, ConfigRecord]:
    held = previous.configs if previous else {}
    return {key: record for key, record in held.items() if builder.JOINT_CONFIGS or key == config}


def _sources_are_gone(previous: Manifest, last: ConfigRecord) -> bool:
    gone = [path for path in last.sources if not os.path.exists(path)]
    if not gone or any(shard_fault(dataset_folder(previous.name), shard) for shard in last.shards):
        return False
    warn(f"{gone[0]}, from which {previous.name} was prepared, is gone. The prepared copy is sound, and is kept.")
    return True


def _is_sound(manifest: Manifest, records: dict[str, ConfigRecord], builder: type[Builder]) -> bool:
    folder = dataset_folder(manifest.name)
    if not (folder / CARD).read_text("utf-8", "replace").startswith(render_card(manifest, builder.card())):
        return False
    return not any(shard_fault(folder, shard) for record in records.values() for shard in record.shards)


def _require_config(job: Job, made: dict[str, ConfigRecord]) -> None:
    if job.config is not None and job.config not in made:
        raise DataError(unmade_config(job.name, job.config, made))


def _summary(manifest: Manifest, records: dict[str, ConfigRecord], status: str, findings: list[Any]) -> dict[str, Any]:
    configs = {}
    for config, record in records.items():
        splits = {
            split: {key: getattr(held, key) for key in ("rows", "expected", "photos", "masks", "digest")}
            | {"foreground_share": foreground_share(held)}
            for split, held in record.splits.items()
        }
        configs[config] = {key: getattr(record, key) for key in ("recipe", "complete", "caveats", "notes", "downloads")}
        configs[config] |= {
            "splits": splits,
            "digest": json_digest({s: h.digest for s, h in record.splits.items()}),
        }
    default = manifest.default_config if manifest.default_config in manifest.configs else None
    place = {"dataset": manifest.name, "path": str(dataset_folder(manifest.name)), "default_config": default}
    return place | {"status": status, "configs": configs, "findings": findings}
