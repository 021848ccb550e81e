"""Linking the rows of a dataset by their pixels, where neither names nor coordinates say what belongs together."""

from collections.abc import Sequence
from dataclasses import dataclass

from segdata.common.workers import Workers
from segdata.leaks.edges import MOST_TILES, TileEdges, match_edges, tile_edges
from segdata.leaks.links import MOST_FOR_VIEWS, can_search_views, links_for_split, summarise
from segdata.masks.photos import decode_photo
from segdata.preparing.plan import RowFacts
from segdata.preparing.samples import Converted
from segdata.splits.grouping import PixelLinks, ThinEvidence
from segdata.store.reading import cell_bytes


@dataclass(frozen=True)
class PixelEvidence:
    """Which searches to make. Matching edges alone give the same links on every machine."""

    edges: bool
    copies: bool
    views: bool

    @classmethod
    def for_rows(cls, count: int, *, tiles: bool, edges_only: bool) -> "PixelEvidence":
        views = not edges_only and count <= MOST_FOR_VIEWS and can_search_views()
        return cls(edges=tiles, copies=not edges_only, views=views)

    def summarise(self, row: Converted) -> object:
        """On the workers: what is kept of a row's pixels."""
        pictures = row.pixels or {"image": decode_photo(cell_bytes(row.row["image"]))}
        edges = tile_edges(*pictures.values()) if self.edges else None
        return summarise(pictures["image"], self.views, edges) if self.copies else edges

    def links(self, rows: Sequence[RowFacts], workers: Workers) -> PixelLinks:
        if self.edges and len(rows) > MOST_TILES:
            raise ThinEvidence(f"edges are matched for at most {MOST_TILES:,} tiles, and there are {len(rows):,}")
        ids, summaries = [row.id for row in rows], [row.summary for row in rows]
        if not self.copies:
            matches = match_edges(summaries)
            pairs, doubtful = ([(first, second) for first, second in found.tolist()] for found in matches)
            return PixelLinks(ids, _keys(summaries), pairs, self._searched(), doubtful)
        found = links_for_split(summaries, workers)
        keys = _keys([summary.edges for summary in summaries]) if self.edges else ids
        return PixelLinks(ids, keys, found.pairs(), self._searched(), found.near_edges)

    def _searched(self) -> str:
        searches = {"matching edges": self.edges, "copies": self.copies, "overlapping views": self.views}
        made = " and ".join(name for name, is_made in searches.items() if is_made)
        if self.views or not self.copies:
            return made
        why = f"in over {MOST_FOR_VIEWS:,} pictures" if can_search_views() else "without segdata's `audit` extra"
        return f"{made} (overlapping views are not searched {why})"


def _keys(edges: Sequence[TileEdges]) -> list[str]:
    return [tile.digest()[:12] for tile in edges]
