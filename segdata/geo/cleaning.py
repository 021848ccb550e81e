"""The paper's four steps on the lots of a sheet, in true metres."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from segdata.errors import UsageError, listing
from segdata.geo.obstacles import Obstacles, read_buildings, read_roads
from segdata.geo.postprocess import Postprocess
from segdata.geo.sheets import Sheet
from segdata.geo.tracing import polygon_parts, repaired

_ROUNDING = 1e-9  # so that a value exactly at a limit falls the same way every time


class Cleaner:
    """Reads the buildings and roads near these sheets once, and then cleans each sheet's lots."""

    def __init__(self, options: Postprocess, sheets: Sequence[Sheet]) -> None:
        self.options = options
        self._obstacles: dict[str, Obstacles] = {}
        unplaced = [tile for sheet in sheets if sheet.frame.crs is None for tile in sheet.tiles]
        if unplaced and (options.buildings or options.roads):
            raise UsageError(
                "Buildings and roads can only be subtracted from tiles with coordinates. Leave out "
                f"--buildings and --roads, or use georeferenced tiles. These have none:{listing(unplaced, 3)}"
            )
        if options.buildings:
            self._obstacles["buildings"] = read_buildings(options.buildings, sheets)
        if options.roads:
            self._obstacles["roads"] = read_roads(options.roads, sheets, options.lane_width)

    def stages(self, lots: np.ndarray, sheet: Sheet) -> Iterator[tuple[str, np.ndarray]]:
        """Each step's name, and the lots after it."""
        for step in self.options.steps:
            if step == "holes":
                lots = without_holes_and_specks(lots, sheet, self.options.min_area)
            elif step == "simplify":
                lots = simplified(lots, sheet, self.options.tolerance)
            else:
                lots = self._obstacles[step].subtract_from(lots, sheet)
            yield step, lots


def without_holes_and_specks(lots: np.ndarray, sheet: Sheet, min_area: float) -> np.ndarray:
    """Fill the holes, and drop the lots, whose outlines enclose under `min_area` square metres."""
    if not len(lots):
        return lots
    rings, owners = shapely.get_rings(lots, return_index=True)
    # A hole is smaller than the outline around it, so no hole outlives its lot.
    keep = sheet.square_metres(shapely.polygons(rings)) >= min_area * (1 - _ROUNDING)
    if not keep.any():
        return lots[:0]
    return shapely.polygons(rings[keep], indices=np.unique(owners[keep], return_inverse=True)[1])


def simplified(lots: np.ndarray, sheet: Sheet, tolerance: float) -> np.ndarray:
    """Douglas-Peucker, in the form that keeps each polygon valid."""
    if not len(lots):
        return lots
    limit = tolerance * (1 + _ROUNDING)
    return polygon_parts(repaired(sheet.in_metres(lots, lambda metres: shapely.simplify(metres, limit))))
