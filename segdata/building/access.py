"""Getting at prepared datasets: `load`, `list` and `remove`."""

import shutil
from typing import Any

from segdata.building.linking import metric_scripts
from segdata.errors import DataError, UsageError, require_choice, say, warn
from segdata.store.paths import dataset_folder, downloads_folder, prepared_names
from segdata.store.reading import DamagedStore, Prepared, read_manifest
from segdata.workers import Workers


def find_prepared(dataset: str, config: str | None = None) -> Prepared | None:
    manifest = read_manifest(dataset)
    if manifest is None or (config or manifest.default_config) not in manifest.configs:
        return None
    return Prepared(dataset_folder(dataset), manifest, config or manifest.default_config)


def open_prepared(dataset: str, config: str | None = None, for_scoring: bool = False) -> Prepared:
    """A config from the store. It is prepared on first use, and never rebuilt."""
    if found := find_prepared(dataset, config):
        return found
    # Imported here as they bring in `datasets`, which takes longer than most scoring.
    from segdata.building.base import unmade_config
    from segdata.building.preparing import prepare_unlinked
    from segdata.building.registry import find_builder

    builder = find_builder(dataset)
    wanted = builder.resolve_config(config)
    if not (read_manifest(dataset) and (builder.JOINT_CONFIGS or dataset != builder.NAME)):
        say(f"Preparing {dataset}{f' {wanted}' * (len(builder.CONFIGS) > 1 and bool(wanted))} for its first use.")
        options = builder.SCORING_OPTIONS if for_scoring else {}
        prepare_unlinked(dataset, config, None, None, None, False, Workers(), options)
    if found := find_prepared(dataset, config):
        return found
    manifest = read_manifest(dataset)
    raise DataError(unmade_config(dataset, config or "default", manifest.configs if manifest else {}))


def load(dataset: str, config: str | None = None, split: str | None = None, streaming: bool = False) -> Any:
    """What `load_dataset("segdata/<dataset>")` gives, from any folder. It prepares on first use."""
    import datasets

    data = open_prepared(dataset, config)
    # Reading it all twice would undo the point of streaming.
    if not streaming:
        data.verify()
    if not any(held.photos for held in data.record.splits.values()):
        warn(f"{dataset} was prepared with masks only, so `image` is null. Prepare it again with its photos.")
    return datasets.load_dataset(str(data.folder), data.config, split=split, streaming=streaming)


def list_all() -> dict[str, Any]:
    """Every dataset, with its prepared configs, size on disk and licence, and every metric."""
    from segdata.building.registry import builder_names, find_builder

    found = []
    for name in sorted({*builder_names(), *prepared_names()}):
        try:
            manifest, damaged = read_manifest(name), False
        except DamagedStore:
            manifest, damaged = None, True
        held = manifest.configs if manifest else {}
        entry = {"name": name, "prepared": bool(held), "damaged": damaged, "prepared_configs": list(held)}
        entry["incomplete"] = [config for config, record in held.items() if not record.complete]
        entry["bytes"] = sum(path.stat().st_size for path in dataset_folder(name).rglob("*") if path.is_file())
        builder = find_builder(name) if name in builder_names() else None
        entry["configs"] = list(builder.CONFIGS if builder else held)
        found.append(entry | {"license": builder.LICENSE if builder else "your own data"})
    return {"datasets": found, "metrics": list(metric_scripts())}


def remove(dataset: str) -> dict[str, Any]:
    """Delete a prepared dataset and segdata's downloads for it. Sources and the Hub's cache stay."""
    from segdata.building.registry import builder_names
    from segdata.store.writing import delete

    folders = [folder for folder in (dataset_folder(dataset), downloads_folder(dataset)) if folder.exists()]
    if not folders:
        require_choice("dataset", dataset, builder_names() + prepared_names())
        raise UsageError(f"{dataset} is not prepared, so there is nothing to remove.")
    if dataset_folder(dataset) in folders:
        delete(dataset)
    shutil.rmtree(downloads_folder(dataset), ignore_errors=True)
    return {"dataset": dataset, "removed": [str(folder) for folder in folders]}
