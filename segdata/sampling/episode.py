"""Episodes as users see them. They are named tuples of plain values, which a torch DataLoader can collate."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from segdata.masks.reading import Mask
from segdata.metrics.rows import EpisodeTag, Provenance
from segdata.sampling.drawing import supports_digest
from segdata.sampling.episode_masks import FOREGROUND, unpack_reference

# The fold of a binary dataset's episodes. None cannot be collated.
NO_FOLD = -1


class Example(NamedTuple):
    """A query or a support. Its arrays are copies, which may be changed freely.

    Attributes:
        id: The image's id.
        image: HxWx3 uint8, with any further bands after blue.
        mask: HxW uint8, with 1 on the target, 255 on ignored pixels, and 0 elsewhere.
        group: The group that scores are broken down by, or "".
        unit: The unit that intervals resample, or "".
        target: The id of the class that the mask shows.
    """

    id: str
    image: Any
    mask: Any
    group: str = ""
    unit: str = ""
    target: int = FOREGROUND


class Episode(NamedTuple):
    """A query to segment, given supports that show the same class.

    Attributes:
        id: Names the episode, and the file of its prediction.
        shots: The number of supports.
        seed: The seed that drew the supports.
        query: The image to segment.
        supports: The images that show what to look for.
        provenance: For the metric: the dataset and the protocol, as JSON.
        target: The id of the class to segment, which is 1 in a binary dataset.
        fold: The fold that tests this class, or -1 in a binary dataset.
        reference: For the metric: the query's stored mask, packed. Changes to `query.mask` do not reach it.
    """

    id: str
    shots: int
    seed: int
    query: Example
    supports: list[Example]
    provenance: str
    target: int
    fold: int
    reference: bytes

    def __repr__(self) -> str:
        shown = ("id", "shots", "seed", "target", "fold", "query", "supports")
        return f"Episode({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


class TrainingEpisode(NamedTuple):
    """A query and its supports. They are augmented, and so never accepted for scoring."""

    query: Example
    supports: list[Example]

    @property
    def target(self) -> int:
        """The id of the class that the masks show."""
        return self.query.target


def stored_reference(episode: Episode) -> Mask:
    """What a prediction for this episode is scored against: 0 and 1, with the ignored pixels as invalid."""
    return unpack_reference(episode.reference)


def episode_tag(episode: Episode) -> EpisodeTag:
    # After a DataLoader, the numbers are tensors.
    shots, seed, target, fold = int(episode.shots), int(episode.seed), int(episode.target), int(episode.fold)
    digest = supports_digest(episode.id, [support.id for support in episode.supports])
    if fold == NO_FOLD:
        return EpisodeTag(episode.id, shots, seed, digest)
    return EpisodeTag(episode.id, shots, seed, digest, target, fold)


def episode_provenance(episode: Episode) -> Provenance:
    return _parsed(episode.provenance)


@lru_cache(maxsize=16)
def _parsed(provenance: str) -> Provenance:
    return Provenance(**json.loads(provenance))


def uncollate(batch: Any) -> list[Episode]:
    """The episodes of a batch that a DataLoader collated."""
    if isinstance(batch.id, str):
        return [batch]

    def example(examples: Any, at: int) -> Example:
        return Example(*(field[at] for field in examples))

    return [
        Episode(
            id=batch.id[at],
            shots=batch.shots[at],
            seed=batch.seed[at],
            query=example(batch.query, at),
            supports=[example(support, at) for support in batch.supports],
            provenance=batch.provenance[at],
            target=batch.target[at],
            fold=batch.fold[at],
            reference=batch.reference[at],
        )
        for at in range(len(batch.id))
    ]
