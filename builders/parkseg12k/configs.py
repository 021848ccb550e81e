"""The configs that a source allows, and what each says about itself."""

from dataclasses import dataclass
from pathlib import Path

from segdata.builders.parkseg12k.tiles import Inventory
from segdata.errors import listing
from segdata.leaks.ground import AREA_KM
from segdata.masks.labels import Labels
from segdata.preparing.plan import Config, Job, Regrouping, RowFacts
from segdata.splits.cities import read_cities
from segdata.splits.disjoint import Disjoint, ThinEvidence, by_cities, by_distance, by_edges
from segdata.splits.saved import BASIS, check_split, parse_split
from segdata.splits.whole_groups import SPLITS
from segdata.store.manifest import Columns, Scoring, SplitBasis
from segdata.store.protocols import Protocol

ROWS = {"train": 11_355, "test": 1_262}
_NOT_THE_PAPERS = "The paper's 400 test tiles are not published, so these scores do not compare with its."
_SHARED_CITIES = "The published test split is a random tenth of the tiles, and shares its cities with train."
_REDRAWN = "This redraws the published splits: a model trained on `published` has seen most of this test split."
_AREAS = "Areas keep adjoining ground together, but two may lie in one city: this is weaker than city-disjoint."
_OWN_TILES = "These are a user's own tiles, not the published ParkSeg12k. Prepare them with --name to say so."


@dataclass
class Splitter:
    """Decides what the disjoint split will rest on before the tiles are read, and makes it after."""

    job: Job
    inventory: Inventory
    from_hub: bool
    split_file: tuple[bytes, str] | None

    def __post_init__(self) -> None:
        found, table = self.inventory, self.job.options.cities
        self.saved = parse_split(*self.split_file) if self.split_file else None
        self.cities, self._origin = found.cities, "the names of their folders"
        if self.saved:
            self.cities = self.saved.groups if self.saved.unit == "city" else {}
        elif table and found.bboxes:
            self.cities = read_cities(Path(table), found.bboxes, found.scenes)
            self._origin = "the file given with --cities"
        if found.bboxes and (self.cities or not any(found.bboxes.values())):
            self.job.options.refuse(("area_km",), "unless tiles are grouped by their coordinates")
        self.published = self._config("published", "city" if self.cities else None, self._source_recipe())
        if self.from_hub:
            self.published.expected = ROWS
            self.published.caveats += [_SHARED_CITIES] * (not self.job.own_data)

    @property
    def needs_edges(self) -> bool:
        return not (self.saved or self.cities or any(self.inventory.bboxes.values()))

    def regroup(self, rows: list[RowFacts]) -> Regrouping | None:
        try:
            split = self._split(rows)
        except ThinEvidence as why:
            message = (
                f"has no disjoint split, so only `published` is prepared, and it loads only by name: {why}. "
                "Give three or more cities with --cities (a table of id and city, or boundary polygons), "
                "or a folder for each city."
            )
            self.job.report.warning("thin evidence", self.job.name, message)
            self.published.notes.append(f"This copy {message}")
            return None
        config = self._config(split.config, split.unit, f"{self._source_recipe()},{split.recipe}")
        config.basis = SplitBasis(split.unit, split.basis)
        config.notes = [f"{BASIS}{split.basis}."] + [_AREAS] * (split.unit == "area")
        config.notes += [_REDRAWN] * (self.from_hub and not self.job.own_data)
        if self.needs_edges:
            pairs = listing((" and ".join(pair) + ";" for pair in split.crossing_near_matches), 20)
            count = len(split.crossing_near_matches)
            note = f"Near-matches of edges that cross splits, which may be missed neighbours: {count:,}. {pairs}"
            config.notes.append(" ".join(note.split()).rstrip(";"))
        members = {name: [tile for tile, found in split.splits.items() if found == name] for name in SPLITS}
        return Regrouping(config, members, {split.unit: split.groups})

    def _split(self, rows: list[RowFacts]) -> Disjoint:
        options = self.job.options
        bboxes = {row.id: self.inventory.bboxes[row.id] for row in rows}
        if self.saved and self.split_file:
            check_split(self.saved, self.split_file[1], bboxes)
            return self.saved
        if self.cities:
            return by_cities({tile: self.cities[tile] for tile in bboxes}, bboxes, options.seed or 0, self._origin)
        if self.needs_edges:
            return by_edges({row.id: row.note for row in rows}, options.seed or 0)
        if unplaced := [tile for tile, box in bboxes.items() if box is None]:
            raise ThinEvidence(f"some tiles have coordinates and {len(unplaced):,} have none, such as {unplaced[0]}")
        return by_distance(bboxes, options.seed or 0, options.area_km or AREA_KM)

    def _source_recipe(self) -> str:
        rule = self.inventory.rule
        given = {"threshold": rule.threshold, "background": rule.background}
        return ",".join([self.inventory.recipe, *(f"{k}={v}" for k, v in given.items() if v is not None)])

    def _config(self, name: str, unit: str | None, recipe: str) -> Config:
        split = "train" if name == "published" and "test" not in self.inventory.tiles else "test"
        scoring = Scoring(
            "parkseg12k_eval",
            split,
            group="city" if unit == "city" else None,
            unit=unit,
            protocols={"few_shot": Protocol(split, "train", query_floor=1)},
        )
        caveats = [] if self.job.own_data else [_NOT_THE_PAPERS if self.from_hub else _OWN_TILES]
        own = not self.from_hub
        # The Hub's rows have no coordinates, also after an export.
        placed = all(self.inventory.bboxes.values())
        return Config(
            name=name,
            recipe=recipe,
            scoring=scoring,
            labels=Labels.binary("parking"),
            columns=Columns(bands=("nir",), groups=("city", "area")),
            caveats=caveats,
            complete=not own,
            own_data=own,
            redistributable=placed,
        )
