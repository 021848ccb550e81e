"""What the names of a file and of its folders say that it is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from segdata.files.entries import Entry
from segdata.files.layouts.formats import (
    OTHER_PICTURE_SUFFIXES,
    VECTOR_SUFFIXES,
    is_mask_file,
)
from segdata.files.layouts.names import (
    Role,
    is_only_a_role,
    only_structure,
    role_named,
    role_pattern,
    split_word,
    words_of,
)
from segdata.files.layouts.passed_over import NOT_PICTURES, UNREADABLE, PassedOver
from segdata.files.layouts.patterns import PLAIN, id_in_stem, pattern_role
from segdata.files.tree import shown_path

_ARCHIVE_ENDING = re.compile(r"\.(zip|tar|tgz|tar\.\w+)$", re.IGNORECASE)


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
    passed_over.roots = sorted((shown_path(root).rstrip("/") for root in roots), key=len, reverse=True)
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
            known[parent] = _read_folder(parent, passed_over.roots)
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
    _trust_folders(files)
    return files


def _trust_folders(files: Sequence[Placed]) -> None:
    """Where images/ and masks/ both hold a stem such as lab_01 or a_pre, all of it is the id."""
    if all(file.pattern == PLAIN for file in files):
        return
    stems = defaultdict(set)
    for file in files:
        stems[role_named(file.role_folder)].add(file.entry.stem)
    in_both = stems["photo"] & stems["mask"]
    for file in files:
        role = role_named(file.role_folder)
        if file.entry.stem in in_both and role in ("photo", "mask") and file.role != "vector":
            file.role, file.pattern = role, PLAIN


def _read_folder(parent: str, roots: Sequence[str]) -> tuple[int, tuple[str, ...], str]:
    """The length of its source's path, its folders from the source down, and the innermost that names a role."""
    # A file that is given on its own is known by the folder that it is in.
    root = next((root for root in roots if f"{parent}/".startswith(f"{root}/")), parent)
    names = parent[root.rfind("/") + 1 :].split("/")
    folders = tuple(_ARCHIVE_ENDING.sub("", name) for name in names)
    # A source called road_segmentation holds a whole dataset. One called masks holds masks.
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
        file.role = role


class Precedence(NamedTuple):
    """Sorts the label files of one image, with the one to use first."""

    is_vector: bool
    is_array: bool
    is_in_colour: bool
    holds_train_ids: bool


def precedence(file: Placed) -> Precedence:
    affix = words_of(file.pattern.replace(PLAIN, "_"))
    return Precedence(
        is_vector=file.role == "vector",
        is_array=file.entry.suffix == ".npy",
        is_in_colour=not {"color", "colour", "rgb"}.isdisjoint(affix + words_of(file.role_folder)),
        holds_train_ids="train" in affix,
    )


def series_of(files: Iterable[Placed]) -> list[list[Placed]]:
    """The files in runs that are surely of one kind: those of one folder, affix and ending."""
    series = defaultdict(list)
    for file in files:
        series[file.folders, file.pattern, file.entry.suffix].append(file)
    return list(series.values())
