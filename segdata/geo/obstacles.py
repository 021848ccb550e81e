"""Buildings and roads from the user's vector files, as polygons to take out of the lots."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from segdata.errors import warn
from segdata.geo.crs import reproject
from segdata.geo.sheets import Sheet
from segdata.geo.tracing import polygon_parts, repaired
from segdata.geo.vectors import Features, in_pixels, read_features

# Service roads are the aisles of the lots: subtracting them would shred the result.
NOT_ROADS = frozenset(
    {"service", "footway", "path", "construction", "steps", "track"}
    | {"bridleway", "corridor", "pedestrian", "platform", "proposed"}
)
CYCLEWAY_METRES = 2.0
MOST_LANES = 30
_MARGIN_METRES = 100  # a centre line this far outside a tile cannot reach into it


class Obstacles:
    """Polygons, or centre lines with their `widths` in metres, indexed by place."""

    def __init__(self, geometries: np.ndarray, crs: str, widths: np.ndarray | None = None) -> None:
        self.geometries, self.crs, self.widths = geometries, crs, widths
        self._tree = shapely.STRtree(geometries)

    def subtract_from(self, lots: np.ndarray, sheet: Sheet) -> np.ndarray:
        """The lots without these. Only what lies near a lot is reprojected."""
        if not len(lots):
            return lots
        reach = 1.0 if self.widths is None else self.widths.max(initial=1)
        margins = reach / np.linalg.svd(sheet.scales(lots), compute_uv=False)[:, 1:]
        around = shapely.box(*(shapely.bounds(lots) + margins * [-1, -1, 1, 1]).T)
        frame = sheet.frame
        around = shapely.transform(around, lambda points: reproject(frame.to_map(points), frame.crs, self.crs))
        near = np.unique(self._tree.query(around)[1])
        shapes = in_pixels(self.geometries[near], self.crs, frame)
        if self.widths is not None:
            radii = self.widths[near] / 2
            shapes = sheet.in_metres(shapes, lambda lines: shapely.buffer(lines, radii, cap_style="flat"))
        shapes = repaired(shapes)
        hit, by = shapely.STRtree(shapes).query(lots, "intersects")
        cut, starts = np.unique(hit, return_index=True)
        result = lots.copy()
        for lot, others in zip(cut, np.split(by, starts[1:]), strict=False):
            result[lot] = shapely.difference(lots[lot], shapely.union_all(shapes[others]))
        return polygon_parts(result)


def read_buildings(path: Path, sheets: Sequence[Sheet]) -> Obstacles:
    found = _read_near(path, sheets).of_dimension(2)
    return Obstacles(found.geometries, found.crs)


def read_roads(path: Path, sheets: Sequence[Sheet], lane_width: float) -> Obstacles:
    """Centre lines, as wide as their OpenStreetMap tags `highway`, `lanes` and `oneway` say."""
    found = _read_near(path, sheets).of_dimension(1)
    count = len(found.geometries)
    kinds = found.fields.get("highway", found.fields.get("fclass"))
    if kinds is None:
        kinds = np.full(count, "road")
        if count:
            warn(f"{path} has no `highway` field, so every line is subtracted, the aisles of lots included.")
    lanes, oneway = (found.fields.get(field, np.full(count, None)) for field in ("lanes", "oneway"))
    widths = np.array([road_width(*tags, lane_width) for tags in zip(kinds, lanes, oneway, strict=True)])
    return Obstacles(found.geometries[widths > 0], found.crs, widths[widths > 0])


def road_width(kind: object, lanes: object, oneway: object, lane_width: float) -> float:
    """Metres from kerb to kerb, or 0 for a line that is not a road. Of `2;3` lanes the larger counts."""
    kinds = {word.split("_grade")[0] for word in re.findall(r"\w+", str(kind).lower())} - {"none", "nan"}
    if kinds <= NOT_ROADS:
        return 0.0
    if kinds == {"cycleway"}:
        return CYCLEWAY_METRES
    counts = [count for count in map(float, re.findall(r"\d+(?:\.\d+)?", str(lanes))) if 0 < count <= MOST_LANES]
    usual = 1 if str(oneway).strip().lower() in ("yes", "true", "1", "1.0", "-1") else 2
    return max(counts, default=usual) * lane_width


def _read_near(path: Path, sheets: Sequence[Sheet]) -> Features:
    boxes = []
    for sheet in sheets:
        margin = _MARGIN_METRES / np.linalg.svd(sheet.scales(sheet.outlines[:1])[0], compute_uv=False)[1]
        bounds = shapely.total_bounds(sheet.outlines) + margin * np.array([-1, -1, 1, 1])
        boxes.append(sheet.frame.window(*bounds[:2], *(bounds[2:] - bounds[:2])).bbox())
    found = read_features(path, near=boxes)
    if not len(found.geometries):
        warn(f"Nothing in {path} lies near these tiles, so it removes nothing. Is it the right file?")
    return found
