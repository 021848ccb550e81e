"""Which images of plain folders and archives are in which split."""

import re
from collections import defaultdict

from segdata.errors import DataError, UsageError, listing
from segdata.files.entries import Entry, read_entry
from segdata.files.text import listed_id, parse_lines
from segdata.files.tree import Sources, shown_path
from segdata.leaks.samples import Sample, Subject
from segdata.masks.reading import IMAGE_SUFFIXES

ONLY_SPLIT = "all"
_SPLIT = re.compile(r"(train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?)(?![a-z])", re.IGNORECASE)
_LIST = re.compile(r"(train|val|valid|validation|test)\.txt", re.IGNORECASE)
# Masks are often identical (when empty, say), and would be false leaks.
_MASK_FOLDER = re.compile(
    r"(.*[-_ ])?(masks?|labels?|annotations?|ann_dir|gt|gtfine|ground[-_ ]?truths?|nir|segmentation"
    r"(s|class|classaug|object)?)",
    re.IGNORECASE,
)
_MASK_STEM = re.compile(r".*[-_](mask|label|gt)", re.IGNORECASE)


def folder_subject(sources: Sources) -> Subject:
    """Several paths are one split each. One path holds split folders, or split lists, or a single split."""
    roots = [shown_path(path).rstrip("/") for path in sources.paths]
    names = _distinct_names(roots)
    samples: list[Sample] = []
    masks, strays = [], []
    for root, name, path in zip(roots, names, sources.paths, strict=True):
        files = {entry.path[len(root) + 1 :] or entry.name: entry for entry in sources.scan(paths=[path])}
        images = {inner: entry for inner, entry in files.items() if entry.suffix in IMAGE_SUFFIXES}
        left_out = [inner for inner, entry in images.items() if _is_mask(inner, entry)]
        masks += [images.pop(inner).path for inner in left_out]
        if not images:
            raise DataError(f"{root} holds no images, masks apart. Give the folder that holds the photos.")
        splits = {inner: [name] for inner in images} if len(roots) > 1 else _splits_within(images, files)
        for inner, entry in images.items():
            samples += [Sample(split, inner, (entry,)) for split in splits.get(inner, [])]
            if inner not in splits:
                strays.append(entry.path)
    notes = [
        f"{len(paths):,} file(s) were left out {why}, such as {paths[0]}."
        for why, paths in (("as masks or extra bands", masks), ("because they are in no split", strays))
        if paths
    ]
    return Subject({"dataset": None, "config": None, "paths": roots}, samples, len(samples), notes)


def _distinct_names(roots: list[str]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    for place, root in enumerate(roots):
        if any(f"{root}/".startswith(f"{other}/") for other in roots[:place] + roots[place + 1 :]):
            raise UsageError(f"{root} is given twice, or lies in another of the splits. Give each once.")
    depth = 1
    while len(set(names := ["/".join(root.split("/")[-depth:]) for root in roots])) < len(roots):
        depth += 1
    return names


def _is_mask(inner: str, entry: Entry) -> bool:
    return bool(_MASK_STEM.fullmatch(entry.stem)) or any(map(_MASK_FOLDER.fullmatch, inner.split("/")[:-1]))


def _splits_within(images: dict[str, Entry], files: dict[str, Entry]) -> dict[str, list[str]]:
    by_folder = {inner: [split] for inner in images if (split := _split_folder(inner))}
    lists = [entry for entry in files.values() if _LIST.fullmatch(entry.name)]
    if len({split for (split,) in by_folder.values()}) < 2 and lists:
        return _splits_by_lists(images, lists)
    return by_folder or {inner: [ONLY_SPLIT] for inner in images}


def _split_folder(inner: str) -> str | None:
    """The split of the innermost folder that names one: `train`, `train2017` and `Train_images` agree."""
    for folder in reversed(inner.split("/")[:-1]):
        if found := _SPLIT.match(folder) or _SPLIT.fullmatch(re.split("[-_ ]", folder)[-1]):
            return found[1].lower()
    return None


def _splits_by_lists(images: dict[str, Entry], lists: list[Entry]) -> dict[str, list[str]]:
    advice = "Put the images in a folder per split."
    if len({entry.name.lower() for entry in lists}) < len(lists):
        raise DataError(f"There are several lists of one split. {advice}{listing(e.path for e in lists)}")
    by_stem = defaultdict(list)
    for inner, entry in images.items():
        by_stem[entry.stem].append(inner)
    known = {stem.casefold(): stem for stem in by_stem} | {stem: stem for stem in by_stem}
    splits = defaultdict(list)
    for entry in lists:
        data = read_entry(entry)
        lines = parse_lines(data, entry.path)
        found = {name: by_stem.get(name, []) for name in (listed_id(line, known) for line in lines) if name}
        if wrong := [f"{name}: {len(inners)} images" for name, inners in found.items() if len(inners) != 1]:
            raise DataError(f"Each line of {entry.path} must name exactly one image. {advice}{listing(wrong)}")
        for (inner,) in found.values():
            splits[inner].append(entry.stem.lower())
    return splits
