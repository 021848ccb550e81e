"""What the values in a mask mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from segdata.errors import UsageError

Colour = tuple[int, int, int]
# What a mask's file holds for a class.
StoredValue = int | Colour


@dataclass(frozen=True)
class Labels:
    """The classes of a dataset, and how its mask files store them.

    A class's *index* is its place in `names`, which is what a model's argmax gives. Prepared masks hold indices.

    Args:
        names: The name of each class.
        values: The id or the colour (red, green, blue) that the files store for each class. By default, its index.
        ignored: Stored ids or colours of the pixels that no score counts.
        background: The index of the class that is the background, if there is one.
        ignore_unlisted: Ignore every stored value that is not a class's, in place of refusing it.
        ignore_index: What prepared masks hold on ignored pixels. By default 255, or 65,535 for over 255 classes.

    Example:
        >>> Labels(["road", "sky"], values=[(128, 64, 128), (70, 130, 180)], ignored=[(0, 0, 0)]).ignore_index
        255
    """

    names: Sequence[str]
    values: Sequence[StoredValue] = ()
    ignored: Sequence[StoredValue] = ()
    background: int | None = None
    ignore_unlisted: bool = False
    ignore_index: int = -1

    def __post_init__(self) -> None:
        # Tuples, so that equal labels are equal and hashable however they were written.
        object.__setattr__(self, "names", tuple(self.names))
        object.__setattr__(self, "values", _stored(self.values or range(len(self.names))))
        object.__setattr__(self, "ignored", _stored(self.ignored))
        if self.ignore_index < 0:
            object.__setattr__(self, "ignore_index", 255 if len(self.names) <= 255 else 65_535)
        if len(self.values) != len(self.names):
            raise UsageError(f"The labels have {len(self.names)} names and {len(self.values)} values.")
        if len({*self.values, *self.ignored}) < len(self.values) + len(set(self.ignored)):
            raise UsageError("The labels give one stored value two meanings. Each belongs to one class, or is ignored.")

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def binary(cls, foreground: str = "foreground") -> "Labels":
        """One class, of this name, against the background."""
        return cls(("background", foreground), background=0)

    @property
    def is_binary(self) -> bool:
        return len(self.names) == 2 and self.background == 0

    @property
    def foreground(self) -> list[int]:
        """The indices of every class but the background."""
        return [index for index in range(len(self.names)) if index != self.background]


def _stored(values: Sequence[StoredValue]) -> tuple[StoredValue, ...]:
    return tuple(
        (int(value[0]), int(value[1]), int(value[2])) if isinstance(value, Sequence) else int(value) for value in values
    )
