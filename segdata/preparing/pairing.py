"""Pairing photos with masks for a builder, with a finding for each file that does not pair."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from segdata.files.entries import Entry, read_entry
from segdata.files.layouts import SPLIT_ORDER, Layout, Pair, Pairing, Placed, look_like_masks, pair_files, split_word
from segdata.options import option
from segdata.preparing.findings import Report
from segdata.preparing.samples import Sample

_FOLDERS_SHOWN = 3


@dataclass(frozen=True)
class PairingOptions:
    """For a builder that reads users' own folders."""

    pattern: str | None = option(None, "how the masks' names hold the ids, as in '{id}_gt' or 'manual/{id}'")
    image_pattern: str | None = option(None, "how the photos' names hold the ids, as in '{id}_rgb'")
    unpaired: str | None = option(None, "skip photos without a mask and masks without a photo", choices=("skip",))


class PairedFolder(NamedTuple):
    pairs: list[Pair]
    # How the folder was read. They hold no local path, so they can go in a card.
    notes: list[str]


def read_pairs(layout: Layout, report: Report, options: PairingOptions | None = None) -> PairedFolder:
    """A layout's photos with their masks. Half a pair is an error, unless the options say to skip it.

    Args:
        layout: What `read_layout` found.
        report: Gets a finding for each file that does not pair.
        options: The builder's options, if they include `PairingOptions`. Findings then advise them.

    Examples:
        >>> layout = read_layout(job.sources.files, job.sources.paths)  # doctest: +SKIP
        >>> pairs, notes = read_pairs(layout, job.report)  # doctest: +SKIP
    """
    given = options or PairingOptions()
    pairing = pair_files(layout, given.pattern, given.image_pattern)
    for entry, earlier in pairing.doubled:
        choice = ", or choose with --pattern or --image-pattern" if options else ""
        report.error("doubled id", entry.path, f"has the id of {earlier.path}. Keep one of them{choice}.")
    for entry in pairing.passed_over.unreadable:
        report.warning("unreadable format", entry.path, "is in a format that cannot be read here. Convert it to PNG.")
    for entry, names in layout.absent.items():
        for name in names:
            report.warning("absent", name, f"is listed in {entry.name}, and has no photo.")
    for entry, names in layout.repeated.items():
        report.error("doubled id", entry.path, f"lists {names[0]} twice.")
    for photo in pairing.unsplit:
        where = "no list" if layout.splits_from == "lists" else "no split's folder"
        report.warning("not listed", photo.entry.path, f"is in {where}, and is left out.")
    _report_halves(layout, pairing, report, options)
    return PairedFolder(pairing.pairs, _description(layout, pairing) + pairing.passed_over.notes(pictures_only=True))


def _report_halves(layout: Layout, pairing: Pairing, report: Report, options: PairingOptions | None) -> None:
    photos = [photo for photo in pairing.photos_alone if photo.split is not None or layout.splits_from != "lists"]
    unlisted = [photo for photo in pairing.photos_alone if photo.split is None and layout.splits_from == "lists"]
    pairing.passed_over.add("that are in no list and have no mask", *(photo.entry for photo in unlisted))
    # Where names fail to pair, both sides are left over. Where only photos are, they may be unlabelled on purpose.
    if options is not None and pairing.pairs and not pairing.parts_alone:
        photos = _without_unlabelled(photos, layout, pairing, report)
    are_masks = bool(pairing.pairs and photos and look_like_masks(photos))
    if options is not None and options.unpaired == "skip":
        pairing.passed_over.add("that are half of a pair", *(file.entry for file in photos + pairing.parts_alone))
        return
    if options is not None and options.pattern is not None and are_masks:
        pairing.passed_over.add("that look like masks and do not fit --pattern", *(file.entry for file in photos))
        photos = []
    if options is None:
        advice = ""
    elif not pairing.pairs:
        advice = " Say how the names hold the ids, with --pattern for masks and --image-pattern for photos."
    elif are_masks or not photos:
        advice = " If it is a second mask, merge the two or choose with --pattern. If not, give --unpaired skip."
    else:
        advice = " Add it, or give --unpaired skip."
    for file in photos:
        report.error("unpaired", file.entry.path, ("is in no pair." if are_masks else "has no mask.") + advice)
    for file in pairing.parts_alone:
        report.error("unpaired", file.entry.path, f"has no photo.{advice}")


def _without_unlabelled(photos: list[Placed], layout: Layout, pairing: Pairing, report: Report) -> list[Placed]:
    """Leave out a whole split that has no masks, and a folder of other pictures, such as a README's."""
    paired_splits = {pair.split for pair in pairing.pairs}
    paired_photos = {pair.photo.path for pair in pairing.pairs}
    paired_folders = {photo.folders for photo in layout.photos if photo.entry.path in paired_photos}
    unlabelled_splits: Counter[str] = Counter()
    kept = []
    for photo in photos:
        if photo.split is not None and photo.split not in paired_splits:
            unlabelled_splits[photo.split] += 1
        elif photo.folders not in paired_folders and not photo.role_folder:
            pairing.passed_over.add("in folders that have no masks", photo.entry)
        else:
            kept.append(photo)
    for split, count in unlabelled_splits.items():
        report.warning("no masks", split, f"has {count:,} photo(s) and no masks, so it is left out.")
    return kept


def _description(layout: Layout, pairing: Pairing) -> list[str]:
    if not pairing.pairs:
        return []
    placed = {file.entry.path: file for file in layout.files}
    photos = [placed[pair.photo.path] for pair in pairing.pairs]
    masks = [placed[pair.mask.path] for pair in pairing.pairs]
    bands = [placed[pair.band.path] for pair in pairing.pairs if pair.band]
    sentence = f"Read {len(pairing.pairs):,} pair(s). Photos: {_folders(photos)}. Masks: {_folders(masks)}"
    if bands:
        sentence += f". NIR: {_folders(bands)}"
    first = pairing.pairs[0]
    notes = [f"{sentence}. For example, {first.photo.name} and {first.mask.name} have the id {first.id}."]
    if any(pair.split not in (None, "train") for pair in pairing.pairs):
        notes.append(_describe_splits(layout, photos))
    return notes


def _describe_splits(layout: Layout, photos: Sequence[Placed]) -> str:
    lists = ", ".join(entry.name for entry in layout.lists)
    sentences = [f"The splits are those of {lists or f'the {layout.splits_from}'}."]
    if any(photo.split is None for photo in photos):
        sentences.append("What they leave over is train.")
    for split in SPLIT_ORDER if layout.splits_from == "folders" else ():
        paths = {photo.folders for photo in photos if photo.split == split}
        names = {next(filter(split_word, reversed(path))) for path in paths}
        if len(names) > 1:
            sentences.append(f"The split {split} joins {', '.join(sorted(names))}.")
    return " ".join(sentences)


def _folders(files: Sequence[Placed]) -> str:
    """Their folders within the source."""
    folders = sorted({"/".join(file.folders[1:]) or file.role_folder for file in files})
    shown = ", ".join(f"{folder}/" if folder else "the top folder" for folder in folders[:_FOLDERS_SHOWN])
    return shown if len(folders) <= _FOLDERS_SHOWN else f"{shown} and {len(folders) - _FOLDERS_SHOWN:,} more"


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
