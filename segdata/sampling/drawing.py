"""Choosing the supports of episodes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from segdata.common.digests import set_digest, stable_int, stable_ints
from segdata.errors import UsageError
from segdata.metrics.rows import EpisodeTag

# Any change to the draws below needs a new version.
RECIPE = 1


class Query(NamedTuple):
    """An image to segment. With many classes, it also has the class to find and the fold that tests it."""

    id: str
    target: int | None = None
    fold: int | None = None
    # How often this image and class came before, where a protocol goes through its list more than once.
    repeat: int = 0


class Draw(NamedTuple):
    """An episode, by ids."""

    shots: int
    seed: int
    query: str
    supports: list[str]
    target: int | None = None
    fold: int | None = None
    repeat: int = 0

    @classmethod
    def of(cls, query: Query, seed: int, supports: list[str]) -> "Draw":
        return cls(len(supports), seed, query.id, supports, query.target, query.fold, query.repeat)

    @property
    def id(self) -> str:
        id_ = f"{self.shots}shot-seed{self.seed}-{self.query}"
        if self.target is not None:
            id_ += f"-class{self.target}"
        if self.repeat:
            id_ += f"-repeat{self.repeat}"
        return id_

    @property
    def tag(self) -> EpisodeTag:
        return EpisodeTag(
            self.id, self.shots, self.seed, supports_digest(self.id, self.supports), self.target, self.fold
        )

    def as_dict(self) -> dict[str, Any]:
        """As an episodes file holds it."""
        entry = {"id": self.id, "shots": self.shots, "seed": self.seed, "query": self.query, "supports": self.supports}
        if self.target is not None:
            entry |= {"target": self.target, "fold": self.fold}
        if self.repeat:
            entry["repeat"] = self.repeat
        return entry


def supports_digest(episode_id: str, supports: Sequence[str]) -> int:
    return stable_int(episode_id, *supports)


def episodes_digest(draws: Sequence[Draw]) -> str:
    return set_digest(supports_digest(draw.id, draw.supports) for draw in draws)


class Pool:
    """The images that may be supports. The query is never drawn, nor is any image of its group.

    `groups` gives the group of each support, and `query_groups` that of each query where they are of another dataset.
    An image that has no group is a group by itself.
    """

    def __init__(
        self,
        ids: Sequence[str],
        groups: Mapping[str, str] | None = None,
        query_groups: Mapping[str, str] | None = None,
    ) -> None:
        self.ids = sorted(ids)
        self._group_of = {id_: (groups or {}).get(id_, id_) for id_ in self.ids}
        self._query_groups = (groups if query_groups is None else query_groups) or {}
        self._group_sizes = Counter(self._group_of.values())

    def available(self, query: str) -> int:
        """How many distinct supports this query can have."""
        own = self._query_groups.get(query, query)
        listed_elsewhere = self._group_of.get(query, own) != own
        return len(self.ids) - self._group_sizes[own] - int(listed_elsewhere)

    def require(self, query: str, shots: int) -> None:
        available = self.available(query)
        if shots > available:
            elsewhere = " from other groups or scenes" if self._query_groups else ""
            raise UsageError(
                f"{shots} shots were asked for, and {query} can have only {available} supports{elsewhere}."
            )

    def in_drawn_order(self, query: str, *key: str | int) -> Iterator[str]:
        """Each possible support once, in an order that is a hash of the pool's ids, the key and the query."""
        own, available = self._query_groups.get(query, query), self.available(query)
        drawn: set[str] = set()
        for number in stable_ints(RECIPE, *key, query):
            if len(drawn) == available:
                return
            candidate = self.ids[number % len(self.ids)]
            if candidate != query and self._group_of[candidate] != own and candidate not in drawn:
                drawn.add(candidate)
                yield candidate

    def draw(self, query: str, shots: int, *key: str | int) -> list[str]:
        """Distinct supports, of which the first few do not depend on how many are asked for."""
        self.require(query, shots)
        return list(islice(self.in_drawn_order(query, *key), shots))


def draw_by_hash(
    queries: Sequence[Query], pools: Mapping[int | None, Pool], protocol: str, shots: Sequence[int], num_seeds: int
) -> list[Draw]:
    """In order of shots, seed and query. An episode with fewer shots has the first supports of one with more."""
    longest = []
    for seed in range(num_seeds):
        for query in queries:
            key = (protocol, seed) if query.target is None else (protocol, seed, query.target)
            longest.append((query, seed, pools[query.target].draw(query.id, max(shots), *key)))
    return [Draw.of(query, seed, supports[:few]) for few in shots for query, seed, supports in longest]


def draw_by_permutation(
    queries: Sequence[Query], images_of: Mapping[int | None, Sequence[str]], shots: int, seed: int
) -> list[Draw]:
    """The episodes of one listed fold, as a loader draws them from NumPy's frozen stream of random numbers.

    Each draw is the first of a fresh permutation of the class's images. Only the query is thrown away, so a support
    may come twice.
    """
    random = np.random.RandomState(seed)
    draws = []
    for query in queries:
        images = images_of[query.target]
        supports: list[str] = []
        while len(supports) < shots:
            support = images[random.permutation(len(images))[0]]
            if support != query.id:
                supports.append(support)
        draws.append(Draw.of(query, seed, supports))
    return draws
