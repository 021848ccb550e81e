"""What a metric declares. Signatures, episodes, groups, intervals and comparison are written once, on top."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.masks.reading import Mask, read_mask
from segdata.metrics.rows import Row
from segdata.options import declared, make_options


class Outcome(IntEnum):
    BACKGROUND = 0
    HIT = 1
    MISS = 2
    FALSE_ALARM = 3
    WRONG_CLASS = 4
    IGNORED = 5


@dataclass
class Settled:
    """Rows after the steps that need all of them, such as matching and post-processing."""

    rows: list[Row]
    # What belongs to the system under test, and further keys for the result. Both must be JSON.
    system: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)


class Metric(ABC):
    """Holds options and no counts, so it can be sent to workers."""

    NAME: ClassVar[str]
    # A new version for any change to a definition.
    VERSION: ClassVar[int] = 1
    OPTIONS: ClassVar[type]
    # The headline keys, with the papers' names. The first is the primary one.
    LABELS: ClassVar[dict[str, str]]
    # Scores by `groups=` go under per_<GROUP>.
    GROUP: ClassVar[str] = "group"
    # What `image_scores` gives.
    IMAGE_SCORE: ClassVar[str]
    # Options that `evaluate.load` takes from the config's name.
    CONFIGS: ClassVar[dict[str, dict[str, Any]]] = {}
    # Dataset columns that `count` wants in its `tile`.
    COLUMNS: ClassVar[tuple[str, ...]] = ()
    # The scores that are means over classes, which small samples bias.
    CLASS_MEANS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, **options: Any) -> None:
        self.options: Any = make_options(self.OPTIONS, options)

    @classmethod
    def options_beside(cls, files: list[Entry], given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Entry]]:
        """Options that files beside the predictions supply, and the files that are thereby accounted for."""
        return {}, []

    def counting_options(self) -> dict[str, Any]:
        """Rows can be merged only if these agree."""
        return {name: getattr(self.options, name) for name, f in declared(self.options).items() if f.counting}

    def scoring_options(self) -> dict[str, Any]:
        """The options that turn settled rows into scores, which a saved result keeps."""
        return {}

    def count_pair(self, prediction: Any, reference: Any, tile: Mapping[str, Any]) -> Row:
        """From masks in any accepted form. A DataError from here starts with "the prediction" or "the reference"."""
        role = "the reference"
        try:
            truth = read_mask(reference)
            read_truth = self.read_reference(truth)
            role = "the prediction"
            guess = read_mask(prediction)
            check_sizes(guess, truth)
            read_guess = self.read_prediction(guess, read_truth)
        except DataError as error:
            raise DataError(f"{role} {error}") from None
        return self.count(read_guess, read_truth, tile)

    @abstractmethod
    def read_reference(self, pixels: Mask) -> Any: ...

    @abstractmethod
    def read_prediction(self, pixels: Mask, reference: Any) -> Any: ...

    @abstractmethod
    def count(self, prediction: Any, reference: Any, tile: Mapping[str, Any]) -> Row:
        """`tile` holds the COLUMNS that are known or, for a folder of references, the bytes under "file"."""

    @abstractmethod
    def settle(self, rows: list[Row]) -> Settled:
        """Check the rows as a set and finish them, without changing those that were passed."""

    @abstractmethod
    def definitions(self) -> dict[str, Any]:
        """For the signature: the options that change what a score means."""

    @abstractmethod
    def statistics(self, rows: Sequence[Row]) -> Any:
        """A dense or SciPy sparse matrix, a line for each settled row, whose sums give the scores."""

    @abstractmethod
    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        """The headline scores of each line of sums. `whole` holds the sums of the sample they were drawn from."""

    @abstractmethod
    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        """One score for each settled row, to rank images by."""

    @abstractmethod
    def outcomes(self, prediction: Mask, reference: Mask, row: Row, settled: Settled) -> np.ndarray:
        """An `Outcome` for each pixel, for reports."""

    def units_per_class(self, sums: Any) -> float:
        """For CLASS_MEANS: in how many units a class occurs on average, from their sums of `statistics`."""
        raise NotImplementedError

    def is_blank(self, row: Row) -> bool:
        """Whether the reference is all background, which makes a dull example of success."""
        return False

    def details(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Keys of the result besides the headline scores."""
        return {}

    def totals(self, rows: Sequence[Row]) -> np.ndarray:
        return np.asarray(self.statistics(rows).sum(axis=0), float)

    def headline(self, rows: Sequence[Row]) -> dict[str, float | None]:
        whole = self.totals(rows)
        scores = self.scores(whole[None], whole)
        return {key: plain_number(scores[key][0]) for key in self.LABELS}


def check_sizes(prediction: Mask, reference: Mask) -> None:
    found, wanted = prediction.values.shape[:2], reference.values.shape[:2]
    if found != wanted:
        fix = "Width and height are swapped." if found == wanted[::-1] else "Resize it to that: segdata never does."
        raise DataError(f"is {found[1]}x{found[0]}, and its reference is {wanted[1]}x{wanted[0]}. {fix}")


def ratio(part: Any, whole: Any, otherwise: Any = np.nan) -> np.ndarray:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), otherwise)


def plain_number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
