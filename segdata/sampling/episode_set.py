"""A fixed list of episodes of a prepared dataset, and its file."""

import json
from dataclasses import dataclass
from typing import Any

from segdata.common.digests import json_digest
from segdata.errors import DataError, UsageError, require_choice
from segdata.files.output import write_whole
from segdata.files.text import parse_json
from segdata.files.tree import read_file
from segdata.metrics.rows import Origin
from segdata.opening import open_prepared
from segdata.options import PathLike, as_list, positive
from segdata.sampling.drawing import RECIPE, Draw, Pool, draw_episodes, episodes_digest
from segdata.sampling.episode_masks import EpisodeMasks
from segdata.store.protocols import Protocol
from segdata.store.reading import Prepared

FORMAT = 1


@dataclass
class EpisodeSet:
    data: Prepared
    protocol: str
    other_cities: bool
    draws: list[Draw]

    @classmethod
    def drawn(
        cls, data: Prepared, protocol: str | None, other_cities: bool, shots: Any, num_seeds: int
    ) -> "EpisodeSet":
        made = cls(data, protocol_name(data, protocol), other_cities, [])
        counts = [positive("shots", few) for few in as_list(shots)] or [1, 5]
        rule, seeds = made.rule, range(positive("num_seeds", num_seeds))
        made.draws = draw_episodes(
            made.queries(), made.pool(rule.support_split), made.protocol, list(set(counts)), seeds
        )
        if not made.draws:
            raise DataError(
                f"No {rule.query_split} image of {data.name} has the "
                f"{rule.query_floor:,} foreground pixels of a {made.protocol} query."
            )
        return made

    @classmethod
    def read(cls, path: PathLike, dataset: str | None = None, config: str | None = None) -> "EpisodeSet":
        """Refuses a file that was edited, or made from other data."""
        held = parse_json(read_file(path), str(path))
        try:
            if held["format"] > FORMAT:
                raise DataError(f"{path} was made by a newer segdata. Upgrade segdata to read it.")
            draws = [Draw(int(e["shots"]), int(e["seed"]), e["query"], list(e["supports"])) for e in held["episodes"]]
            intact = episodes_digest(draws) == held["digest"] and [d.id for d in draws] == [
                e["id"] for e in held["episodes"]
            ]
            name, stated, protocol, data_digest = (
                held[key] for key in ("dataset", "config", "protocol", "data_digest")
            )
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            if isinstance(error, DataError):
                raise
            raise DataError(f"{path} is not an episodes file ({error!r}). Make one with `segdata episodes`.") from None
        if not intact:
            raise DataError(
                f"{path} was changed after it was made, as its digest differs. To score fewer, use --subset."
            )
        if dataset not in (None, name) or config not in (None, stated):
            raise UsageError(f"{path} holds episodes of {name} ({stated}), and not of the dataset that was named.")
        data = open_prepared(name, stated)
        made = cls(data, protocol_name(data, protocol), bool(held.get("other_cities")), draws)
        if made.data_digest() != data_digest:
            raise DataError(
                f"{path} was made from other data: its data digest is {data_digest}, and that of the prepared "
                f"{name} is {made.data_digest()}. Prepare the same copy, or make new episodes."
            )
        return made

    @property
    def rule(self) -> Protocol:
        return self.data.record.scoring.protocols[self.protocol]

    @property
    def masks(self) -> EpisodeMasks:
        return EpisodeMasks(self.data.record.labels.ignore_index)

    @property
    def metric(self) -> str:
        return "fewshot_eval" if self.rule.folds else self.data.record.scoring.metric

    def queries(self) -> list[str]:
        return ids_with_foreground(self.data, self.rule.query_split, self.rule.query_floor)

    def pool(self, split: str) -> Pool:
        ids = ids_with_foreground(self.data, split, self.rule.support_floor)
        if not self.other_cities:
            return Pool(ids)
        column = self.data.record.scoring.group
        rows = (row for name in self.data.record.splits for row in self.data.rows(name, ["id", column or "id"]))
        groups = {row["id"]: row[column] for row in rows} if column else {}
        if not groups or None in groups.values():
            raise UsageError(
                f"Not every row of {self.data.name} has a known city, so supports cannot avoid the query's."
            )
        return Pool(ids, groups)

    def data_digest(self) -> str:
        return json_digest(
            {split: self.data.split(split).digest for split in (self.rule.query_split, self.rule.support_split)}
        )

    def origin(self) -> Origin:
        protocol = self.protocol + "+other_cities" * self.other_cities
        return origin_of(self.data, self.rule.query_split, len(self.queries()), protocol)

    def as_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "dataset": self.data.name,
            "config": self.data.config,
            "protocol": self.protocol,
            "other_cities": self.other_cities,
            "recipe": RECIPE,
            "data_digest": self.data_digest(),
            "digest": episodes_digest(self.draws),
            "episodes": [{"id": draw.id, **draw._asdict()} for draw in self.draws],
        }

    def save(self, path: PathLike) -> None:
        write_whole(path, json.dumps(self.as_dict()).replace('{"id": ', '\n{"id": ') + "\n")


def origin_of(data: Prepared, split: str, images: int, protocol: str | None = None) -> Origin:
    record, scoring = data.record, data.record.scoring
    return Origin(
        "own_data" if record.own_data and data.name == data.manifest.builder else data.name,
        data.config,
        split,
        record.recipe,
        protocol,
        record.complete,
        images,
        scoring.group,
        scoring.unit,
        record.caveats,
    )


def protocol_name(data: Prepared, protocol: str | None) -> str:
    protocols = data.record.scoring.protocols
    if not protocols:
        raise UsageError(f"{data.name} has no few-shot protocol, and so no episodes.")
    if protocol is not None:
        require_choice("protocol", protocol, protocols)
    return protocol or next(iter(protocols))


def ids_with_foreground(data: Prepared, split: str, floor: int) -> list[str]:
    pixels = data.split(split).foreground
    return [id_ for id_, count in zip(data.column(split, "id"), pixels, strict=True) if count >= floor]
