"""Finding how the names of photos and of masks hold their common id."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segdata.files.layouts.patterns import PLAIN, id_in, patterns_holding
from segdata.files.layouts.roles import Placed


class Naming(NamedTuple):
    """A pattern for each side. None stands for whichever affix names a file's role, as _mask does."""

    photos: str | None = PLAIN
    masks: str | None = PLAIN

    def of_photo(self, file: Placed) -> str:
        return _name(file, self.photos)

    def of_mask(self, file: Placed) -> str:
        return _name(file, self.masks)


def best_naming(
    photos: Sequence[Placed], masks: Sequence[Placed], photo_pattern: str | None, mask_pattern: str | None
) -> Naming:
    """The plainest naming that pairs most files. A pattern that was given is kept."""
    best, most = Naming(photo_pattern or PLAIN, mask_pattern or PLAIN), 0
    for naming in _namings(photos, masks, photo_pattern, mask_pattern):
        photo_names, mask_names = set(map(naming.of_photo, photos)), set(map(naming.of_mask, masks))
        paired = len(photo_names & mask_names)
        if paired > most:
            best, most = naming, paired
        if paired and paired == len(photo_names):
            break
    return best


def _namings(
    photos: Sequence[Placed], masks: Sequence[Placed], photo_pattern: str | None, mask_pattern: str | None
) -> Iterator[Naming]:
    of_photos: list[str | None] = [photo_pattern] if photo_pattern else [PLAIN, None]
    of_masks: list[str | None] = [mask_pattern] if mask_pattern else [PLAIN, None]
    for photo_side in of_photos:
        for mask_side in of_masks:
            yield Naming(photo_side, mask_side)
    # Then an affix that no table knows, such as _L or .jpg, on one side or the other.
    if mask_pattern is None:
        for photo_side in of_photos:
            for found in _shared_affixes(masks, {_name(photo, photo_side) for photo in photos}):
                yield Naming(photo_side, found)
    if photo_pattern is None:
        for mask_side in of_masks:
            for found in _shared_affixes(photos, {_name(mask, mask_side) for mask in masks}):
                yield Naming(found, mask_side)


def _shared_affixes(files: Sequence[Placed], ids: set[str]) -> list[str]:
    files = [file for file in files if file.role != "vector"] or files
    found = sorted(patterns_holding({file.entry.stem for file in files}, ids) - {PLAIN})
    return [pattern for pattern in found if "*" not in pattern and all(id_in(file.entry, pattern) for file in files)]


def _name(file: Placed, pattern: str | None) -> str:
    # Where every sample is a folder that holds image.png and mask.png, the stems say nothing.
    if pattern is None or (pattern == PLAIN and "/" in file.pattern):
        return file.bare_stem
    return id_in(file.entry, pattern) or file.entry.stem
