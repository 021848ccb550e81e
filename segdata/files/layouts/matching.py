"""Folders of references and of predictions, as files by id."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from segdata.errors import DataError, UsageError, listing
from segdata.files.entries import Entry
from segdata.files.layouts.formats import is_mask_file
from segdata.files.layouts.looks import look_like_masks
from segdata.files.layouts.passed_over import NOT_PICTURES, PassedOver
from segdata.files.layouts.patterns import PLAIN, id_in, id_in_stem, pattern_role, patterns_holding, shared_patterns
from segdata.files.layouts.roles import Placed, Precedence, place_files, precedence, series_of
from segdata.files.tree import Sources


@dataclass
class FilesById:
    """One side of a comparison. Each file carries its sidecars."""

    files: dict[str, Entry] = field(default_factory=dict)
    # How the names hold the ids, and whether that was found and not given.
    pattern: str = PLAIN
    pattern_was_found: bool = False
    passed_over: PassedOver = field(default_factory=PassedOver)
    # From `find_by_id`: the ids that have no file, and those that have several.
    missing: list[str] = field(default_factory=list)
    doubled: dict[str, list[Entry]] = field(default_factory=dict)
    # The pictures that are named after no id. They are counted in `passed_over` too.
    unmatched: list[Entry] = field(default_factory=list)

    def notes(self, side: str) -> list[str]:
        """How the files were read, if there is anything to say. `side` is "predictions", say."""
        notes = self.passed_over.notes(pictures_only=True)
        if self.pattern_was_found:
            notes.insert(0, f"The {side} were read by the pattern {self.pattern}.")
        return notes


def masks_by_id(
    sources: Sources,
    pattern: str | None = None,
    *,
    predictions: Sources | None = None,
    prediction_pattern: str | None = None,
    role: str = "mask",
    option: str = "--reference-pattern",
) -> FilesById:
    """The masks of a folder whose ids are not known beforehand, without the photos or other files beside them.

    With `predictions`, an affix is taken off the ids if that is what pairs the two sides. `role` is "mask" for
    references and "prediction" for a model's masks. `option` is the flag that gives `pattern`, for messages.
    """
    found = FilesById(pattern=pattern or PLAIN)
    files = _pictures(sources, found.passed_over)
    if pattern is not None:
        files = _keep(files, [f for f in files if id_in(f.entry, pattern)], f"that do not fit {pattern}", found)
    files = _of_one_kind(files, role, found)
    if not files:
        unread = " ".join(found.passed_over.notes())
        raise DataError(f"{', '.join(sources.paths)} holds no masks. {unread or 'Check the path.'}")
    if pattern is None and predictions is not None:
        pictures = (entry for entry in predictions.files if is_mask_file(entry.suffix))
        theirs = [id_in(entry, prediction_pattern or PLAIN) for entry in pictures]
        shares_folder = bool(found.passed_over) and predictions.paths == sources.paths
        found.pattern = _own_pattern(files, set(filter(None, theirs)), strip=shares_folder)
        found.pattern_was_found = found.pattern != PLAIN
    by_id = defaultdict(list)
    for file in files:
        by_id[id_in(file.entry, found.pattern) or file.entry.stem].append(file.entry)
    if doubled := [" and ".join(entry.path for entry in group) for group in by_id.values() if len(group) > 1]:
        raise DataError(f"Some masks have the same id. Keep one of each, or choose with {option}:{listing(doubled)}")
    found.files = {id_: group[0] for id_, group in by_id.items()}
    return found


def find_by_id(
    sources: Sources,
    ids: Collection[str],
    pattern: str | None = None,
    *,
    references: Iterable[Entry] = (),
    option: str = "--pattern",
) -> FilesById:
    """The prediction for each id. Without `pattern`, one affix that the files share is found.

    A file among `references` is taken only if nothing else fits, so one folder can hold both sides.
    """
    found = FilesById(pattern=pattern or PLAIN)
    files = _pictures(sources, found.passed_over)
    reference_paths = {entry.path for entry in references}
    others = [file for file in files if file.entry.path not in reference_paths]
    if len(others) < len(files):
        others = [file for series in series_of(others) if _could_be_predictions(series) for file in series]
    if pattern is None:
        found.pattern = _found_pattern(others, ids, option) or _found_pattern(files, ids, option) or PLAIN
        found.pattern_was_found = found.pattern != PLAIN
    wanted = set(ids)
    folded = {id_.casefold(): id_ for id_ in ids}
    candidates = defaultdict(list)
    for file in files:
        name = id_in(file.entry, found.pattern) or ""
        id_ = name if name in wanted else folded.get(name.casefold())
        if id_ is not None:
            candidates[id_].append(file)
        elif file.entry.path not in reference_paths:
            found.unmatched.append(file.entry)
    found.passed_over.add("named after no id", *found.unmatched)
    if any(len(group) > 1 for group in candidates.values()):
        rivals = [file for group in candidates.values() for file in group]
        rivals = [file for file in rivals if file.entry.path not in reference_paths] or rivals
        kept = {file.entry.path for file in _of_one_kind(rivals, "prediction", found)}
        for id_, group in candidates.items():
            candidates[id_] = [file for file in group if file.entry.path in kept]
    for id_ in ids:
        entries = [file.entry for file in candidates[id_]]
        if len(entries) == 1:
            found.files[id_] = entries[0]
        elif entries:
            found.doubled[id_] = entries
        else:
            found.missing.append(id_)
    return found


def _own_pattern(files: Sequence[Placed], other_stems: set[str], strip: bool = False) -> str:
    """The affix to take off these files' stems, so that the other side's stems hold what is left.

    `strip` is for one folder that holds both sides, where the stems are bound to be the other side's too.
    """
    stems = {file.entry.stem for file in files}
    if not strip and stems & other_stems:
        return PLAIN
    named = {file.pattern for file in files}
    if len(named) == 1 and PLAIN not in named:
        pattern = named.pop()
        # The other side may keep the affix and add its own, as in a_mask_pred.
        if strip or not patterns_holding(other_stems, stems):
            return pattern
    # An affix that names no role must leave the other side's very stems, or val_1 would pair with test_1.
    for pattern in shared_patterns(stems):
        if other_stems and other_stems & {id_in_stem(stem, pattern) for stem in stems}:
            return pattern
    return PLAIN


def _found_pattern(files: Sequence[Placed], ids: Collection[str], option: str) -> str | None:
    """The pattern by which these files are the predictions for the ids, or None if none fits."""
    stems, wanted = {file.entry.stem for file in files}, set(ids)
    if wanted <= stems and len({file.pattern for file in files}) <= 1:
        return PLAIN
    # What each candidate takes the stems for. None stands for a stem that does not fit it.
    ids_by_pattern = {
        pattern: {id_in_stem(stem, pattern) for stem in stems} for pattern in sorted(patterns_holding(stems, wanted))
    }
    complete = [pattern for pattern, found in ids_by_pattern.items() if wanted <= found]
    if len(complete) > 1:
        complete = _likeliest(complete, files, wanted)
    if len(complete) > 1:
        choices = " or ".join(f"{option} '{pattern}'" for pattern in complete[:5])
        raise UsageError(f"Each id has several files among the predictions. Choose with {choices}.")
    if complete:
        return complete[0]
    if PLAIN in ids_by_pattern:
        return PLAIN
    # Some predictions are missing. An affix that all the files share lets the error name just those.
    shared = [pattern for pattern, found in ids_by_pattern.items() if None not in found]
    return max(shared, key=lambda pattern: len(ids_by_pattern[pattern] & wanted), default=None)


def _likeliest(patterns: list[str], files: Sequence[Placed], ids: set[str]) -> list[str]:
    """Of several patterns that each give every id a file, those that may be the predictions'."""
    patterns = [pattern for pattern in patterns if not _are_photos(files, pattern, ids)] or patterns
    named_predictions = [pattern for pattern in patterns if pattern_role(pattern) == "prediction"]
    if PLAIN in patterns:
        return [PLAIN, *named_predictions]
    if named_predictions:
        return named_predictions
    if all(pattern_role(pattern) == "mask" for pattern in patterns):  # the same labels in several forms
        ranks = {file.pattern: precedence(file) for file in files if file.pattern in patterns}
        return [pattern for pattern in ranks if ranks[pattern] == min(ranks.values())] or patterns
    return patterns


def _could_be_predictions(series: Sequence[Placed]) -> bool:
    role = series[0].role
    return role == "prediction" or (role is None and look_like_masks(series) is not False)


def _are_photos(files: Sequence[Placed], pattern: str, ids: set[str]) -> bool:
    fitting = [file for file in files if id_in_stem(file.entry.stem, pattern) in ids]
    if pattern_role(pattern) == "prediction":
        return False
    return pattern_role(pattern) in ("photo", "extra") or look_like_masks(fitting) is False


def _pictures(sources: Sources, passed_over: PassedOver) -> list[Placed]:
    files = place_files(sources.files, sources.paths, passed_over)
    passed_over.add(NOT_PICTURES, *(file.entry for file in files if file.role == "vector"))
    return [file for file in files if file.role != "vector"]


def _of_one_kind(files: list[Placed], role: str, found: FilesById) -> list[Placed]:
    """Where one image has several files, those of the wanted role. Photos go even if they have no mask."""
    by_image = defaultdict(list)
    for file in files:
        by_image[file.bare_stem].append(file)
    if len(by_image) == len(files):
        return files
    photos: set[str] = set()
    for series in series_of(files):
        has_rivals = any(len(by_image[file.bare_stem]) > 1 for file in series)
        if has_rivals and series[0].role in (None, "photo") and look_like_masks(series) is False:
            photos.update(file.entry.path for file in series)
    roles = [role, None, "mask", "prediction"]

    def rank(file: Placed) -> tuple[int, Precedence]:
        # Masks are often named after their photos, as img_1.png is.
        its_role = None if file.role == "photo" and not file.role_folder else file.role
        is_wanted = file.entry.path not in photos and its_role in roles
        return roles.index(its_role) if is_wanted else len(roles), precedence(file)._replace(is_array=False)

    has_others = len(photos) < len(files)
    kept = []
    for group in by_image.values():
        best = min(map(rank, group))
        kept += [file for file in group if rank(file) == best and not (has_others and file.entry.path in photos)]
    return _keep(files, kept, "that are photos, or other kinds of file for the same images", found)


def _keep(files: list[Placed], kept: list[Placed], reason: str, found: FilesById) -> list[Placed]:
    paths = {file.entry.path for file in kept}
    found.passed_over.add(reason, *(file.entry for file in files if file.entry.path not in paths))
    return kept
