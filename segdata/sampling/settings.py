"""What a user chooses about episodes, checked once for the sampler, the command and the file."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from segdata.errors import UsageError, require_choice
from segdata.opening import open_prepared
from segdata.sampling.resizing import Size, parse_size
from segdata.store.protocols import Protocol, default_protocols
from segdata.store.reading import Prepared


@dataclass(frozen=True)
class Settings:
    """See `EpisodeSampler` for what each means."""

    protocol: str
    other_cities: bool = False
    fold: int | None = None
    holdout: float | None = None
    supports_from: str | None = None
    size: Size | None = None

    @classmethod
    def checked(
        cls,
        data: Prepared,
        *,
        protocol: str | None,
        other_cities: bool,
        fold: Any,
        holdout: Any,
        supports_from: Any,
        size: Any,
    ) -> "Settings":
        protocols = protocols_of(data)
        if not protocols:
            raise UsageError(f"{data.name} has no few-shot protocol, and so no episodes.")
        name = next(iter(protocols)) if protocol is None else protocol
        require_choice("protocol", name, protocols)
        rule = protocols[name]
        if rule.lists and (other_cities or holdout is not None or supports_from is not None):
            raise UsageError(
                f"The protocol {name} takes its queries and supports from fixed lists. "
                "For `holdout`, `supports_from` or `other_cities`, give another `protocol`."
            )
        if supports_from is not None and not isinstance(supports_from, str):
            raise UsageError(f"supports_from is a dataset's name, or NAME/CONFIG, and not {supports_from!r}.")
        return cls(
            protocol=name,
            other_cities=bool(other_cities),
            fold=None if fold is None else _checked_fold(fold, rule, data.name),
            holdout=None if holdout is None else _checked_share(holdout),
            supports_from=supports_from,
            size=parse_size("size", size),
        )


def protocols_of(data: Prepared) -> dict[str, Protocol]:
    """Those that the dataset declares. Every dataset of classes has `all_pairs`."""
    record = data.record
    if record.labels.is_binary or "all_pairs" in record.scoring.protocols:
        return record.scoring.protocols
    return record.scoring.protocols | default_protocols(record.labels, record.scoring.split)


def open_supports(data: Prepared, supports_from: str) -> tuple[Prepared, str]:
    """The other dataset, and the split of it that supports are drawn from."""
    name, _, config = supports_from.partition("/")
    other = open_prepared(name, config or None)
    if (other.name, other.config) == (data.name, data.config):
        raise UsageError(f"supports_from names {data.name} itself. Name another dataset, or leave it out.")
    rules = list(protocols_of(other).values())
    return other, rules[0].training_split if rules else Protocol.training_split


def _checked_fold(fold: Any, rule: Protocol, dataset: str) -> int:
    if not rule.folds:
        raise UsageError(f"{dataset} has one class, and so no folds. Leave out `fold`.")
    if isinstance(fold, bool) or not isinstance(fold, Integral) or not 0 <= int(fold) < len(rule.folds):
        raise UsageError(f"fold must be from 0 to {len(rule.folds) - 1}, not {fold!r}.")
    return int(fold)


def _checked_share(holdout: Any) -> float:
    if not isinstance(holdout, Real) or not 0 < float(holdout) < 1:
        raise UsageError(f"holdout is a share of the training images, between 0 and 1, and not {holdout!r}.")
    return float(holdout)
