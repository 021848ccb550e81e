"""A split as a versioned JSON file, from which a colleague prepares the same one."""

import json
from collections import defaultdict
from pathlib import Path

from segdata.errors import DataError, listing
from segdata.grouping.ground import ground_pairs
from segdata.sources.text import parse_json
from segdata.splits.cities import spelling_key
from segdata.splits.disjoint import Boxes, Disjoint
from segdata.splits.whole_groups import RECIPE, SPLITS

FORMAT = "segdata-split"
VERSION = 1


def split_to_json(split: Disjoint) -> str:
    members: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in SPLITS}
    for tile in sorted(split.splits, key=lambda tile: (split.groups[tile], tile)):
        members[split.splits[tile]][split.groups[tile]].append(tile)
    document = {"format": FORMAT, "version": VERSION, "recipe": RECIPE, "unit": split.unit}
    document |= {"basis": split.basis, "seed": split.seed, "splits": members}
    return json.dumps(document | {"crossing_near_matches": split.crossing_near_matches}, indent=1) + "\n"


def read_split(path: Path, bboxes: Boxes) -> Disjoint:
    """The saved split, once it is known to hold exactly these tiles and to share no group or ground."""
    split = _parse(path)
    ids = list(bboxes)
    sides = defaultdict(set)
    for tile, group in split.groups.items():
        sides[spelling_key(group) if split.unit == "city" else group].add(split.splits[tile])
    overlapping = [(ids[a], ids[b]) for a, b in ground_pairs(list(bboxes.values())).overlapping.tolist()]
    faults = {
        "lacks these tiles": [tile for tile in ids if tile not in split.splits],
        "lists tiles that are not in the source": [tile for tile in split.splits if tile not in bboxes],
        f"puts a {split.unit} in two splits": [group for group, found in sides.items() if len(found) > 1],
        "puts the same ground in two splits": [
            f"{a} and {b}" for a, b in overlapping if split.splits.get(a) != split.splits.get(b)
        ],
    }
    for fault, cases in faults.items():
        if cases:
            raise DataError(f"{path} {fault}. Use the tiles it was made from, unedited:{listing(cases)}")
    return split


def _parse(path: Path) -> Disjoint:
    if not path.is_file():
        raise DataError(f"{path} does not exist. Make a split file with --save-split.")
    document = parse_json(path.read_bytes(), str(path))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a segdata split file. Make one with --save-split.")
    if document.get("version") != VERSION:
        raise DataError(f"{path} has version {document.get('version')!r}, and this segdata reads {VERSION}.")
    try:
        rows = [
            (tile.strip(), split, group.strip())
            for split, groups in document["splits"].items()
            for group, tiles in groups.items()
            for tile in tiles
        ]
        near = [(first, second) for first, second in document.get("crossing_near_matches") or []]
        unit, basis, seed = document["unit"], document["basis"].strip(), int(document["seed"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged ({error!r}). Save it again with --save-split.") from None
    if unit not in ("city", "area") or {split for _, split, _ in rows} != set(SPLITS):
        raise DataError(
            f"{path} must give the unit, city or area, and tiles for each of {', '.join(SPLITS)}."
        )
    splits, groups = {}, {}
    for tile, split, group in rows:
        if tile in splits:
            raise DataError(f"{path} lists the tile {tile} twice. Keep one.")
        splits[tile], groups[tile] = split, group
    return Disjoint(unit, basis, seed, splits, groups, near)
