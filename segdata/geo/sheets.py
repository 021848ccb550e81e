"""Joining adjoining tiles into sheets, so that a lot that crosses their edges is one polygon."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from segdata.common.components import connect
from segdata.geo.grid import SAME_PLACE_PIXELS, Grid
from segdata.geo.postprocess import PIXEL_METRES
from segdata.geo.tracing import burn, polygon_parts


@dataclass(frozen=True)
class Sheet:
    """Tiles by id, seen in the pixels of the first. `pixel_size` serves where there are no coordinates."""

    tiles: Mapping[str, Grid]
    pixel_size: float = PIXEL_METRES

    @property
    def frame(self) -> Grid:
        return next(iter(self.tiles.values()))

    @cached_property
    def outlines(self) -> np.ndarray:
        """Each tile's outline, in the order of `tiles`."""
        return shapely.polygons(list(self._corners.values()))

    def join(self, traced: Mapping[str, np.ndarray]) -> np.ndarray:
        """The lots of the whole sheet, from each tile's polygons in its own pixels."""
        pieces = np.concatenate([self._move(traced[tile], tile) for tile in self.tiles])
        if len(self.tiles) > 1 and len(pieces):
            owners = np.repeat(np.arange(len(self.tiles)), [len(traced[tile]) for tile in self.tiles])
            first, second = shapely.STRtree(pieces).query(pieces)
            apart = owners[first] < owners[second]
            first, second = first[apart], second[apart]
            meet = shapely.intersects(pieces[first], pieces[second])
            lots = _members(connect(len(pieces), np.stack([first, second], axis=1)[meet]))
            joined = [pieces[lot[0]] if len(lot) == 1 else _union(pieces[lot]) for lot in lots]
            pieces = polygon_parts(np.array(joined))
        # Simplifying depends on where a ring starts, which must not depend on how the ground was tiled.
        return shapely.normalize(pieces)

    def burner(self, lots: np.ndarray) -> Callable[[str], np.ndarray]:
        """A function from a tile's id to its mask of these lots."""
        tree = shapely.STRtree(lots)

        def mask_of(tile: str) -> np.ndarray:
            grid = self.tiles[tile]
            near = lots[tree.query(shapely.polygons(self._corners[tile]))]
            return burn(self._move(near, tile, back=True), grid.width, grid.height)

        return mask_of

    def scales(self, geometries: np.ndarray) -> np.ndarray:
        """For each geometry, the 2x2 matrix from pixels to metres at its place."""
        if self.frame.crs is None:
            return np.tile(np.eye(2) * self.pixel_size, (len(geometries), 1, 1))
        bounds = shapely.bounds(geometries)
        return self.frame.metres_per_pixel((bounds[:, :2] + bounds[:, 2:]) / 2)

    def square_metres(self, polygons: np.ndarray) -> np.ndarray:
        return shapely.area(polygons) * np.abs(np.linalg.det(self.scales(polygons)))

    def in_metres(self, geometries: np.ndarray, operation: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a one-for-one operation to the geometries as they are on the ground."""
        scales = self.scales(geometries)
        result = _multiply(operation(_multiply(geometries, scales)), np.linalg.inv(scales))
        # Rounding puts the vertices that were kept back on their pixel corners.
        return shapely.transform(result, lambda points: points.round(6))

    @cached_property
    def _corners(self) -> dict[str, np.ndarray]:
        """Each tile's corners, snapped to whole pixels so that rounding leaves no gap between tiles."""
        corners = self.frame.to_pixels(np.array([grid.to_map(grid.corners()) for grid in self.tiles.values()]))
        whole = np.abs(corners - corners.round()) <= SAME_PLACE_PIXELS
        return dict(zip(self.tiles, np.where(whole, corners.round(), corners.round(3)), strict=True))

    def _move(self, polygons: np.ndarray, tile: str, back: bool = False) -> np.ndarray:
        grid = self.tiles[tile]
        origin, right, _, below = self._corners[tile]
        axes = np.array([(right - origin) / grid.width, (below - origin) / grid.height])
        if back:
            return shapely.transform(polygons, lambda points: (points - origin) @ np.linalg.inv(axes))
        return shapely.transform(polygons, lambda points: (points @ axes + origin).round(6))


def arrange(
    tiles: Mapping[str, Grid], pixel_size: float = PIXEL_METRES, merge_overlaps: bool = False
) -> tuple[list[Sheet], int]:
    """The sheets that these tiles make, and how many tiles overlap another.

    Tiles that overlap (the same ground in two years, say) stay in separate sheets unless asked.
    """
    by_crs = defaultdict(list)
    for tile in sorted(tiles):
        by_crs[tiles[tile].crs].append(tile)
    groups = [[tile] for tile in by_crs.pop(None, [])]
    overlapping = 0
    for ids in by_crs.values():
        meeting, overlaps = _meeting_pairs([tiles[tile] for tile in ids])
        overlapping += len(np.unique(meeting[overlaps]))
        if overlaps.any() and not merge_overlaps:
            meeting = _links_without_overlap(ids, meeting[~overlaps], meeting[overlaps])
        groups += [[ids[index] for index in members] for members in _members(connect(len(ids), meeting))]
    return [Sheet({tile: tiles[tile] for tile in group}, pixel_size) for group in groups], overlapping


def _meeting_pairs(grids: Sequence[Grid]) -> tuple[np.ndarray, np.ndarray]:
    """Index pairs of the tiles that meet, and for each pair whether they overlap."""
    margin = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * SAME_PLACE_PIXELS / 2
    grown, shrunk = (
        shapely.polygons([grid.to_map(grid.corners() + sign * margin) for grid in grids]) for sign in (1, -1)
    )
    pairs = shapely.STRtree(grown).query(grown, "intersects").T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return pairs, shapely.intersects(shrunk[pairs[:, 0]], shrunk[pairs[:, 1]])


def _links_without_overlap(ids: Sequence[str], adjoining: np.ndarray, overlapping: np.ndarray) -> np.ndarray:
    """The links that can be made without two overlapping tiles meeting in one sheet.

    Tiles whose ids have most words in common go first, which keeps each year with itself.
    """
    words = [set(enumerate(re.findall(r"[^\W_]+", tile))) for tile in ids]
    sheets = [{index} for index in range(len(ids))]
    rivals = defaultdict(set)
    for first, second in overlapping.tolist():
        rivals[first].add(second)
        rivals[second].add(first)
    links = []
    for first, second in sorted(adjoining.tolist(), key=lambda p: (len(words[p[0]] ^ words[p[1]]), p)):
        small, large = sorted((sheets[first], sheets[second]), key=len)
        if small is not large and all(rivals[index].isdisjoint(large) for index in small):
            large |= small
            for index in small:
                sheets[index] = large
            links.append((first, second))
    return np.array(links, np.int64)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _union(pieces: np.ndarray) -> shapely.Geometry:
    """One lot, less the vertices that the tiles' edges left on its straight sides."""
    whole = shapely.normalize(shapely.union_all(pieces))
    return shapely.simplify(whole, 0)


def _multiply(geometries: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    each = np.repeat(matrices, shapely.get_num_coordinates(geometries), axis=0)
    return shapely.transform(geometries, lambda points: np.einsum("nij,nj->ni", each, points))
