"""What is kept of a (prediction, reference) pair, and of where the references came from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class EpisodeTag(NamedTuple):
    id: str
    shots: int
    seed: int
    digest: int


@dataclass(slots=True)
class Row:
    # Integers, in the metric's own layout.
    counts: Any
    # A digest of the decoded reference.
    reference: int
    prediction_mark: str | None = None
    reference_mark: str | None = None
    # Whatever else the metric needs in `settle`. It is not saved with results.
    extra: Any = None
    # The image's id, if it has one, and what to call the pair in messages.
    id: str | None = None
    name: str = ""
    # Scores are broken down by group, and resampled by unit.
    group: str | None = None
    unit: str | None = None
    episode: EpisodeTag | None = None


@dataclass(frozen=True)
class Origin:
    """Bare arrays and folders have the default, in which nothing is known."""

    dataset: str | None = None
    config: str | None = None
    split: str | None = None
    recipe: str | None = None
    protocol: str | None = None
    # Whether the dataset is whole, and how many images a whole run scores.
    complete: bool | None = None
    images: int | None = None
    # What the groups and the units are, such as "city".
    group: str | None = None
    unit: str | None = None
    caveats: list[str] = field(default_factory=list)
