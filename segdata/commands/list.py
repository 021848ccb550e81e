"""Show the datasets and the metrics."""

from typing import Any

from segdata.commands.link import metric_scripts
from segdata.common.wording import human_size
from segdata.reports.formats import Figure, Table, as_text
from segdata.store.paths import dataset_folder, prepared_names
from segdata.store.reading import DamagedStore, read_manifest


def list() -> dict[str, Any]:
    """Every dataset, with its prepared configs, size on disk and licence, and every metric."""
    from segdata.preparing.registry import builder_names, find_builder

    found = []
    for name in sorted({*builder_names(), *prepared_names()}):
        try:
            manifest, damaged = read_manifest(name), False
        except DamagedStore:
            manifest, damaged = None, True
        held = manifest.configs if manifest else {}
        entry = {"name": name, "prepared": bool(held), "damaged": damaged, "prepared_configs": [*held]}
        entry["incomplete"] = [config for config, record in held.items() if not record.complete]
        entry["bytes"] = sum(path.stat().st_size for path in dataset_folder(name).rglob("*") if path.is_file())
        builder = find_builder(name) if name in builder_names() else None
        entry["configs"] = [*(builder.CONFIGS if builder else held)]
        found.append(entry | {"license": builder.LICENSE if builder else "your own data"})
    return {"datasets": found, "metrics": [*metric_scripts()]}


def render(result: dict[str, Any]) -> str:
    rows = []
    for held in result["datasets"]:
        ready = [config + " (incomplete)" * (config in held["incomplete"]) for config in held["prepared_configs"]]
        state = "damaged" if held["damaged"] else ", ".join(ready).replace("default", "yes") or "no"
        size = Figure(human_size(held["bytes"]) if held["bytes"] else "")
        rows.append([held["name"], ", ".join(held["configs"]), state, size, held["license"]])
    table = as_text(Table(["Dataset", "Configs", "Prepared", "Size", "Licence"], rows))
    return f"{table}\n\nMetrics: {', '.join(result['metrics'])}"
