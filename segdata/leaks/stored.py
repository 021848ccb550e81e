"""The images of a prepared dataset, with their groups and bounds."""

from collections.abc import Iterator
from functools import cache, partial

from segdata.errors import DataError
from segdata.leaks.subjects import AuditedImage, Layer, Subject
from segdata.store.reading import Prepared, cell_bytes


def stored_subject(data: Prepared, prefix: str = "") -> Subject:
    """`prefix` goes before the names of its splits and groups, to tell them from another dataset's."""
    record, notes = data.record, []
    counts = {}
    for split, held in record.splits.items():
        if held.part_of:
            notes.append(f"{split} was left out, as it is a part of {held.part_of}.")
        else:
            counts[split] = held.photos
    if not any(counts.values()):
        raise DataError(f"{data.name} was prepared with masks only. Prepare it with its photos to audit it.")
    without_photo = sum(record.splits[split].rows - count for split, count in counts.items())

    wanted = {"id", "image", "bbox", *record.columns.bands, *record.columns.groups}
    columns = [column for column in data.columns() if column in wanted]
    index = cache(data.index)

    def load(split: str, position: int) -> bytes:
        return cell_bytes(index(split).row(position)["image"])

    def images() -> Iterator[tuple[AuditedImage, tuple[Layer, ...]]]:
        for split in counts:
            for position, row in enumerate(data.rows(split, columns)):
                if not row["image"]:
                    continue
                groups = {name: f"{prefix}{row[name]}" for name in record.columns.groups if row.get(name) is not None}
                reload = partial(load, split, position)
                image = AuditedImage(prefix + split, row["id"], row["id"], reload, groups, row.get("bbox"))
                yield image, (row["image"], *(row[band] for band in record.columns.bands if row.get(band)))

    return Subject(
        images(),
        splits={prefix + split: count for split, count in counts.items() if count},
        scored_split=prefix + record.scoring.split if counts.get(record.scoring.split) else None,
        notes=notes,
        left_out=[f"{without_photo:,} row(s) that have no photo"] if without_photo else [],
        needs_edges="bbox" in columns and not any(any(data.column(split, "bbox")) for split in counts),
    )
