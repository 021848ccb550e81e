"""Choosing supports. Every choice is a hash of the ids, the protocol, the seed and the query."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from segdata.common.digests import set_digest, stable_int
from segdata.errors import UsageError
from segdata.metrics.rows import EpisodeTag

# Any change to the draws below needs a new version.
RECIPE = 1
MAX_EPISODES = 10_000_000


class Draw(NamedTuple):
    """An episode, by ids."""

    shots: int
    seed: int
    query: str
    supports: list[str]

    @property
    def id(self) -> str:
        return f"{self.shots}shot-seed{self.seed}-{self.query}"

    @property
    def tag(self) -> EpisodeTag:
        return make_tag(self.id, self.shots, self.seed, self.supports, None, None)


def make_tag(
    id_: str, shots: int, seed: int, supports: Sequence[str], target: int | None, fold: int | None
) -> EpisodeTag:
    return EpisodeTag(id_, shots, seed, stable_int(id_, *supports))


class Pool:
    """The ids that may be supports. With `groups`, none of the query's own group is drawn."""

    def __init__(self, ids: Sequence[str], groups: Mapping[str, str] | None = None) -> None:
        self.ids = sorted(ids)
        self._groups = groups
        self._sizes = Counter(map(self._group, self.ids))

    def require(self, query: str, shots: int) -> None:
        available = len(self.ids) - self._sizes[self._group(query)]
        if shots > available:
            elsewhere = " from other groups" if self._groups else ""
            raise UsageError(
                f"{shots} shots were asked for, and {query} can have only {available} supports{elsewhere}."
            )

    def draw(self, query: str, shots: int, *key: str | int) -> list[str]:
        """Distinct supports, of which the first few do not depend on how many are asked for."""
        self.require(query, shots)
        own = self._group(query)
        chosen: dict[str, None] = {}
        for attempt in count():
            candidate = self.ids[stable_int(RECIPE, *key, query, attempt) % len(self.ids)]
            if self._group(candidate) != own:
                chosen[candidate] = None
                if len(chosen) == shots:
                    break
        return list(chosen)

    def _group(self, id_: str) -> str:
        return self._groups.get(id_, id_) if self._groups else id_


def draw_episodes(
    queries: Sequence[str], pool: Pool, protocol: str, shots: Sequence[int], seeds: Sequence[int]
) -> list[Draw]:
    """In order of shots, seed and query."""
    if len(queries) * len(shots) * len(seeds) > MAX_EPISODES:
        raise UsageError(f"That is past the limit of {MAX_EPISODES:,} episodes. Ask for fewer seeds.")
    longest = {
        (seed, query): pool.draw(query, max(shots), protocol, seed) for seed in seeds for query in sorted(queries)
    }
    return [
        Draw(few, seed, query, supports[:few]) for few in sorted(shots) for (seed, query), supports in longest.items()
    ]


def episodes_digest(draws: Sequence[Draw]) -> str:
    return set_digest(draw.tag.digest for draw in draws)
