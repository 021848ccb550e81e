"""Pairing a layout's photos with their labels, and giving each pair its id."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from segdata.files.entries import Entry, read_entry
from segdata.files.layouts.folders import Layout
from segdata.files.layouts.names import split_word
from segdata.files.layouts.naming import Naming, best_naming
from segdata.files.layouts.passed_over import PassedOver
from segdata.files.layouts.patterns import id_in
from segdata.files.layouts.roles import Placed, precedence


class Pair(NamedTuple):
    id: str
    photo: Entry
    # A picture, an array or a file of polygons.
    mask: Entry
    # A further band, if it is a file of its own.
    band: Entry | None
    # train, validation or test, or None if nothing names one.
    split: str | None
    # The folders that name neither a role nor a split, from the source's own name down.
    folders: tuple[str, ...]


@dataclass
class Pairing:
    """The pairs in order of id, and every file that is in none."""

    pairs: list[Pair] = field(default_factory=list)
    passed_over: PassedOver = field(default_factory=PassedOver)
    photos_alone: list[Placed] = field(default_factory=list)
    # Masks and bands that have no photo.
    parts_alone: list[Placed] = field(default_factory=list)
    # Photos that have a mask and no split, though others have one.
    unsplit: list[Placed] = field(default_factory=list)
    # Each is a file, and the earlier one that has its id.
    doubled: list[tuple[Entry, Entry]] = field(default_factory=list)


def pair_files(layout: Layout, mask_pattern: str | None = None, photo_pattern: str | None = None) -> Pairing:
    """Give each photo its mask and its further band. The patterns overrule what the names suggest."""
    pairing = Pairing(passed_over=PassedOver(roots=layout.passed_over.roots))
    for reason, entries in layout.passed_over.by_reason.items():
        pairing.passed_over.add(reason, *entries)
    photos, masks, bands = _sides(layout, mask_pattern, photo_pattern, pairing.passed_over)
    # Beside a test split alone, all the rest is train.
    rest_is_train = layout.splits_from is not None and all(photo.split != "train" for photo in photos)
    paired_paths: set[str] = set()
    # Splits that have masks of their own may reuse a stem, or name their files in different ways.
    for own_photos, own_masks in _by_owner_of_masks(photos, masks):
        naming = best_naming(own_photos, own_masks, photo_pattern, mask_pattern)
        by_name = _by_name(own_photos, naming, pairing)
        own_bands = [band for band in bands if band.split in (None, own_photos[0].split)]
        masks_of = _nearest_photos(by_name, ((naming.of_mask(file), file) for file in own_masks))
        bands_of = _nearest_photos(by_name, ((file.bare_stem, file) for file in own_bands))
        paired_paths.update(file.entry.path for group in (*masks_of.values(), *bands_of.values()) for file in group)
        kept_paths = {photo.entry.path for group in by_name.values() for photo in group}
        for photo in own_photos:
            path, split = photo.entry.path, "train" if photo.split is None and rest_is_train else photo.split
            if path not in kept_paths:
                continue
            if not masks_of[path]:
                pairing.photos_alone.append(photo)
            elif split is None and layout.splits_from is not None:
                pairing.unsplit.append(photo)
            else:
                mask = _best_of(masks_of[path], pairing)
                band = _best_of(bands_of[path], pairing) if bands_of[path] else None
                pairing.pairs.append(Pair(naming.of_photo(photo), photo.entry, mask, band, split, photo.other_folders))
    _note_unpaired_parts(masks + bands, paired_paths, pairing)
    distinct = _with_distinct_ids(pairing.pairs, splits_are_folders=layout.splits_from == "folders")
    pairing.pairs = sorted(distinct, key=lambda pair: pair.id)
    return pairing


def _by_owner_of_masks(photos: Sequence[Placed], masks: Sequence[Placed]) -> list[tuple[list[Placed], list[Placed]]]:
    """The photos and masks of each split that has a folder of masks, and then all the others together."""
    masks_by_split, photos_by_split = defaultdict(list), defaultdict(list)
    for mask in masks:
        masks_by_split[mask.split].append(mask)
    for photo in photos:
        photos_by_split[photo.split if photo.split in masks_by_split else None].append(photo)
    return [(group, masks_by_split[split]) for split, group in photos_by_split.items()]


def _note_unpaired_parts(parts: Sequence[Placed], paired_paths: set[str], pairing: Pairing) -> None:
    # A vector file may be anything (the cities' outlines, say), unless those beside it are labels.
    label_folders = {file.folders for file in parts if file.role == "vector" and file.entry.path in paired_paths}
    for file in parts:
        if file.entry.path in paired_paths:
            continue
        if file.role == "vector" and not (file.role_folder and file.folders in label_folders):
            pairing.passed_over.add("of polygons or JSON that are named after no photo", file.entry)
        else:
            pairing.parts_alone.append(file)


def _sides(
    layout: Layout, mask_pattern: str | None, photo_pattern: str | None, passed_over: PassedOver
) -> tuple[list[Placed], list[Placed], list[Placed]]:
    masks, bands = layout.of_role("mask", "vector"), layout.of_role("band")
    if mask_pattern is not None:
        masks = _fitting(layout.files, masks, mask_pattern)
    mask_paths = {file.entry.path for file in masks}
    rest = [file for file in layout.files if file.entry.path not in mask_paths]
    photos = [file for file in rest if file.role == "photo"]
    if photo_pattern is not None:
        photos = _fitting([file for file in rest if file.role not in ("band", "vector")], photos, photo_pattern)
    used = {file.entry.path for file in photos + bands}
    others = [file.entry for file in rest if file.entry.path not in used]
    passed_over.add("that are predictions, overlays or other kinds of label", *others)
    return photos, masks, bands


def _fitting(files: Sequence[Placed], by_role: Sequence[Placed], pattern: str) -> list[Placed]:
    """The files that fit a pattern, of the right role if any of those do."""
    return [file for file in by_role if id_in(file.entry, pattern)] or [
        file for file in files if id_in(file.entry, pattern)
    ]


def _by_name(photos: Sequence[Placed], naming: Naming, pairing: Pairing) -> dict[str, list[Placed]]:
    """The photos by name. An archive beside its unpacked copy is harmless, and so is one city's name in another."""
    by_name: dict[str, list[Placed]] = defaultdict(list)
    by_place: dict[tuple[str, tuple[str, ...]], Placed] = {}
    by_size: dict[tuple[str, int], Placed] = {}
    once_each = {photo.entry.path: photo for photo in photos}.values()  # two lists may name one photo
    for photo in sorted(once_each, key=lambda photo: not photo.entry.on_disk):
        name = naming.of_photo(photo)
        same_size = by_size.setdefault((name, photo.entry.size), photo)
        same_place = by_place.setdefault((name, photo.other_folders), photo)
        if same_size is not photo and _are_copies(same_size.entry, photo.entry):
            pairing.passed_over.add("that are copies of others", photo.entry)
        elif same_place is not photo:
            pairing.doubled.append((photo.entry, same_place.entry))
        else:
            by_name[name].append(photo)
    return by_name


def _nearest_photos(
    photos: dict[str, list[Placed]], parts: Iterable[tuple[str, Placed]]
) -> defaultdict[str, list[Placed]]:
    """The parts of each photo, by its path. Of several photos with a part's name, it is the one in the same folders."""
    by_folders = {
        (name, photo.other_folders[1:]): photo for name, group in photos.items() if len(group) > 1 for photo in group
    }
    parts_of = defaultdict(list)
    for name, part in parts:
        rivals = photos.get(name, [])
        owner = rivals[0] if len(rivals) == 1 else by_folders.get((name, part.other_folders[1:]))
        if len(rivals) > 1 and (owner is None or owner.folders[0] != part.folders[0]):
            shared = [len(set(photo.other_folders) & set(part.other_folders)) for photo in rivals]
            owner = rivals[shared.index(max(shared))] if shared.count(max(shared)) == 1 else None
        if owner is not None:
            parts_of[owner.entry.path].append(part)
    return parts_of


def _best_of(files: list[Placed], pairing: Pairing) -> Entry:
    if len(files) == 1:
        return files[0].entry
    best, *others = sorted(files, key=lambda file: (precedence(file), not file.entry.on_disk))
    for other in others:
        if precedence(other) != precedence(best):
            pairing.passed_over.add("that hold the same labels in another form", other.entry)
        elif _are_copies(best.entry, other.entry):
            pairing.passed_over.add("that are copies of others", other.entry)
        else:
            pairing.doubled.append((other.entry, best.entry))
    return best.entry


def _are_copies(first: Entry, second: Entry) -> bool:
    return first.folders != second.folders and first.size == second.size and read_entry(first) == read_entry(second)


def _with_distinct_ids(pairs: list[Pair], splits_are_folders: bool) -> list[Pair]:
    """Where several photos have one name, their ids start with the folders and the split that tell them apart."""
    uses = Counter(pair.id for pair in pairs)
    distinct = [pair for pair in pairs if uses[pair.id] == 1]
    rivals = defaultdict(list)
    for pair in pairs:
        if uses[pair.id] > 1:
            rivals[pair.id].append(pair)
    for name, group in rivals.items():
        common_folders = set.intersection(*(set(pair.folders) for pair in group))
        splits_differ = splits_are_folders and len({pair.split for pair in group}) > 1
        for pair in group:
            parts = [folder for folder in pair.folders if folder not in common_folders]
            if splits_differ and pair.split and not any(map(split_word, parts)):
                parts.append(pair.split)
            distinct.append(pair._replace(id="_".join([*parts, name])))
    return distinct
