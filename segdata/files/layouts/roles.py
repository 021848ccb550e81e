"""Telling photos from masks: by the names of files and folders, and by a look at a few where names can mislead."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from segdata.files.entries import Entry
from segdata.files.layouts.formats import (
    OTHER_PICTURE_SUFFIXES,
    VECTOR_SUFFIXES,
    is_mask_file,
    pillow_formats,
)
from segdata.files.layouts.names import (
    SPLITS,
    Role,
    is_only_a_role,
    only_structure,
    role_named,
    role_pattern,
    split_word,
    words_of,
)
from segdata.files.layouts.passed_over import NOT_PICTURES, UNREADABLE, PassedOver
from segdata.files.layouts.patterns import PLAIN, id_in_stem, pattern_role, patterns_holding
from segdata.files.tree import shown_path

_ARCHIVE_ENDING = re.compile(r"\.(zip|tar|tgz|tar\.\w+)$", re.IGNORECASE)
# A look takes this many files of a series, and calls a picture a mask if it has few values or is mostly flat.
_LOOKED_AT, _FEW_VALUES, _FLAT_SHARE = 3, 16, 0.7


@dataclass(slots=True)
class Placed:
    """A file, and what its place in the folder says about it."""

    entry: Entry
    # From the source's own name down. An archive counts as a folder, without its ending.
    folders: tuple[str, ...]
    # Its path within its source, such as "train/images/a.jpg".
    inner: str
    # None until something says what it is.
    role: Role | None = None
    # The folder that named the role, and the affix that did, as in "{id}_mask".
    role_folder: str = ""
    pattern: str = PLAIN
    # train, validation or test, and the word that said so, such as "val" or "eval".
    split: str | None = None
    split_word: str | None = None

    @property
    def bare_stem(self) -> str:
        """The stem without the affix that names its role, or the folder's name if the stem is only a role."""
        if "/" in self.pattern:
            return self.folders[-1]
        return id_in_stem(self.entry.stem, self.pattern) or self.entry.stem

    @property
    def other_folders(self) -> tuple[str, ...]:
        """The folders that name neither its role nor a split: a city, a scene or a class, say."""
        return tuple(name for name in self.folders if name != self.role_folder and not only_structure(name))


def place_files(entries: Sequence[Entry], roots: Sequence[str], passed_over: PassedOver) -> list[Placed]:
    """The pictures, arrays and vector files, each with its sidecars and with the role that its names give."""
    longest_first = sorted((shown_path(root).rstrip("/") for root in roots), key=len, reverse=True)
    known: dict[str, tuple[int, tuple[str, ...], str]] = {}
    files = []
    sidecars = {sidecar.path for entry in entries for sidecar in entry.sidecars}
    for entry in entries:
        if entry.path in sidecars:
            continue
        suffix = entry.suffix
        if not is_mask_file(suffix) and suffix not in VECTOR_SUFFIXES:
            passed_over.add(UNREADABLE if suffix in OTHER_PICTURE_SUFFIXES else NOT_PICTURES, entry)
            continue
        parent = entry.path.rpartition("/")[0]
        if parent not in known:
            known[parent] = _read_folder(parent, longest_first)
        root_length, folders, role_folder = known[parent]
        file = Placed(entry, folders, entry.path[root_length + 1 :], role_named(role_folder), role_folder)
        _read_affix(file)
        if suffix in VECTOR_SUFFIXES:
            # A .json file is anything at all, unless it lies where labels do.
            is_among_labels = role_named(role_folder) == "mask"
            if not is_among_labels and (suffix == ".json" or file.role not in (None, "photo", "mask")):
                passed_over.add(NOT_PICTURES, entry)
                continue
            file.role = "vector"
        files.append(file)
    return files


def _read_folder(parent: str, roots: Sequence[str]) -> tuple[int, tuple[str, ...], str]:
    """The length of its source's path, its folders from the source down, and the innermost that names a role."""
    # A file that is given on its own is known by the folder that it is in.
    root = next((root for root in roots if f"{parent}/".startswith(f"{root}/")), parent)
    names = parent[root.rfind("/") + 1 :].split("/")
    folders = tuple(_ARCHIVE_ENDING.sub("", name) for name in names)
    # A source called crack_segmentation holds a whole dataset. One called masks holds masks.
    telling = folders if only_structure(folders[0]) or folders[0].lower().startswith("gt") else folders[1:]
    return len(root), folders, next((name for name in reversed(telling) if role_named(name)), "")


def _read_affix(file: Placed) -> None:
    stem = file.entry.stem
    in_own_folder = file.role is None and len(file.folders) > 1 and not split_word(file.folders[-1])
    # As in 001/image.png beside 001/mask.png.
    pattern = f"{PLAIN}/{stem}" if in_own_folder and is_only_a_role(stem) else role_pattern(stem)
    role = pattern_role(pattern)
    # masks/img_01.png is the mask of img_01, and predictions/a_mask.png is a prediction.
    if role is None or (role == "photo" and file.role not in (None, "photo")):
        return
    file.pattern = pattern
    if not (role == "mask" and file.role in ("prediction", "extra")):
        file.role = role  # type: ignore[assignment]


def settle_roles(files: Sequence[Placed]) -> None:
    """Give every file a role, and correct the names that mislead.

    A folder called with_mask may hold photos of faces, and a.png beside a.jpg may be its mask.
    """
    all_series = series_of(file for file in files if file.role != "vector")
    parents_of_photos = {
        _role_parent(series[0]) for series in all_series if role_named(series[0].role_folder) == "photo"
    }
    for series in all_series:
        first = series[0]
        if first.role in (None, "photo", "band"):
            continue
        beside_photos = role_named(first.role_folder) == first.role and _role_parent(first) in parents_of_photos
        if not beside_photos and not _made_from_others(series, all_series) and look_like_masks(series) is False:
            for file in series:
                file.role, file.role_folder, file.pattern = "photo", "", PLAIN
    undecided = [series for series in all_series if series[0].role in (None, "photo")]
    has_named_masks = any(file.role == "mask" for file in files)
    masks = _unnamed_masks(undecided)
    if not masks and not has_named_masks:
        masks = _masks_by_unknown_affix([file for series in undecided for file in series])
    for series in undecided:
        for file in series:
            file.role = "extra" if file.entry.suffix == ".npy" else "photo"
    for file in masks:
        file.role = "extra" if has_named_masks else "mask"


def series_of(files: Iterable[Placed]) -> list[list[Placed]]:
    """The files in runs that are surely of one kind: those of one folder, affix and ending."""
    series = defaultdict(list)
    for file in files:
        series[file.folders, file.pattern, file.entry.suffix].append(file)
    return list(series.values())


def _role_parent(file: Placed) -> tuple[str, ...]:
    return file.folders[: file.folders.index(file.role_folder)]


def _made_from_others(series: Sequence[Placed], all_series: Sequence[Sequence[Placed]]) -> bool:
    """Whether these are overlays or the like. They look like photos, and are named after other files."""
    first = series[0]
    return first.role in ("extra", "prediction") and any(
        file.bare_stem == first.bare_stem for other in all_series if other[0].role != first.role for file in other
    )


def _unnamed_masks(all_series: Sequence[Sequence[Placed]]) -> list[Placed]:
    """The files that look like masks, and whose stems are those of photos in the same split."""
    owners = defaultdict(list)
    for number, series in enumerate(all_series):
        split = next(filter(None, map(split_word, series[0].folders[1:])), "")
        for file in series:
            owners[SPLITS.get(split), file.bare_stem].append(number)
    groups = {tuple(numbers) for numbers in owners.values() if len(numbers) > 1}
    is_mask = {number: look_like_masks(all_series[number]) for number in {n for group in groups for n in group}}
    found = set()
    for group in groups:
        if any(is_mask[number] is False for number in group):
            found.update(number for number in group if is_mask[number])
    return [file for number in sorted(found) for file in all_series[number]]


def _masks_by_unknown_affix(files: Sequence[Placed]) -> list[Placed]:
    """The files that look like masks, and add one affix to the stems of most photos: a_L.png for a.png."""
    stems = {file.entry.stem for file in files}
    for pattern in sorted(patterns_holding(stems, stems) - {PLAIN}):
        masks = [file for file in files if id_in_stem(file.entry.stem, pattern) in stems]
        if 3 * len(masks) >= len(files) and look_like_masks(masks):
            ids = {id_in_stem(file.entry.stem, pattern) for file in masks}
            if look_like_masks([file for file in files if file.entry.stem in ids]) is False:
                for file in masks:
                    file.pattern = pattern
                return masks
    return []


def look_like_masks(files: Sequence[Placed]) -> bool | None:
    """By the pixels of a few files, spread over the list. None if none of them can be opened."""
    step = max(1, len(files) // _LOOKED_AT)
    verdicts = [_looks_like_mask(file.entry) for file in files[::step][:_LOOKED_AT]]
    if True not in verdicts and False not in verdicts:
        return None
    return verdicts.count(True) >= verdicts.count(False)


def _looks_like_mask(entry: Entry) -> bool | None:
    import numpy as np
    from PIL import Image

    if entry.suffix == ".npy":
        return True
    try:
        with Image.open(io.BytesIO(entry.read()), formats=sorted(set(pillow_formats().values()))) as image:
            every_few_rows = np.atleast_3d(np.asarray(image)[:: max(1, image.height // 64)])
    except Exception:  # whoever reads the file in earnest will name the cause
        return None
    is_flat = (every_few_rows[:, 1:] == every_few_rows[:, :-1]).all(axis=2)
    is_lossy = entry.suffix in (".jpg", ".jpeg")
    few_values = not is_lossy and len(np.unique(every_few_rows)) <= _FEW_VALUES
    return few_values or bool(is_flat.sum() >= _FLAT_SHARE * is_flat.size)


def precedence(file: Placed) -> tuple[bool, ...]:
    """Sorts the label files of one image, best first: ids before colours, and pictures before arrays and polygons."""
    words = words_of(file.pattern.replace(PLAIN, "_"))
    in_colour = bool({"color", "colour", "rgb"}.intersection(words + words_of(file.role_folder)))
    in_labels = file.role_folder.lower() in ("label", "labels")
    return file.role == "vector", file.entry.suffix == ".npy", in_colour, "train" in words, in_labels
