"""Episodes as users see them. They are named tuples of plain values, which a torch DataLoader can collate."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from segdata.common.digests import stable_int
from segdata.metrics.rows import EpisodeTag, Origin


class Example(NamedTuple):
    id: str
    image: Any
    mask: Any
    # Its city or source, and its independent unit. Empty where the dataset has none.
    group: str = ""
    unit: str = ""


class Episode(NamedTuple):
    id: str
    shots: int
    seed: int
    query: Example
    supports: list[Example]
    # The dataset and the protocol, as JSON, for the signature of the score.
    origin: str


class TrainingEpisode(NamedTuple):
    """Augmented, and so never accepted for scoring."""

    query: Example
    supports: list[Example]


def episode_tag(id_: str, shots: Any, seed: Any, supports: Sequence[str]) -> EpisodeTag:
    return EpisodeTag(id_, int(shots), int(seed), stable_int(id_, *supports))


@lru_cache(maxsize=16)
def episode_origin(text: str) -> Origin:
    return Origin(**json.loads(text))


def uncollate(batch: Episode) -> list[Episode]:
    """The episodes of a batch that a DataLoader collated."""
    if isinstance(batch.id, str):
        return [batch]

    def example(examples: Example, at: int) -> Example:
        return Example(*(field[at] for field in examples))

    ids, shots, seeds, queries, supports, origins = tuple[Any, ...](batch)
    return [
        Episode(
            ids[at],
            shots[at],
            seeds[at],
            example(queries, at),
            [example(s, at) for s in supports],
            origins[at],
        )
        for at in range(len(ids))
    ]
