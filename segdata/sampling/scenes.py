"""Which rows show the same scene, and setting whole scenes aside."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from segdata.common.digests import stable_int
from segdata.errors import UsageError
from segdata.store.reading import Prepared

_BY_IMAGE = "so the holdout is of single images, which may overlap those that are trained on."
_NO_VIEWS = "Overlapping views were not searched: see `segdata audit`."


def scene_columns(data: Prepared) -> list[str]:
    """The dataset's independent unit or, if it declares none, the columns whose values belong in one split."""
    unit = data.record.scoring.unit
    declared = [unit] if unit else data.record.columns.groups
    held = data.columns()
    return [column for column in declared if column in held]


def read_groups(data: Prepared, splits: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """A group's name for each row that has a value in one of the columns. Rows that share a value share a group."""
    if not columns:
        return {}
    values: dict[str, list[str]] = {}
    for split in dict.fromkeys(splits):
        for row in data.rows(split, list(dict.fromkeys(["id", *columns]))):
            if known := [f"{column}={row[column]}" for column in columns if row[column] not in (None, "")]:
                values[row["id"]] = known
    if all(len(known) == 1 for known in values.values()):
        return {id_: known[0] for id_, known in values.items()}
    return _joined(values)


def _joined(values: Mapping[str, list[str]]) -> dict[str, str]:
    """Values that occur in one row are one group, named by the first of them in the alphabet."""
    from segdata.common.components import named_groups

    names = sorted({name for known in values.values() for name in known})
    number = {name: at for at, name in enumerate(names)}
    links = [(number[known[0]], number[other]) for known in values.values() for other in known[1:]]
    groups = named_groups(names, links)
    return {id_: groups[known[0]] for id_, known in values.items()}


def scenes_to_hold_out(data: Prepared, split: str) -> tuple[dict[str, str], str | None]:
    """Each row's scene, by the best evidence that there is, and a caveat if that is weak."""
    recorded = read_groups(data, [split], scene_columns(data))
    if _are_known(data, recorded):
        return recorded, None
    if not data.record.own_data:  # a benchmark's holdout must not depend on what is installed
        return {}, f"The dataset records no scenes, {_BY_IMAGE}"
    found, with_views = _find_scenes(data, [split], lenient=True)
    if _mostly_one_scene(found):
        return {}, f"Most of the training images are linked into one scene, {_BY_IMAGE}"
    return found, None if with_views else f"The holdout keeps copies together. {_NO_VIEWS}"


def scenes_to_avoid(data: Prepared, splits: Sequence[str]) -> tuple[dict[str, str], str | None]:
    """The scenes that a query and its supports must not share, and a caveat if the evidence is weak."""
    if not must_search_for_scenes(data, splits):
        return read_groups(data, splits, scene_columns(data)), None
    found, with_views = _find_scenes(data, splits, lenient=False)
    if _mostly_one_scene(found):
        return {}, "Most of the images are linked into one scene, so a support may overlap its query."
    return found, None if with_views else f"No support is a copy of its query. {_NO_VIEWS}"


def must_search_for_scenes(data: Prepared, splits: Sequence[str]) -> bool:
    """A benchmark is never searched, so that its episodes are the same on every machine."""
    return data.record.own_data and not _are_known(data, read_groups(data, splits, scene_columns(data)))


def _are_known(data: Prepared, recorded: Mapping[str, str]) -> bool:
    """Where segdata made the split, it looked for scenes, and may have found every image to be one by itself."""
    return bool(data.record.basis) or len(set(recorded.values())) < len(recorded)


def _find_scenes(data: Prepared, splits: Sequence[str], lenient: bool) -> tuple[dict[str, str], bool]:
    """By coordinates, or else by pixels. Also gives whether overlapping views were searched, besides copies.

    `lenient` also links tiles that only touch, and weak matches. That costs a holdout nothing, but would rob a query
    of supports.
    """
    from segdata.sampling.found_scenes import scenes_by_ground, scenes_by_pixels

    by_ground = scenes_by_ground(data, splits, adjoining=lenient) if "bbox" in data.columns() else None
    return scenes_by_pixels(data, splits, lenient) if by_ground is None else (by_ground, True)


def _mostly_one_scene(scenes: Mapping[str, str]) -> bool:
    """As the tiles of one mosaic or the frames of one camera are. Such scenes leave nothing to choose from."""
    return 2 * max(Counter(scenes.values()).values(), default=0) > len(scenes)


def hold_out(ids: Sequence[str], scenes: Mapping[str, str], share: float) -> set[str]:
    """The ids of whole scenes that make up about this share of all. It depends on nothing but its arguments."""
    scene_of = {id_: scenes.get(id_, id_) for id_ in ids}
    sizes = Counter(scene_of.values())
    if len(sizes) < 2:
        raise UsageError("The training images are all of one scene, so no scene can be held out. Leave out `holdout`.")
    wanted = share * len(ids)
    shuffled = sorted(sizes, key=lambda scene: (stable_int("holdout", scene), scene))
    chosen: set[str] = set()
    total = 0
    for scene in shuffled:
        comes_closer = abs(total + sizes[scene] - wanted) < abs(total - wanted)
        if comes_closer and len(chosen) < len(sizes) - 1:
            chosen.add(scene)
            total += sizes[scene]
    if not chosen:
        chosen.add(min(shuffled, key=sizes.__getitem__))
    return {id_ for id_ in ids if scene_of[id_] in chosen}
