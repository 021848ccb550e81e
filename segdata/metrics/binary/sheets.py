"""Which scored tiles adjoin, for the scores that follow an object across their edges."""

from collections import defaultdict
from collections.abc import Sequence

from segdata.geo.grid import Grid
from segdata.geo.sheets import Sheet, arrange
from segdata.metrics.rows import Row


def sheets_of(rows: Sequence[Row], grids: Sequence[Grid], pixel_size: float = 1) -> list[tuple[Sheet, dict[str, int]]]:
    """Each sheet that the rows' tiles make, with the place among the rows of each of its tiles."""
    # Each seed, shot count and class of an episode is a prediction of its own for the same ground.
    runs: dict[object, dict[str, int]] = defaultdict(dict)
    for place, row in enumerate(rows):
        run = row.episode and (row.episode.shots, row.episode.seed, row.episode.target)
        tile = row.id if row.id and row.id not in runs[run] else f"pair {place}"
        runs[run][tile] = place
    found = []
    for places in runs.values():
        sheets, _ = arrange({tile: grids[place] for tile, place in places.items()}, pixel_size)
        found += [(sheet, {tile: places[tile] for tile in sheet.tiles}) for sheet in sheets]
    return found
