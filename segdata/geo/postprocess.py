"""Which of the paper's four steps to run, and with what values. Importing this is cheap."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segdata.errors import UsageError, require_choice
from segdata.options import declared, option

STEPS = ("holes", "simplify", "buildings", "roads")
PIXEL_METRES = 0.3  # ParkSeg12k's, for tiles without coordinates
_VALUES = {"min_area": "holes", "tolerance": "simplify", "lane_width": "roads"}


@dataclass(frozen=True)
class Postprocess:
    """Lengths are true metres. The paper gives `min_area`; the other values are segdata's."""

    steps: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    buildings: Path | None = None
    roads: Path | None = None
    min_area: float = 60.0
    tolerance: float = 0.5
    lane_width: float = 3.5
    pixel_size: float = PIXEL_METRES

    @classmethod
    def choose(
        cls,
        postprocess: str | None = None,
        buildings: str | os.PathLike[str] | None = None,
        roads: str | os.PathLike[str] | None = None,
        **values: float | None,
    ) -> "Postprocess":
        """`postprocess` is "none", "paper", or steps with commas between them."""
        files = {step: Path(file) for step, file in (("buildings", buildings), ("roads", roads)) if file}
        given = {name: value for name, value in values.items() if value is not None}
        asked = {word.strip() for word in (postprocess or "none").split(",")}
        for word in sorted(asked):
            require_choice("post-processing", word, ("none", "paper", *STEPS))
        for step in sorted(asked.intersection(STEPS[2:]).difference(files)):
            raise UsageError(f"The step {step!r} needs a vector file. Give it with --{step}.")
        wanted = [step for step in STEPS if asked & {step, "paper"}]
        steps = tuple(step for step in wanted if step in STEPS[:2] or step in files)
        for name, step in {**_VALUES, "buildings": "buildings", "roads": "roads"}.items():
            if name in given | files and step not in steps:
                fix = "--roads" if step in wanted else "--postprocess paper"
                raise UsageError(f"--{name.replace('_', '-')} has no effect without the step {step!r}. Add {fix}.")
        for name, value in given.items():
            if not (math.isfinite(value) and value > 0):
                raise UsageError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        left_out = tuple(step for step in wanted if step not in steps)
        return cls(steps, left_out, files.get("buildings"), files.get("roads"), **given)

    def describe(self, without_coordinates: bool = False) -> dict[str, Any]:
        """What was done, for a result. It names files without their folders."""
        about: dict[str, Any] = {"steps": list(self.steps), "left_out": list(self.left_out)}
        about |= {name: getattr(self, name) for name, step in _VALUES.items() if step in self.steps}
        about |= {step: getattr(self, step).name for step in STEPS[2:] if step in self.steps}
        return about | ({"pixel_size": self.pixel_size} if without_coordinates else {})


def _metres(meaning: str, default: float) -> Any:
    return option(None, f"{meaning} (default {default:g})", counting=False)


@dataclass(frozen=True)
class PostprocessOptions:
    """The options of `polygons`, `score` and `evaluate` that choose a `Postprocess`."""

    postprocess: str | None = option(None, f"paper, none, or some of {','.join(STEPS)}")
    buildings: str | None = option(None, "a vector file of footprints to subtract", file=True, counting=False)
    roads: str | None = option(None, "a vector file of centre lines to subtract", file=True, counting=False)
    min_area: float | None = _metres("square metres under which holes and specks go", Postprocess.min_area)
    tolerance: float | None = _metres("metres by which outlines are simplified", Postprocess.tolerance)
    lane_width: float | None = _metres("metres of road for each lane", Postprocess.lane_width)
    pixel_size: float | None = _metres("metres a pixel, for tiles without coordinates", PIXEL_METRES)

    def chosen(self) -> Postprocess:
        return Postprocess.choose(**{name: getattr(self, name) for name in declared(PostprocessOptions)})
