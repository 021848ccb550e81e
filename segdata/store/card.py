"""The card of a prepared dataset: the builder's prose, with what was measured and where the shards are."""

import json
from typing import Any

import yaml

from segdata.common.wording import markdown_text
from segdata.masks.classes import IGNORE
from segdata.store.manifest import ConfigRecord, Manifest, SplitRecord
from segdata.store.paths import DATA


def render_card(manifest: Manifest, template: str) -> str:
    _, header, body = template.split("---\n", 2) if template.startswith("---\n") else ("", "", template)
    metadata = yaml.safe_load(header) or {}
    if manifest.own_data:
        metadata = {"pretty_name": manifest.name, "task_categories": ["image-segmentation"]}
        body = (
            f"\n# {markdown_text(manifest.name)}\n\n"
            f"A user's own data, prepared by segdata's `{manifest.builder}` builder. "
            "It is not that benchmark, and its scores do not compare with that benchmark's.\n"
        )
    title, _, prose = body.lstrip("\n").partition("\n")
    partial = [name for name, record in manifest.configs.items() if not record.complete]
    banner = f"\n**This copy is incomplete** ({', '.join(partial)}): see the counts below.\n" if partial else ""
    measured = "".join(_measured(name, record) for name, record in manifest.configs.items())
    # JSON is YAML too, and quotes every path in one known way.
    front = (yaml.safe_dump(metadata, sort_keys=False) if metadata else "") + "configs:\n"
    front += "".join(f"- {json.dumps(entry)}\n" for entry in _config_entries(manifest))
    return f"---\n{front}---\n\n{title}\n{banner}{prose.rstrip()}\n\n## This copy\n{measured}"


def foreground_share(split: SplitRecord) -> float | None:
    kept = sum(count for label, count in split.class_pixels.items() if label != str(IGNORE))
    return sum(split.foreground) / kept if kept else None


def _config_entries(manifest: Manifest) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for name, record in manifest.configs.items():
        files = [{"split": split, "path": [s.file for s in held.shards]} for split, held in record.splits.items()]
        entries.append({"config_name": name, "data_files": files, "default": name == manifest.default_config})
    if manifest.default_config not in manifest.configs:
        # A lone config would load as the default. With this one beside it, a bare call asks for a name.
        absent = [{"split": "train", "path": [f"{DATA}/{manifest.default_config}-is-not-prepared.parquet"]}]
        entries.append({"config_name": manifest.default_config, "data_files": absent, "default": False})
    return entries


def _measured(name: str, record: ConfigRecord) -> str:
    state = "" if record.complete else " It is **incomplete**, and every score made from it says so."
    lines = ["", f"### Config `{name}`", "", f"Recipe `{record.recipe}`.{state}", ""]
    lines += [
        "| split | rows | expected | photos | masks | foreground pixels | share | data digest |",
        "|---" * 8 + "|",
    ]
    for split, held in record.splits.items():
        share = foreground_share(held)
        cells = [
            split,
            f"{held.rows:,}",
            "" if held.expected is None else f"{held.expected:,}",
            f"{held.photos:,}",
        ]
        cells += [
            f"{held.masks:,}",
            f"{sum(held.foreground):,}",
            "" if share is None else f"{share:.2%}",
            held.digest,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    remarks = [
        *record.caveats,
        *record.notes,
        *(f"Downloaded {what}: {at}." for what, at in record.downloads.items()),
    ]
    return "\n".join([*lines, "", *(f"- {markdown_text(remark)}" for remark in remarks), ""])
