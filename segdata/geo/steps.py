"""The steps that clean polygons, and their values. Importing this is cheap: `cleaning` does the work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

STEPS_WITH_FILES = ("buildings", "roads")
STEPS = ("holes", "simplify", *STEPS_WITH_FILES)


@dataclass(frozen=True)
class Steps:
    """Lengths are true metres, and areas true square metres."""

    # The steps to run, in the order of STEPS, and those that were wanted but lack their file.
    names: tuple[str, ...]
    left_out: tuple[str, ...]
    buildings: Path | None
    roads: Path | None
    min_area: float
    tolerance: float
    lane_width: float
    # For tiles without coordinates.
    pixel_size: float

    def describe(self, without_coordinates: bool = False) -> dict[str, Any]:
        """What was done, for a result. It names files without their folders."""
        done: dict[str, Any] = {"steps": list(self.names), "left_out": list(self.left_out)}
        for step, value in (("holes", "min_area"), ("simplify", "tolerance"), ("roads", "lane_width")):
            if step in self.names:
                done[value] = getattr(self, value)
        for step in STEPS_WITH_FILES:
            if step in self.names:
                done[step] = getattr(self, step).name
        if without_coordinates:
            done["pixel_size"] = self.pixel_size
        return done
