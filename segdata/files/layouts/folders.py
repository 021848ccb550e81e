"""A dataset's folder: the role and the split of each file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from segdata.errors import DataError, listing
from segdata.files.entries import Entry, read_entry
from segdata.files.layouts.lists import listed_ids
from segdata.files.layouts.looks import settle_roles
from segdata.files.layouts.names import SPLITS, Role, only_structure, split_word, words_of
from segdata.files.layouts.passed_over import NOT_PICTURES, PassedOver
from segdata.files.layouts.roles import Placed, place_files
from segdata.files.text import parse_lines

_LIST_SUFFIXES = (".txt", ".lst", ".csv")


@dataclass
class Layout:
    """What a folder holds. A photo that two lists name is here twice, once for each split."""

    files: list[Placed]
    passed_over: PassedOver
    # "folders", "lists", "file names", or None if nothing names a split.
    splits_from: str | None = None
    # The lists that gave the splits, and the names in each that no photo has or that come twice.
    lists: list[Entry] = field(default_factory=list)
    absent: dict[Entry, list[str]] = field(default_factory=dict)
    repeated: dict[Entry, list[str]] = field(default_factory=dict)

    def of_role(self, *roles: Role) -> list[Placed]:
        return [file for file in self.files if file.role in roles]

    @property
    def photos(self) -> list[Placed]:
        return self.of_role("photo")

    @property
    def list_files(self) -> list[Entry]:
        """Every list of a split, whether or not it gave the splits."""
        others = self.passed_over.by_reason.get(NOT_PICTURES, [])
        return self.lists + [entry for entry in others if _split_listed(entry)]

    def notes(self) -> list[str]:
        """For a reader of the photos alone: where the splits came from, and every picture that is left out."""
        others = PassedOver(roots=self.passed_over.roots)
        for file in self.files:
            if file.role != "photo":
                kind = {"mask": "masks", "vector": "vector labels", "band": "extra bands", "prediction": "predictions"}
                others.add(f"taken for {kind.get(str(file.role), 'overlays or the like')}", file.entry)
        return others.notes() + self.passed_over.notes(pictures_only=True)


def read_layout(entries: Sequence[Entry], roots: Sequence[str], find_splits: bool = True) -> Layout:
    """Read the files under some paths: `read_layout(sources.files, sources.paths)`.

    Splits come from the folders if they name two or more, else from lists such as train.txt, else from the
    photos' own names. A photo that is in no split has `split` None.
    """
    passed_over = PassedOver()
    layout = Layout(place_files(entries, roots, passed_over), passed_over)
    settle_roles(layout.files)
    if not find_splits:
        return layout
    by_folder = _split_words_by_folder({file.folders for file in layout.files})
    for file in layout.files:
        _set_split(file, by_folder[file.folders])
    named = {photo.split_word for photo in layout.photos} - {None}
    if len(named) < 2 and _split_by_lists(layout):
        layout.splits_from = "lists"
    elif named:
        layout.splits_from = "folders"
    elif _split_by_file_names(layout.photos):
        layout.splits_from = "file names"
    _keep_eval_apart(layout)
    return layout


def _keep_eval_apart(layout: Layout) -> None:
    """Beside val/, and with no test/, an eval/ is the test split."""
    words = {photo.split_word for photo in layout.photos if photo.split == "validation"}
    if len(words) > 1 and all(photo.split != "test" for photo in layout.photos):
        for file in layout.files:
            if file.split_word in ("eval", "evaluation"):
                file.split = "test"


def _set_split(file: Placed, word: str | None) -> Placed:
    file.split_word, file.split = word, SPLITS.get(word or "")
    return file


def _split_words_by_folder(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], str | None]:
    """The outermost folder that names a split decides, so test/train/ holds test photos of trains."""
    named = {}
    for path in paths:
        own_name_counts = only_structure(path[0])
        named[path] = [word for word in map(split_word, path if own_name_counts else path[1:]) if word]
    # But a folder around all the splits, as in training_data/train and training_data/test, is no split.
    while len({words[0] for words in named.values() if words}) == 1:
        if len({word for words in named.values() for word in words[1:]}) < 2:
            break
        named = {path: words[1:] for path, words in named.items()}
    # One name alone, among folders that name no split, is a place such as Val Verde.
    naming = {name for path, words in named.items() if words for name in path[1:] if split_word(name)}
    if len(naming) == 1 and not only_structure(min(naming)) and not all(named.values()):
        return dict.fromkeys(paths)
    return {path: words[0] if words else None for path, words in named.items()}


def _split_by_file_names(photos: Sequence[Placed]) -> bool:
    if not photos or not split_word(photos[0].entry.stem):
        return False
    words = [split_word(photo.entry.stem) for photo in photos]
    if None in words or len(set(words)) < 2:
        return False
    for photo, word in zip(photos, words, strict=True):
        _set_split(photo, word)
    return True


def _split_by_lists(layout: Layout) -> bool:
    others = layout.passed_over.by_reason.get(NOT_PICTURES, [])
    lists = _split_lists(others)
    by_name = defaultdict(list)
    for photo in layout.photos:
        for name in {photo.entry.stem, photo.bare_stem, photo.inner}:
            by_name[name].append(photo)
    # The lists of a video dataset name its sequences' folders.
    by_folder = defaultdict(list)
    for photo in layout.photos:
        if len(photo.other_folders) > 1:
            by_folder[photo.other_folders[-1]].append(photo)
    listed: list[Placed] = []
    absent, ambiguous = {}, []
    for word, entry in lists.items():
        names = Counter(listed_ids(parse_lines(read_entry(entry), entry.path), [*by_name, *by_folder]))
        if twice := [name for name, count in names.items() if count > 1]:
            layout.repeated[entry] = twice
        absent[entry] = [name for name in names if name not in by_name and name not in by_folder]
        for name in names:
            photos = by_name.get(name, [])
            # Files of one size may be an archive's and its unpacked copy's, which pairing tells.
            in_several_folders = len({photo.folders for photo in photos}) > 1
            if in_several_folders and len({photo.entry.size for photo in photos}) > 1:
                ambiguous.append(f"{name} in {entry.name}: {len(photos)} images")
            listed += [_set_split(replace(photo), word) for photo in photos or by_folder.get(name, [])]
    if ambiguous:
        advice = "Put the images in a folder per split."
        raise DataError(f"Each line of a list must name exactly one image. {advice}{listing(ambiguous)}")
    layout.absent = {entry: names for entry, names in absent.items() if names}
    if not listed:
        return False
    listed_paths = {photo.entry.path for photo in listed}
    unlisted = [_set_split(file, None) for file in layout.files if file.entry.path not in listed_paths]
    layout.files = sorted(listed + unlisted, key=lambda file: file.entry.path)
    layout.lists = list(lists.values())
    others[:] = [entry for entry in others if entry not in layout.lists]
    if not others:
        del layout.passed_over.by_reason[NOT_PICTURES]
    return True


def _split_listed(entry: Entry) -> str | None:
    """The word for the split that a file lists, if it is named like train.txt or val_list.csv."""
    if entry.suffix not in _LIST_SUFFIXES:
        return None
    words = [word for word in words_of(entry.stem) if word not in ("list", "ids", "set", "files", "split")]
    return words[0] if len(words) == 1 and words[0] in (*SPLITS, "trainval") else None


def _split_lists(entries: Sequence[Entry]) -> dict[str, Entry]:
    """The list of each split, by the word that names it."""
    lists = defaultdict(list)
    for entry in entries:
        if word := _split_listed(entry):
            lists[word].append(entry)
    # VOC has lists for other tasks too, in ImageSets/Main and the like.
    for_masks = {word: [e for e in group if e.folders[-1].lower() == "segmentation"] for word, group in lists.items()}
    chosen = {word: group for word, group in for_masks.items() if group} or dict(lists)
    both = chosen.pop("trainval", None)
    if both and not any(SPLITS[word] != "test" for word in chosen):
        chosen["train"] = both
    for group in chosen.values():
        if len({read_entry(entry) for entry in group}) > 1:
            paths = listing(entry.path for entry in group)
            raise DataError(f"There are several lists of one split. Keep one, or use a folder per split.{paths}")
    return {word: group[0] for word, group in chosen.items()}
