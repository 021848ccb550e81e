"""Reading the manifests of earlier formats as the current one."""

from typing import Any

# Format 1 recorded none of these, as they were the same for every dataset.
# So a migrated config names columns that its rows may lack, and readers pass over those.
_IGNORED = 1000
_BANDS = ["nir"]
_GROUPS = ["photo", "city", "area"]
_BASIS_NOTE = "The split rests on "


def from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    for record in manifest["configs"].values():
        scoring = record["scoring"]
        record["labels"] = _labels(scoring.pop("class_names"), scoring["options"].get("num_classes"))
        groups = list(dict.fromkeys(column for column in [*_GROUPS, scoring["unit"]] if column))
        record["columns"] = {"bands": _BANDS, "groups": groups, "label": "label"}
        if record["own_data"]:
            scoring["published"] = []
        for note in record["notes"]:
            if note.startswith(_BASIS_NOTE) and scoring["unit"]:
                evidence = note.removeprefix(_BASIS_NOTE).removesuffix(".")
                record["basis"] = {"kind": scoring["unit"], "column": scoring["unit"], "evidence": evidence}
        for name, split in record["splits"].items():
            split["part_of"] = next((whole for whole in record["splits"] if name.startswith(f"{whole}_")), None)
    return manifest | {"format": 2}


def _labels(names: list[str], classes_besides_0: int | None) -> dict[str, Any]:
    if classes_besides_0 is None:
        return {"names": names or ["background", "foreground"], "background": 0}
    names = names or ["other", *(f"class {index}" for index in range(1, classes_besides_0 + 1))]
    return {"names": names, "ignored": [_IGNORED], "background": 0, "ignore_index": _IGNORED}
