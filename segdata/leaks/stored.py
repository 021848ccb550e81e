"""The images of a prepared dataset, with their photos, cities, areas and bounds."""

from collections.abc import Iterator

from segdata.errors import DataError
from segdata.leaks.samples import Sample, Subject
from segdata.store.reading import Prepared

_LAYERS = ("image", "nir")
_UNITS = ("photo", "city", "area")


def stored_subject(data: Prepared) -> Subject:
    held = data.record.splits
    # ImageNet-S draws `train_semi` from `train` on purpose.
    parts = {split: whole for split in held for whole in held if split.startswith(f"{whole}_")}
    notes = [f"{part} was left out, as it is a part of {whole}." for part, whole in parts.items()]
    splits = [split for split in held if split not in parts]
    count = sum(held[split].photos for split in splits)
    if not count:
        raise DataError(f"{data.name} was prepared with masks only. Prepare it with its photos to audit it.")
    if without := sum(held[split].rows for split in splits) - count:
        notes.append(f"{without:,} row(s) were left out, as they have no photo.")
    units = [unit for unit in dict.fromkeys([*_UNITS, data.record.scoring.unit]) if unit]
    columns = [column for column in data.columns() if column in ("id", "bbox", *_LAYERS, *units)]
    needs_edges = "bbox" in columns and not any(
        any(data.column(split, place)) for split in splits for place in ("bbox", "city") if place in columns
    )

    def samples() -> Iterator[Sample]:
        for split in splits:
            for row in data.rows(split, columns):
                if row["image"]:
                    layers = tuple(row[layer] for layer in _LAYERS if row.get(layer))
                    groups = {unit: str(row[unit]) for unit in units if row.get(unit) is not None}
                    yield Sample(split, row["id"], layers, groups, row.get("bbox"))

    about = {"dataset": data.name, "config": data.config, "paths": []}
    return Subject(about, samples(), count, notes, needs_edges)
