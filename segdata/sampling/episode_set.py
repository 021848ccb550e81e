"""A fixed list of evaluation episodes."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from segdata.errors import DataError, SegdataError, UsageError, listing, warn
from segdata.metrics.provenance import provenance_of
from segdata.metrics.rows import Provenance
from segdata.options import as_list, positive
from segdata.sampling.candidates import Candidates
from segdata.sampling.drawing import Draw, Query, draw_by_hash, draw_by_permutation
from segdata.sampling.episode_masks import EpisodeMasks
from segdata.store.protocols import QueryLists
from segdata.store.reading import Prepared

DEFAULT_SHOTS = (1, 5)
MAX_EPISODES = 10_000_000
MAX_SUPPORTS = 100_000_000
CLASS_METRIC = "fewshot_eval"


@dataclass
class EpisodeSet:
    """Episodes by ids, with all that is needed to score them."""

    candidates: Candidates
    # Those of every fold, for one seed and one count of shots.
    queries: list[Query]
    caveats: list[str]
    draws: list[Draw]

    @classmethod
    def undrawn(cls, candidates: Candidates, most_shots: int) -> "EpisodeSet":
        """The queries that can have this many supports, with no draws yet."""
        if candidates.rule.lists:
            return cls(candidates, _listed_queries(candidates, candidates.rule.lists), [], [])
        left_out = candidates.too_few_supports(most_shots)
        caveats = [candidates.left_out_note(left_out, most_shots)] if left_out else []
        return cls(candidates, [query for query in candidates.queries if query.target not in left_out], caveats, [])

    @classmethod
    def drawn(cls, candidates: Candidates, shots: Any, num_seeds: int | None) -> "EpisodeSet":
        """Every query of the chosen fold, or of all, once for each count of shots and each seed."""
        rule, settings = candidates.rule, candidates.settings
        counts = sorted({positive("shots", few) for few in as_list(shots)} or DEFAULT_SHOTS)
        seeds = rule.num_seeds if num_seeds is None else positive("num_seeds", num_seeds)
        episodes = cls.undrawn(candidates, counts[-1])
        queries = [query for query in episodes.queries if settings.fold in (None, query.fold)]
        if not queries:
            raise _why_no_queries(candidates, counts[-1])
        if len(queries) * seeds * len(counts) > MAX_EPISODES or len(queries) * seeds * sum(counts) > MAX_SUPPORTS:
            raise UsageError(
                f"That is past the limit of {MAX_EPISODES:,} episodes, or of {MAX_SUPPORTS:,} supports in all. "
                "Ask for fewer seeds or shots."
            )
        for caveat in episodes.caveats:
            warn(caveat)
        if rule.lists:
            episodes.draws = _draw_listed(queries, rule.lists, counts, seeds)
        else:
            episodes.draws = draw_by_hash(queries, candidates.pools, settings.protocol, counts, seeds)
        return episodes

    @property
    def data(self) -> Prepared:
        return self.candidates.data

    @property
    def masks(self) -> EpisodeMasks:
        """How a query's stored mask becomes an episode's reference."""
        return EpisodeMasks(self.data.record.labels.ignore_index, self.candidates.settings.size)

    @property
    def metric(self) -> str:
        """The name of the metric that scores these episodes by default."""
        return CLASS_METRIC if self.candidates.rule.folds else self.data.record.scoring.metric

    def provenance(self) -> Provenance:
        """What the signature says of these episodes. It names no fold, so that folds can be scored together."""
        candidates = self.candidates
        queries_by_fold = Counter(query.fold for query in self.queries)
        fold_sizes = [queries_by_fold[fold] for fold in range(len(candidates.rule.folds))]
        split = candidates.queries_in.split
        plain = provenance_of(self.data, split, len(self.queries), self._protocol_in_full(), fold_sizes)
        caveats = [*plain.caveats, *candidates.caveats, *self.caveats]
        if candidates.settings.supports_from:
            caveats += [f"Of the supports: {caveat}" for caveat in candidates.supports_in.data.record.caveats]
        return replace(plain, caveats=caveats)

    def _protocol_in_full(self) -> str:
        settings = self.candidates.settings
        parts = [settings.protocol]
        if settings.other_cities:
            parts.append("other_cities")
        if settings.holdout:
            parts.append(f"holdout={settings.holdout:g}")
        if settings.size:
            parts.append(f"size={settings.size[0]}x{settings.size[1]}")
        if settings.supports_from:
            other, split = self.candidates.supports_in
            # A name that a user chose is no part of what was measured.
            name = "own_data" if other.record.own_data else other.name
            parts.append(f"supports_from={name}@{other.split(split).digest}")
        return "+".join(parts)


def _why_no_queries(candidates: Candidates, shots: int) -> SegdataError:
    settings = candidates.settings
    if targets := {query.target for query in candidates.queries if settings.fold in (None, query.fold)}:
        return candidates.none_left(sorted(target for target in targets if target is not None), shots)
    images = "held-out" if settings.holdout else candidates.queries_in.split
    wanted = f"the {max(candidates.rule.query_floor, 1):,} foreground pixels of a {settings.protocol} query"
    if settings.fold is not None:
        wanted = f"a class of fold {settings.fold}"
    return DataError(f"No {images} image of {candidates.data.name} has {wanted}.")


def _listed_queries(candidates: Candidates, lists: QueryLists) -> list[Query]:
    """Each fold's list, gone through again and again until it has given its number of episodes."""
    data, split = candidates.queries_in
    listed = {id_ for pairs in lists.pairs for id_, _ in pairs}
    if absent := sorted(listed - set(data.column(split, "id"))):
        raise DataError(
            f"The protocol {candidates.settings.protocol} needs every image of its lists, and {len(absent):,} are not "
            f"in the prepared {data.name}:{listing(absent)}\nPrepare a whole copy, or give another `protocol`."
        )
    queries = []
    for fold, pairs in enumerate(lists.pairs):
        for number in range(lists.episodes if pairs else 0):
            repeat, line = divmod(number, len(pairs))
            id_, target = pairs[line]
            queries.append(Query(id_, target, fold, repeat))
    return queries


def _draw_listed(queries: list[Query], lists: QueryLists, shots: list[int], num_seeds: int) -> list[Draw]:
    images_of: dict[int | None, list[str]] = {}
    for pairs in lists.pairs:
        for id_, target in pairs:
            images_of.setdefault(target, []).append(id_)
    by_fold: dict[int | None, list[Query]] = {}
    for query in queries:
        if set(images_of[query.target][:2]) == {query.id}:
            raise DataError(f"{query.id} is the only listed image of class {query.target}, so it can have no support.")
        by_fold.setdefault(query.fold, []).append(query)
    draws = []
    for few in shots:
        for seed in range(num_seeds):
            for fold_queries in by_fold.values():
                draws += draw_by_permutation(fold_queries, images_of, few, seed)
    return draws
