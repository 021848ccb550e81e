"""Finding files by id, and pairing photos with masks."""

from collections.abc import Callable, Iterable, Mapping

from segdata.files.entries import Entry, read_entry
from segdata.preparing.findings import Report
from segdata.preparing.samples import Sample


def by_id(entries: Iterable[Entry], report: Report, id_of: Callable[[Entry], str] | None = None) -> dict[str, Entry]:
    """Files by stem. An archive beside its unpacked copy is harmless; any other doubled id is an error."""
    found: dict[str, Entry] = {}
    for entry in entries:
        id_ = id_of(entry) if id_of else entry.stem
        first = found.setdefault(id_, entry)
        if first is entry:
            continue
        if first.folders == entry.folders or first.size != entry.size or read_entry(first) != read_entry(entry):
            report.error("doubled id", entry.path, f"has the id of {first.path}. Keep one of them.")
        elif entry.on_disk:
            found[id_] = entry
    return found


def pair(ids: Iterable[str], photos: Mapping[str, Entry], masks: Mapping[str, Entry], report: Report) -> list[Sample]:
    """Samples in order of id. Half a pair is an error, and a wholly absent one only makes a subset."""
    samples = []
    for id_ in sorted(ids):
        if id_ in photos and id_ in masks:
            samples.append(Sample(id_, photos[id_], masks[id_]))
        elif id_ in photos:
            report.error("unpaired", photos[id_].path, "has no mask.")
        elif id_ in masks:
            report.error("unpaired", masks[id_].path, "has no photo.")
        else:
            report.warning("absent", id_, "is listed, and has neither photo nor mask.")
    return samples
