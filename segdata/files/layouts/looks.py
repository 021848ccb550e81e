"""Telling photos from masks by a look at a few files, where names say nothing or mislead."""

import io
from collections import defaultdict
from collections.abc import Sequence

from segdata.files.entries import Entry
from segdata.files.layouts.formats import pillow_formats
from segdata.files.layouts.names import SPLITS, only_structure, role_named, split_word
from segdata.files.layouts.patterns import PLAIN, id_in_stem, patterns_holding
from segdata.files.layouts.roles import Placed, series_of

# A look takes this many files, and calls a picture a mask if it has few values or is mostly flat.
_LOOKED_AT, _FEW_VALUES, _FLAT_SHARE = 3, 16, 0.7


def settle_roles(files: Sequence[Placed]) -> None:
    """Give every file a role.

    A folder called with_mask may hold photos of faces, and a.png beside a.jpg may be its mask.
    """
    pictures = [file for file in files if file.role != "vector"]
    for file in _misnamed_photos(pictures):
        file.role, file.role_folder, file.pattern = "photo", "", PLAIN
    undecided = [file for file in pictures if file.role in (None, "photo")]
    has_named_masks = any(file.role == "mask" for file in pictures)
    masks = _unnamed_masks(undecided)
    if not masks and not has_named_masks:
        masks = _masks_by_unknown_affix(undecided)
    for file in undecided:
        file.role = "extra" if file.entry.suffix == ".npy" else "photo"
    for file in masks:
        file.role = "extra" if has_named_masks else "mask"


def _misnamed_photos(files: Sequence[Placed]) -> list[Placed]:
    """The photos whose names say that they are something else."""
    photo_parents = {_around_role_folder(file) for file in files if role_named(file.role_folder) == "photo"}
    with_own_mask = {(file.folders, file.bare_stem) for file in files if file.role == "mask" and file.pattern != PLAIN}
    mask_stems = {file.bare_stem for file in files if file.role == "mask"}
    photo_stems = {(file.folders, file.bare_stem) for file in files if file.role in (None, "photo")}
    photos, doubtful = [], defaultdict(list)
    for file in files:
        if file.role in (None, "photo", "band"):
            continue
        if file.role == "mask" and (file.folders, file.entry.stem) in with_own_mask:
            # As in my_segmentation/a.png beside my_segmentation/a_mask.png.
            photos.append(file)
        elif role_named(file.role_folder) == file.role and _around_role_folder(file) in photo_parents:
            continue  # masks/ beside images/ leaves no doubt
        elif file.role == "mask" and (_home_of_photo(file), file.bare_stem) in photo_stems:
            continue  # and so does a_mask.png or masks/a.png beside a.png
        elif file.role == "mask" or file.bare_stem not in mask_stems:  # an overlay looks like a photo, and is none
            doubtful[file.role_folder, file.pattern, file.entry.suffix].append(file)
    for named_alike in doubtful.values():
        if look_like_masks(named_alike) is False:
            photos += named_alike
    return photos


def _around_role_folder(file: Placed) -> tuple[str, ...]:
    return file.folders[: file.folders.index(file.role_folder)]


def _home_of_photo(mask: Placed) -> tuple[str, ...]:
    is_in_folder_of_masks = role_named(mask.folders[-1]) == "mask" and only_structure(mask.folders[-1])
    return mask.folders[:-1] if is_in_folder_of_masks else mask.folders


def _unnamed_masks(files: Sequence[Placed]) -> list[Placed]:
    """The files that look like masks, and whose stems are those of photos in the same folder or split."""
    all_series = series_of(files)
    in_folder, in_split = defaultdict(list), defaultdict(list)
    for number, series in enumerate(all_series):
        split = next(filter(None, map(split_word, series[0].folders[1:])), "")
        for file in series:
            in_folder[file.folders, file.bare_stem].append(number)
            in_split[SPLITS.get(split), file.bare_stem].append(number)
    # Many folders with the same stems are classes that each count from 1.
    couples = {tuple(numbers) for numbers in (*in_folder.values(), *in_split.values()) if len(numbers) == 2}
    is_mask = {number: look_like_masks(all_series[number]) for number in set().union(*couples)}
    found = set()
    for first, second in couples:
        if {is_mask[first], is_mask[second]} == {True, False}:
            found.add(first if is_mask[first] else second)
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
