"""`EpisodeSampler`: few-shot episodes as arrays."""

import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from segdata.common.digests import stable_int
from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.opening import open_prepared
from segdata.options import PathLike, as_list, positive
from segdata.sampling.arrays import image_array, mask_array
from segdata.sampling.drawing import RECIPE, episodes_digest
from segdata.sampling.episode import NO_FOLD, Episode, Example, TrainingEpisode
from segdata.sampling.episode_masks import pack_reference
from segdata.sampling.episode_set import EpisodeSet, protocol_name
from segdata.store.reading import Prepared

CACHE_BYTES = 2**29
# Each thread holds three decoded episodes ahead of the loop, so they do not grow with the cores.
_THREADS = 2


class EpisodeSampler(Sequence[Any]):
    """Fixed episodes of a dataset. It is indexable and picklable, and so serves as a torch Dataset.

    For evaluation: every query, for each count in `shots` and each seed below `num_seeds`.
    With `training=True`: each usable `train` image as a query, with supports from `train`, drawn anew for each
    `seed` and epoch, flipped at random unless `flip=False`, and cut to `crop` (a side, or height and width).
    `other_cities` keeps supports out of the query's own city, area or source.
    """

    def __init__(
        self,
        dataset: str,
        config: str | None = None,
        *,
        shots: Any = None,
        num_seeds: int = 5,
        protocol: str | None = None,
        other_cities: bool = False,
        training: bool = False,
        seed: int | None = None,
        flip: bool | None = None,
        crop: Any = None,
    ) -> None:
        if not training and (flip or crop is not None):
            raise UsageError("Evaluation episodes cannot be augmented. `flip` and `crop` go with training=True.")
        if not training and seed is not None:
            raise UsageError("Evaluation uses the seeds 0 to num_seeds - 1. `seed` goes with training=True.")
        data = open_prepared(dataset, config)
        if training:
            episodes = EpisodeSet(data, protocol_name(data, protocol), other_cities, [])
            self._start(
                episodes,
                _Training(episodes, 1 if shots is None else shots, seed or 0, flip is not False, crop),
            )
        else:
            self._start(EpisodeSet.drawn(data, protocol, other_cities, shots, num_seeds))

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """The episodes that `segdata episodes` or `save` wrote. It refuses them if the prepared data differs."""
        sampler = cls.__new__(cls)
        sampler._start(EpisodeSet.read(path))
        return sampler

    def save(self, path: PathLike) -> None:
        self._evaluation().save(path)

    @property
    def digest(self) -> str:
        return episodes_digest(self._evaluation().draws)

    def set_epoch(self, epoch: int) -> None:
        """Call it before each epoch. Persistent DataLoader workers do not see it: index by (epoch, index) there."""
        self.epoch = operator.index(epoch)

    def __len__(self) -> int:
        return len(self._training.pool.ids if self._training else self._episodes.draws)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        if self._training:
            epoch, at = index if isinstance(index, tuple) else (self.epoch, index)
            return self._training.episode(operator.index(epoch), range(len(self))[at], self._example)
        draw = self._episodes.draws[index]
        query, *supports = (_copied(self._example(id_)) for id_ in (draw.query, *draw.supports))
        reference = pack_reference(query.mask)
        return Episode(draw.id, draw.shots, draw.seed, query, supports, self._origin, 1, NO_FOLD, reference)

    def __iter__(self) -> Iterator[Any]:
        """In order, with the next few decoded meanwhile. The epoch is the one set when the loop starts."""
        epoch = self.epoch
        keys = ((epoch, at) if self._training else at for at in range(len(self)))
        return Workers(_THREADS).map(self.__getitem__, keys, chunk=1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_example"}

    def _start(self, episodes: EpisodeSet, training: "_Training | None" = None) -> None:
        self._episodes, self._training, self.epoch = episodes, training, 0
        self._origin = "" if training else json.dumps(asdict(episodes.origin()))

    def _evaluation(self) -> EpisodeSet:
        if self._training:
            raise UsageError("Training episodes change with the epoch, and have no file or digest.")
        return self._episodes

    @cached_property
    def _example(self) -> Callable[[str], Example]:
        rule = self._episodes.rule
        return _example_reader(
            self._episodes.data, {"train"} if self._training else {rule.query_split, rule.support_split}
        )


class _Training:
    def __init__(self, episodes: EpisodeSet, shots: Any, seed: int, flip: bool, crop: Any) -> None:
        sides = [positive("crop", side) for side in as_list(crop)]
        if len(as_list(shots)) != 1 or len(sides) > 2:
            raise UsageError("Training episodes take one count of shots, and a crop of one or two sides.")
        self.pool = episodes.pool("train")
        self._shots, self._flip, self._crop = positive("shots", as_list(shots)[0]), flip, (sides * 2)[:2]
        self._key = (episodes.protocol, "training", operator.index(seed))
        for query in self.pool.ids or ["a query"]:
            self.pool.require(query, self._shots)

    def episode(self, epoch: int, index: int, example: Callable[[str], Example]) -> TrainingEpisode:
        query = self.pool.ids[index]
        ids = [query, *self.pool.draw(query, self._shots, *self._key, epoch)]
        first, *rest = (self._augmented(example(id_), epoch, query) for id_ in ids)
        return TrainingEpisode(first, rest)

    def _augmented(self, example: Example, *key: str | int) -> Example:
        top, left, flip = (stable_int(RECIPE, *self._key, *key, example.id, part) for part in ("top", "left", "flip"))
        height, width = example.mask.shape
        high, wide = self._crop or (height, width)
        if high > height or wide > width:
            raise UsageError(f"A crop of {wide}x{high} does not fit in {example.id}, which is {width}x{height}.")
        top, left, step = (
            top % (height - high + 1),
            left % (width - wide + 1),
            -1 if self._flip and flip % 2 else 1,
        )
        image, mask = (
            array[top : top + high, left : left + wide][:, ::step] for array in (example.image, example.mask)
        )
        return _copied(example._replace(image=image, mask=mask))


def _example_reader(data: Prepared, splits: set[str]) -> Callable[[str], Example]:
    indexes = {split: data.index(split) for split in splits}
    places = {id_: (split, at) for split in splits for at, id_ in enumerate(data.column(split, "id"))}
    pixels = sum(sum(data.split(split).class_pixels.values()) for split in splits) / len(places)
    scoring = data.record.scoring

    @lru_cache(maxsize=max(1, int(CACHE_BYTES / (5 * pixels))))
    def example(id_: str) -> Example:
        split, at = places[id_]
        row = indexes[split].row(at)
        group, unit = (str(row.get(column or "") or "") for column in (scoring.group, scoring.unit))
        return Example(id_, image_array(row), mask_array(row), group, unit)

    return example


def _copied(example: Example) -> Example:
    """Users may change their arrays, and the cached ones must not change."""
    return example._replace(image=np.array(example.image, order="C"), mask=np.array(example.mask, order="C"))
