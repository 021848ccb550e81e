"""What `prepare` can be told about the split that it makes."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from segdata.errors import UsageError
from segdata.options import Names, declared, flag, option

Kilometres = Annotated[float, Meta(gt=0, lt=10_000)]
# Options that would have no effect beside the first of each pair.
_EXCLUSIVE = {
    "split_file": ("cities", "seed", "area_km", "test", "validation", "test_cities", "block_km"),
    "block_km": ("area_km", "test_cities"),
    "cities": ("area_km",),
    "test_cities": ("test",),
}


@dataclass(frozen=True)
class SplitOptions:
    test: float | None = option(None, "The share of the rows to hold out for test (default: 0.2).")
    validation: float | None = option(None, "The share for validation (default: 0.1). 0 makes no such split.")
    seed: int | None = option(None, "Chooses among the splits that come near those shares (default: 0).")
    cities: str | None = option(None, "A table of id and city, or named boundary polygons.", file=True)
    test_cities: Names | None = option(None, "The cities to hold out for test.")
    area_km: Kilometres | None = option(None, "Tiles this near to each other are one area (default: 20).")
    block_km: Kilometres | None = option(None, "Hold out squares of ground of this side, as within one city.")
    split_file: str | None = option(None, "Use the split that `segdata save-split` wrote.", file=True)


def given_split_options(options: object) -> dict[str, object]:
    """Those of the split options that were given. Some exclude each other."""
    given = {name: value for name in declared(SplitOptions) if (value := getattr(options, name, None)) is not None}
    for name, others in _EXCLUSIVE.items():
        for other in others:
            if name in given and other in given:
                raise UsageError(f"{flag(other)} has no effect with {flag(name)}. Give one of the two.")
    return given
