"""What `prepare parkseg12k` can be told."""

import math
from dataclasses import dataclass

from segdata.errors import UsageError
from segdata.masks.binary import Background, parse_background
from segdata.options import option

TILE_SIZE = 512
GEOTIFF_OPTIONS = ("bands", "tile_size", "max_value", "nodata")
_TILE_SIZES = range(16, 4097)


@dataclass(frozen=True)
class Options:
    cities: str | None = option(None, "a table of id and city, or named boundary polygons", file=True)
    seed: int | None = option(None, "which groups are held out (default 0)")
    area_km: float | None = option(None, "tiles this near are one area (default 20)")
    split_file: str | None = option(None, "use the split that `segdata save-split` wrote", file=True)
    bands: str | None = option(None, "the GeoTIFFs' band order, such as blue,green,red,nir")
    tile_size: int | None = option(None, f"cut larger GeoTIFFs to this (default {TILE_SIZE})")
    max_value: float | None = option(None, "the value that becomes 255 in deeper GeoTIFFs")
    nodata: str | None = option(None, "what to do with tiles that have nodata", choices=("keep", "drop"))
    threshold: float | None = option(None, "cut soft masks at this fraction of full scale")
    background: Background | None = option(None, "the masks' background, if not 0", parse=parse_background)

    def __post_init__(self) -> None:
        if self.tile_size is not None and self.tile_size not in _TILE_SIZES:
            raise UsageError(f"--tile-size must be {_TILE_SIZES[0]} to {_TILE_SIZES[-1]}, not {self.tile_size}.")
        for name in ("max_value", "area_km"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        if self.split_file:
            self.refuse(("cities", "seed", "area_km"), "with --split-file, which fixes the split")

    def refuse(self, names: tuple[str, ...], when: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise UsageError(
                    f"--{name.replace('_', '-')} has no effect {when}. Leave it out; if an earlier "
                    "`prepare` gave it, start afresh with --replace and --source."
                )
