"""The split of a set of tiles into whole cities or areas, and the evidence that it rests on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from segdata.common.components import connect
from segdata.common.digests import json_digest
from segdata.leaks.edges import MOST_TILES, TileEdges, match_edges
from segdata.leaks.ground import areas_by_distance
from segdata.splits.by_city import joined_by_ground
from segdata.splits.cities import spelling_key
from segdata.splits.whole_groups import RECIPE, SPLITS, TEST_SHARE, split_groups

Boxes = Mapping[str, Sequence[float] | None]


class ThinEvidence(Exception):
    """The tiles cannot be split without a likely leak. The message says why."""


@dataclass(frozen=True)
class Disjoint:
    """The split and the group of each tile, by id. `unit` is "city" or "area"."""

    unit: str
    basis: str
    splits: dict[str, str]
    groups: dict[str, str]
    crossing_near_matches: list[tuple[str, str]] = field(default_factory=list, compare=False)

    @property
    def config(self) -> str:
        return f"{self.unit}_disjoint"

    @property
    def recipe(self) -> str:
        """Names the outcome, so that a colleague's copy from the saved file has the same one."""
        return f"{RECIPE}:{json_digest(self.splits)[:8]}"


def by_cities(cities: Mapping[str, str], bboxes: Boxes, seed: int, origin: str) -> Disjoint:
    keys = [spelling_key(city) for city in cities.values()]
    units = dict(zip(cities, joined_by_ground(keys, [bboxes[tile] for tile in cities]), strict=True))
    sizes = Counter(units.values())
    basis = f"{len(set(keys)):,} cities from {origin}"
    if len(sizes) < len(set(keys)):
        basis += f", in {len(sizes):,} groups because some share ground"
    _require_three(sizes, basis)
    chosen = split_groups(sizes, seed)
    splits = {tile: chosen[unit] for tile, unit in units.items()}
    return Disjoint("city", f"{basis}, drawn with seed {seed}", splits, dict(cities))


def by_distance(bboxes: Boxes, seed: int, km: float) -> Disjoint:
    areas = _named(list(bboxes), areas_by_distance(list(bboxes.values()), km), list(bboxes))
    sizes = Counter(areas.values())
    basis = f"{len(sizes):,} areas of tiles within {km:g} km of each other"
    return _by_areas(areas, [area for area, size in sizes.items() if size > 1], seed, basis)


def by_edges(edges: Mapping[str, TileEdges], seed: int) -> Disjoint:
    if len(edges) > MOST_TILES:
        raise ThinEvidence(f"edges are matched for at most {MOST_TILES:,} tiles, and there are {len(edges):,}")
    ids, tiles = list(edges), list(edges.values())
    matches = match_edges(tiles)
    # Named by content, since the id of a nameless row depends on the order of the files.
    areas = _named(ids, connect(len(ids), matches.links), [tile.digest()[:12] for tile in tiles])
    sizes = Counter(areas.values())
    links = Counter(areas[ids[first]] for first, _ in matches.links.tolist())
    # A small group, or a chain without a loop, is likely a fragment of a mosaic that is in `train`.
    typical = np.median([sizes[area] for area in areas.values()])
    large = min(typical, TEST_SHARE * len(ids) / 2) / 2
    sound = [area for area, size in sizes.items() if size >= large and links[area] >= size]
    basis = f"{len(sizes):,} areas of tiles whose edges match ({len(matches.links):,} links)"
    split = _by_areas(areas, sound, seed, basis)
    near = sorted((ids[first], ids[second]) for first, second in matches.near.tolist())
    split.crossing_near_matches.extend((a, b) for a, b in near if split.splits[a] != split.splits[b])
    return split


def _by_areas(areas: dict[str, str], eligible: Collection[str], seed: int, basis: str) -> Disjoint:
    sizes = Counter(areas.values())
    _require_three(sizes, basis)
    alone = sum(size == 1 for size in sizes.values())
    if 2 * alone > len(areas):
        raise ThinEvidence(f"{alone:,} of the {len(areas):,} tiles are linked to no other")
    if len(eligible) < len(SPLITS):
        raise ThinEvidence(f"of {basis}, only {len(eligible)} are large and well linked, and three are needed")
    chosen = split_groups(sizes, seed, eligible=eligible)
    basis += f", drawn with seed {seed}"
    basis += f"; {alone:,} unlinked tile(s) stay in train" if alone else ""
    return Disjoint("area", basis, {tile: chosen[area] for tile, area in areas.items()}, areas)


def _require_three(sizes: Mapping[str, int], basis: str) -> None:
    if len(sizes) < len(SPLITS):
        raise ThinEvidence(f"three splits need three groups, and there are only {basis}")


def _named(ids: Sequence[str], labels: np.ndarray, keys: Sequence[str]) -> dict[str, str]:
    """Each tile's area, named after the lowest key in it."""
    members = defaultdict(list)
    for label, key in zip(labels.tolist(), keys, strict=True):
        members[label].append(key)
    names = {label: f"area-{min(found)}" for label, found in members.items()}
    return {tile: names[label] for tile, label in zip(ids, labels.tolist(), strict=True)}
