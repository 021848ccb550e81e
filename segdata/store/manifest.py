"""What the store knows about a prepared dataset."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from segdata.errors import DataError

FORMAT = 1


@dataclass(frozen=True)
class Protocol:
    """Which images serve as queries and supports, by split and by least foreground pixels."""

    query_split: str
    support_split: str
    query_floor: int = 0
    support_floor: int = 1
    # Supports never share the query's value of `Scoring.group`.
    other_groups: bool = False


@dataclass(frozen=True)
class Scoring:
    """How a config is scored, so that scoring never has to import its builder."""

    metric: str
    split: str = "test"
    options: dict[str, Any] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)
    # The column by which scores are broken down, and the one whose values are independent of each other.
    group: str | None = None
    unit: str | None = None
    # The first is the default.
    protocols: dict[str, Protocol] = field(default_factory=dict)
    # Each has `system`, `scores`, and `when`: values that the result's origin or system must have.
    published: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Shard:
    file: str
    rows: int
    size: int
    checksum: str


@dataclass
class SplitRecord:
    rows: int = 0
    expected: int | None = None
    photos: int = 0
    masks: int = 0
    # Of ids, photos and decoded masks, whatever their order and packaging.
    digest: str = ""
    # Pixels by class id, and for each row with a mask its pixels above class 0.
    class_pixels: dict[str, int] = field(default_factory=dict)
    foreground: list[int] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)


@dataclass
class ConfigRecord:
    recipe: str
    scoring: Scoring
    splits: dict[str, SplitRecord]
    complete: bool = True
    # A user's own rows, and not the benchmark's.
    own_data: bool = False
    redistributable: bool = False
    # Caveats go with every score. Notes go in the card.
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What `prepare` was given, what it downloaded, and a digest of all that it read.
    sources: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    chosen_splits: list[str] = field(default_factory=list)
    downloads: dict[str, str] = field(default_factory=dict)
    stamp: str = ""

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]


@dataclass
class Manifest:
    name: str
    builder: str
    # The first of these that is prepared is the default config.
    defaults: list[str]
    configs: dict[str, ConfigRecord]
    format: int = FORMAT

    @property
    def own_data(self) -> bool:
        return any(record.own_data for record in self.configs.values())

    @property
    def default_config(self) -> str:
        """It may not be prepared."""
        return next((config for config in self.defaults if config in self.configs), self.defaults[0])

    @property
    def shards(self) -> list[Shard]:
        return [shard for record in self.configs.values() for shard in record.shards]

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> "Manifest":
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise DataError(f"{data['name']} was prepared by a newer segdata. Upgrade segdata to read it.")
        for record in data["configs"].values():
            protocols = {name: Protocol(**fields) for name, fields in record["scoring"]["protocols"].items()}
            record["scoring"] = Scoring(**record["scoring"] | {"protocols": protocols})
            for name, split in record["splits"].items():
                record["splits"][name] = SplitRecord(**split | {"shards": [Shard(**s) for s in split["shards"]]})
        return cls(**data | {"configs": {name: ConfigRecord(**r) for name, r in data["configs"].items()}})
