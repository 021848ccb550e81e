"""A split as a versioned JSON file, from which a colleague prepares the same one."""

import json
from collections import defaultdict

from segdata.errors import DataError, listing
from segdata.files.text import parse_json
from segdata.leaks.ground import ground_pairs
from segdata.splits.cities import spelling_key
from segdata.splits.disjoint import Boxes, Disjoint
from segdata.splits.whole_groups import SPLITS

FORMAT = "segdata-split"
VERSION = 1
BASIS = "The split rests on "  # starts the note in which the store keeps it


def split_to_json(split: Disjoint) -> str:
    members: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in SPLITS}
    for tile in sorted(split.splits, key=lambda tile: (split.groups[tile], tile)):
        members[split.splits[tile]][split.groups[tile]].append(tile)
    document = {"format": FORMAT, "version": VERSION, "unit": split.unit, "basis": split.basis}
    return json.dumps(document | {"splits": members}, indent=1) + "\n"


def check_split(split: Disjoint, name: str, bboxes: Boxes) -> None:
    """Refuse a saved split unless it holds exactly these tiles and shares no group or ground."""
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
            raise DataError(f"{name} {fault}. Use the tiles it was made from, unedited:{listing(cases)}")


def parse_split(data: bytes, name: str) -> Disjoint:
    document = parse_json(data, name)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a segdata split file. Make one with `segdata save-split`.")
    if document.get("version") != VERSION:
        raise DataError(f"{name} has version {document.get('version')!r}, and this segdata reads {VERSION}.")
    try:
        rows = [
            (tile.strip(), split, group.strip())
            for split, groups in document["splits"].items()
            for group, tiles in groups.items()
            for tile in tiles
        ]
        unit, basis = document["unit"], document["basis"].strip()
    except (AttributeError, KeyError, TypeError) as error:
        raise DataError(f"{name} is damaged ({error!r}). Save it again with `segdata save-split`.") from None
    if unit not in ("city", "area") or {split for _, split, _ in rows} != set(SPLITS):
        raise DataError(f"{name} must give the unit, city or area, and tiles for each of {', '.join(SPLITS)}.")
    splits, groups = {}, {}
    for tile, split, group in rows:
        if tile in splits:
            raise DataError(f"{name} lists the tile {tile} twice. Keep one.")
        splits[tile], groups[tile] = split, group
    return Disjoint(unit, basis, splits, groups)
