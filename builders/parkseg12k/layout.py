"""Recognising folders of tiles: which file is what, and the split and city that its folders name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from segdata.files.entries import Entry
from segdata.files.tree import shown_path
from segdata.geo.vectors import VECTOR_SUFFIXES
from segdata.masks.reading import IMAGE_SUFFIXES, MASK_SUFFIXES
from segdata.preparing.findings import Report
from segdata.preparing.pairing import by_id
from segdata.splits.cities import one_spelling

SPLIT_FILE = "segdata-split.json"
LAYOUTS = (
    "Give the Hub's train-*.parquet and test-*.parquet files, or GeoTIFFs in images/ with files of the "
    "same stems in masks/ or labels/ (and in nir/, if that band is apart)."
)
_ROLES = {"images": "image", "image": "image", "rgb": "image", "nir": "nir"}
_ROLES |= {"masks": "mask", "mask": "mask", "labels": "label", "label": "label"}
_SPLITS = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}
_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.\w+)$", re.IGNORECASE)


class Placed(NamedTuple):
    """A file, what it is, and its folders from the source's own name down."""

    entry: Entry
    role: str
    folders: tuple[str, ...]

    @property
    def split(self) -> str:
        named = (_SPLITS[name.lower()] for name in reversed(self.folders) if name.lower() in _SPLITS)
        return next(named, "train")

    @property
    def place_names(self) -> list[str]:
        """The folders that could name a city. One with a digit is a year or a batch, unless it says "city"."""
        names = (name for name in self.folders if name.lower() not in _ROLES | _SPLITS)
        return list(dict.fromkeys(name for name in names if re.match(r"(?i)city[ _-]?\d{1,3}$|\D+$", name)))


class Scene(NamedTuple):
    id: str
    image: Entry
    nir: Entry | None
    mask: Entry
    split: str
    city: str | None


def recognise(entries: Sequence[Entry], sources: Sequence[str]) -> list[Placed]:
    roots = sorted((shown_path(path).rstrip("/").split("/") for path in sources), key=len)
    found = []
    for entry in entries:
        parts = entry.path.split("/")
        root = next(root for root in roots if parts[: len(root)] == root)
        # A file given on its own is known by the folder that it is in.
        start = min(len(root), len(parts) - 1) - 1
        folders = tuple(_ARCHIVE_SUFFIX.sub("", name) for name in parts[start:-1])
        role = next((_ROLES[name.lower()] for name in reversed(folders) if name.lower() in _ROLES), None)
        suffixes = IMAGE_SUFFIXES if role in ("image", "nir") else MASK_SUFFIXES.union(VECTOR_SUFFIXES)
        if role and entry.suffix in suffixes and entry.name != SPLIT_FILE:
            found.append(Placed(entry, role, folders))
    return found


def pair_scenes(files: Sequence[Placed], report: Report) -> list[Scene]:
    """Each image with its mask and NIR, in order of id. Where both are given, masks/ comes before labels/."""
    cities = _folder_cities([file for file in files if file.role == "image"], report)
    homes = {
        file.entry: (next((cities[name] for name in file.place_names if name in cities), ""), file.split)
        for file in files
    }
    image_homes = defaultdict(set)
    for file in files:
        if file.role == "image":
            image_homes[file.entry.stem].add(homes[file.entry])

    def id_of(entry: Entry) -> str:
        """The stem, after the city or split where those reuse it."""
        rivals = image_homes[entry.stem]
        telling = [part for n, part in enumerate(homes[entry]) if len({home[n] for home in rivals}) > 1]
        return "_".join([*telling, entry.stem])

    images, nirs, masks, labels = (
        by_id((file.entry for file in files if file.role == role), report, id_of)
        for role in ("image", "nir", "mask", "label")
    )
    masks = labels | masks
    for tile, entry in [*masks.items(), *nirs.items()]:
        if tile not in images:
            report.error("unpaired", entry.path, "has no image of the same stem in images/.")
    scenes = []
    for tile, image in sorted(images.items()):
        if tile not in masks:
            report.error("unpaired", image.path, "has no mask of the same stem in masks/ or labels/.")
        elif nirs and tile not in nirs:
            report.error("unpaired", image.path, "has no file in nir/, and other images have.")
        else:
            city, split = homes[image]
            scenes.append(Scene(tile, image, nirs.get(tile), masks[tile], split, city or None))
    return scenes


def _folder_cities(images: Sequence[Placed], report: Report) -> dict[str, str]:
    """By folder name: the first folders in which the images' paths differ are their cities."""
    paths = [file.place_names for file in images]
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))
    loose = [file for file, path in zip(images, paths, strict=True) if len(path) == depth]
    if loose:
        if len(loose) < len(images):
            message = "is in no city's folder, so folders are not taken for cities. Move it, or give --cities."
            report.warning("no city", loose[0].entry.path, message)
        return {}
    names = [path[depth] for path in paths]
    return dict(zip(names, one_spelling(names), strict=True))
