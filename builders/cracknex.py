"""What the two CrackNex datasets share: folder layouts, episode protocols and export."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from segdata.errors import DataError
from segdata.files.entries import Entry, read_entry
from segdata.files.text import listed_id, parse_lines
from segdata.masks.png import encode_png
from segdata.masks.reading import IMAGE_SUFFIXES, MASK_SUFFIXES, decode_mask
from segdata.preparing.findings import Report
from segdata.preparing.pairing import by_id, pair
from segdata.preparing.samples import Sample
from segdata.store.protocols import Protocol
from segdata.store.reading import Prepared, cell_bytes

PROTOCOLS = {
    "cross_light": Protocol(query_split="test", support_split="train"),
    "official": Protocol(query_split="test", support_split="test", query_floor=2048, support_floor=2048),
}
LAYOUTS = (
    "Expected train/ and val/, each with image/ and mask/; or JPEGImages/, SegmentationClass/ and "
    "ImageSets/{train,val}.txt."
)
# The authors' `val` is the paper's test set.
_SPLITS = {"train": "train", "val": "test", "test": "test"}
_PHOTO_FOLDERS, _MASK_FOLDERS = ("image", "images"), ("mask", "masks")


@dataclass
class CrackFiles:
    """Files by split. Those of the loader's layout are under None, and the lists give their splits."""

    photos: dict[str | None, list[Entry]] = field(default_factory=dict)
    masks: dict[str | None, list[Entry]] = field(default_factory=dict)
    lists: list[Entry] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [entry for part in (*self.photos.values(), *self.masks.values(), self.lists) for entry in part]


def recognise(entries: list[Entry]) -> CrackFiles:
    """The Hub's layout and the loader's, at any depth and in any letter case."""
    files = CrackFiles()
    for entry in entries:
        above, folder = (name.lower() for name in ["", "", *entry.folders][-2:])
        if entry.suffix == ".txt" and entry.stem.lower() in _SPLITS:
            files.lists.append(entry)
        elif entry.suffix in IMAGE_SUFFIXES and folder == "jpegimages":
            files.photos.setdefault(None, []).append(entry)
        elif entry.suffix in MASK_SUFFIXES and folder in ("segmentationclass", "segmentationclassaug"):
            files.masks.setdefault(None, []).append(entry)
        elif entry.suffix in MASK_SUFFIXES and above in _SPLITS and folder in _PHOTO_FOLDERS + _MASK_FOLDERS:
            (files.photos if folder in _PHOTO_FOLDERS else files.masks).setdefault(_SPLITS[above], []).append(entry)
    return files


def paired_splits(files: CrackFiles, report: Report) -> dict[str, list[Sample]]:
    photos, masks = (by_id([e for part in kind.values() for e in part], report) for kind in (files.photos, files.masks))
    listed = _listed_ids(files.lists, {id_.casefold(): id_ for id_ in photos | masks}, report)
    splits = {}
    for split in ("train", "test"):
        filed = {entry.stem for kind in (files.photos, files.masks) for entry in kind.get(split, [])}
        splits[split] = pair(filed | listed[split], photos, masks, report)
    placed = {sample.id for samples in splits.values() for sample in samples}
    if not files.lists and not placed and None in files.photos:
        raise DataError(f"{files.photos[None][0].path} has no split, as ImageSets/train.txt and val.txt are absent.")
    for id_ in sorted(photos.keys() & masks.keys() - placed):
        report.warning("not listed", photos[id_].path, "is in no list, and is left out.")
    return splits


def export_files(data: Prepared) -> Iterator[tuple[str, bytes]]:
    """The loader's layout. It opens <id>.jpg by content, and wants 1 for a lit crack and 2 for a dark one."""
    for split in data.record.splits:
        ids = []
        for row in data.rows(split):
            ids.append(row["id"])
            mask = decode_mask(row["mask"]["bytes"]).values * np.uint8(1 if split == "train" else 2)
            yield f"JPEGImages/{row['id']}.jpg", cell_bytes(row["image"])
            yield f"SegmentationClass/{row['id']}.png", encode_png(mask)
        yield (
            f"ImageSets/{'train' if split == 'train' else 'val'}.txt",
            "".join(f"{i}\n" for i in ids).encode(),
        )


def _listed_ids(lists: list[Entry], known: dict[str, str], report: Report) -> dict[str, set[str]]:
    listed: dict[str, set[str]] = {"train": set(), "test": set()}
    for entry in lists:
        data = read_entry(entry)
        seen = set()
        for line in parse_lines(data, entry.path):
            id_ = listed_id(line, known)
            if id_ and id_ in seen:
                report.error("doubled id", entry.path, f"lists {id_} twice.")
            seen.add(id_)
        listed[_SPLITS[entry.stem.lower()]] |= seen - {""}
    return listed
