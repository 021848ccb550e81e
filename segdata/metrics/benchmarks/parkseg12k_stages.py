"""Counting again after each step of post-processing. A lot may cross tiles, so all are needed first."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segdata.errors import UsageError
from segdata.geo.cleaning import Cleaner
from segdata.geo.grid import Grid
from segdata.geo.postprocess import PostprocessOptions
from segdata.geo.sheets import Sheet, arrange
from segdata.geo.tracing import trace
from segdata.masks.binary import BinaryMask
from segdata.metrics.binary.counts import count_binary
from segdata.metrics.groups import Pair
from segdata.metrics.rows import Row


@dataclass(frozen=True)
class HeldPair:
    """A pair's masks at a kilobyte or two each. `is_described` is false for bare arrays."""

    grid: Grid
    is_described: bool
    predicted: bytes
    present: bytes
    ignored: bytes | None

    @classmethod
    def of(cls, pair: Pair) -> "HeldPair":
        prediction, reference = pair.prediction, pair.reference
        height, width = reference.foreground.shape
        grid = pair.reference_mask.grid or Grid.of_row(pair.columns, width, height)
        ignored = None if reference.ignored is None else _squeeze(reference.ignored)
        return cls(grid, bool(pair.columns), _squeeze(prediction.foreground), _squeeze(reference.foreground), ignored)

    def prediction(self) -> np.ndarray:
        return self._expand(self.predicted)

    def reference(self) -> BinaryMask:
        ignored = None if self.ignored is None else self._expand(self.ignored)
        return BinaryMask(self._expand(self.present), ignored=ignored)

    def _expand(self, data: bytes) -> np.ndarray:
        bits = np.frombuffer(zlib.decompress(data), np.uint8)
        return np.unpackbits(bits, count=self.grid.width * self.grid.height).view(bool).reshape(self.grid.height, -1)


def recount_by_stage(rows: Sequence[Row], options: PostprocessOptions) -> dict[str, list[Row]]:
    """The rows as they came, under "raw", and after each step. The last hold the cleaned masks."""
    chosen = options.chosen()
    if options.pixel_size is None and any(row.episode and not row.held["pair"].is_described for row in rows):
        raise UsageError(
            "An episode does not bring its tile's coordinates. Post-process episodes with "
            "`segdata score --episodes`, or give `pixel_size` to treat each tile on its own."
        )
    # Each seed and shot count is a prediction of its own for the same ground.
    runs: dict[object, dict[str, int]] = defaultdict(dict)
    for place, row in enumerate(rows):
        # Rows without an id are told apart by their place.
        runs[row.episode and (row.episode.shots, row.episode.seed)][row.id or f"pair {place}"] = place
    work: list[tuple[Sheet, dict[str, int]]] = []
    for places in runs.values():
        sheets, _ = arrange({tile: rows[place].held["pair"].grid for tile, place in places.items()}, chosen.pixel_size)
        work += [(sheet, places) for sheet in sheets]
    cleaner = Cleaner(chosen, [sheet for sheet, _ in work])
    stages = {stage: list(rows) for stage in ("raw", *chosen.steps)}
    for sheet, places in work:
        lots = sheet.join({tile: trace(rows[places[tile]].held["pair"].prediction()) for tile in sheet.tiles})
        burners = {step: sheet.burner(cleaned) for step, cleaned in cleaner.stages(lots, sheet)}
        for tile in sheet.tiles:
            row = rows[places[tile]]
            reference = row.held["pair"].reference()
            for step, burner in burners.items():
                mask = burner(tile)
                held = dict(row.held)
                if step == chosen.steps[-1]:
                    held["pair"] = replace(row.held["pair"], predicted=_squeeze(mask))
                counts = count_binary(BinaryMask(mask), reference).counts
                stages[step][places[tile]] = replace(row, counts=counts, held=held)
    return stages


def _squeeze(mask: np.ndarray) -> bytes:
    return zlib.compress(np.packbits(mask).tobytes(), 1)
