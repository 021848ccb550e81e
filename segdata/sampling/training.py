"""Training episodes, which are drawn and augmented anew for each epoch."""

from collections.abc import Iterator
from itertools import islice

from segdata.common.digests import stable_int
from segdata.errors import DataError, UsageError, about, warn
from segdata.sampling.arrays import Pixels
from segdata.sampling.candidates import Candidates
from segdata.sampling.cropping import CropAndFlip, Key, contiguous_copy
from segdata.sampling.drawing import RECIPE, Query
from segdata.sampling.episode import Example, TrainingEpisode
from segdata.sampling.episode_masks import IGNORED
from segdata.sampling.examples import Examples
from segdata.sampling.transforms import Transform

# How often a transform that loses a support's foreground is tried again, and how many other supports are tried then.
TRANSFORM_TRIES = 20
SPARE_SUPPORTS = 50


class TrainingEpisodes:
    def __init__(
        self, candidates: Candidates, shots: int, seed: int, crop_and_flip: CropAndFlip, transform: Transform | None
    ) -> None:
        self._pools, self._shots = candidates.pools, shots
        self._crop_and_flip, self.transform = crop_and_flip, transform
        self._key = (candidates.settings.protocol, "training", seed)
        self.queries = _training_queries(candidates, shots)

    def episode(self, epoch: int, index: int, examples: Examples) -> TrainingEpisode:
        query = self.queries[index]
        key: Key = (*self._key, epoch) if query.target is None else (*self._key, epoch, query.target)
        augmented_query = next(self._augmented(examples.query(query.id, query.target), (*key, query.id), False))
        supports = list(islice(self._supports(query, key, examples), self._shots))
        if len(supports) < self._shots:
            raise UsageError(
                f"Too few supports of {query.id} have any foreground left after `size` and `transform`. "
                "Give a larger size, or crop with `crop`, which keeps the foreground."
            )
        return TrainingEpisode(augmented_query, supports)

    def _supports(self, query: Query, key: Key, examples: Examples) -> Iterator[Example]:
        """In the order in which they are drawn, without those that no augmentation leaves any foreground."""
        drawn = self._pools[query.target].in_drawn_order(query.id, *key)
        for id_ in islice(drawn, self._shots + SPARE_SUPPORTS):
            for support in self._augmented(examples.support(id_, query.target), (*key, query.id), True):
                if (support.mask == 1).any():
                    yield support
                    break

    def _augmented(self, example: Example, key: Key, is_support: bool) -> Iterator[Example]:
        """The example cropped and flipped, and then once for each try of the transform."""
        key = (RECIPE, *key, example.id)
        with about(example.id):
            cut = self._crop_and_flip(Pixels(example.image, example.mask), key, IGNORED, keep_foreground=is_support)
        if self.transform is None:
            yield example._replace(image=contiguous_copy(cut.image), mask=contiguous_copy(cut.mask))
            return
        for attempt in range(TRANSFORM_TRIES):
            image, mask = self.transform(cut, stable_int(*key, "transform", attempt))
            yield example._replace(image=image, mask=mask)


def _training_queries(candidates: Candidates, shots: int) -> list[Query]:
    """A fold's model is trained on the classes of the other folds."""
    fold = candidates.settings.fold
    queries = [query for query in candidates.queries if fold is None or query.fold != fold]
    if not queries:
        classes = "foreground" if fold is None else f"a class outside fold {fold}"
        raise DataError(f"No {candidates.queries_in.split} image of {candidates.data.name} has {classes} to train on.")
    left_out = [target for target in candidates.too_few_supports(shots) if candidates.fold_of[target] != fold]
    queries = [query for query in queries if query.target not in left_out]
    if not queries:
        raise candidates.none_left(left_out, shots)
    if left_out:
        warn(candidates.left_out_note(left_out, shots))
    return queries
