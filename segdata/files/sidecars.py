"""The files that lie beside a picture or a shapefile, and describe it."""

from collections import defaultdict
from dataclasses import replace

from segdata.files.entries import Entry

# After the whole name, as in a.tif.aux.xml.
_AFTER_NAME = (".aux.xml", ".msk", ".ovr")
_WORLD_FILES = (".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw", ".bpw", ".gfw", ".j2w", ".wld")
# In place of the suffix, as in a.tfw.
_AFTER_STEM = (*_WORLD_FILES, ".prj", ".shx", ".dbf", ".cpg", ".qix", ".sbn", ".sbx")


def has_sidecar_ending(path: str) -> bool:
    return path.lower().endswith(_AFTER_NAME + _AFTER_STEM)


def is_sidecar(entry: Entry) -> bool:
    return has_sidecar_ending(entry.path)


def with_sidecars(entries: list[Entry]) -> list[Entry]:
    """The same entries, each knowing its sidecars."""
    by_owner: dict[str, list[Entry]] = defaultdict(list)
    for entry in filter(is_sidecar, entries):
        by_owner[_without_ending(entry.path).lower()].append(entry)
    if not by_owner:
        return entries

    def described(entry: Entry) -> Entry:
        path = entry.path.lower()
        found = [*by_owner.get(path, []), *by_owner.get(path.removesuffix(entry.suffix), [])]
        return replace(entry, sidecars=tuple(found)) if found and entry.suffix and not is_sidecar(entry) else entry

    return [described(entry) for entry in entries]


def sidecar_names(name: str) -> list[str]:
    """What the sidecars of a file of this name would be called."""
    stem = name.rpartition(".")[0] or name
    endings = [(name, ending) for ending in _AFTER_NAME] + [(stem, ending) for ending in _AFTER_STEM]
    return [start + spelling for start, ending in endings for spelling in (ending, ending.upper())]


def _without_ending(path: str) -> str:
    ending = next(ending for ending in _AFTER_NAME + _AFTER_STEM if path.lower().endswith(ending))
    return path[: -len(ending)]
