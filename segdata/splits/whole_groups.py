"""Choosing whole groups for `test` and `validation`, near to the shares that are asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from segdata.common.digests import stable_int
from segdata.errors import DataError, UsageError

RECIPE = "whole-groups-1"
SPLITS = ("train", "validation", "test")
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1
# A split is reasonably near its size if it misses by at most this share of it, beyond what the nearest one misses by.
LEEWAY = 0.25


@dataclass(frozen=True)
class Shares:
    """The sizes that are asked for, and the seed that chooses among the splits within `leeway` of them."""

    test: float = TEST_SHARE
    validation: float = VALIDATION_SHARE
    seed: int = 0
    leeway: float = LEEWAY

    def __post_init__(self) -> None:
        if not (self.test > 0 and self.validation >= 0 and self.test + self.validation < 1):
            raise UsageError(
                f"test ({self.test:g}) and validation ({self.validation:g}) are shares of the rows, such as 0.2. "
                "test must be above 0, and the two must sum to under 1."
            )

    @property
    def splits(self) -> tuple[str, ...]:
        return SPLITS if self.validation else ("train", "test")


class GroupSplit(NamedTuple):
    # By group.
    splits: dict[str, str]
    # No other set of groups comes reasonably near the size of `test`, so that every seed gives this one.
    is_only_test: bool


def split_groups(
    sizes: Mapping[str, int], shares: Shares, eligible: Collection[str] | None = None, test: Collection[str] = ()
) -> GroupSplit:
    """The split of each group, whatever the order of `sizes`.

    Only `eligible` groups are held out, besides those that are named for `test`. `test` is otherwise drawn, from two
    or more groups where that comes near enough, as one group alone says little about how scores vary.
    """
    candidates = set(sizes if eligible is None else eligible) - set(test)
    free = sorted(candidates, key=lambda name: (stable_int(shares.seed, name), name))
    to_draw = {"test": shares.test, "validation": shares.validation}
    to_draw = {split: share for split, share in to_draw.items() if share and not (split == "test" and test)}
    # One free group must stay for each later split, and for `train` unless it is sure of another.
    train_needs = 0 if len(free) + len(test) < len(sizes) else 1
    if len(free) < len(to_draw) + train_needs:
        raise DataError(f"{len(sizes)} group(s) cannot make {len(shares.splits)} splits that share none.")
    chosen, is_only_test = dict.fromkeys(sizes, "train") | dict.fromkeys(test, "test"), False
    for later, (split, share) in zip(reversed(range(len(to_draw))), to_draw.items(), strict=True):
        reserved, target = later + train_needs, share * sum(sizes.values())
        fewest = 2 if split == "test" and len(free) - reserved >= 2 else 1
        taken, is_only = _draw(free, sizes, target, fewest, shares)
        if len(free) - len(taken) < reserved:
            largest = sorted(free, key=sizes.__getitem__)[-reserved:]
            taken, _ = _draw([name for name in free if name not in largest], sizes, target, fewest, shares)
            is_only = False
        chosen |= dict.fromkeys(taken, split)
        free = [name for name in free if name not in taken]
        is_only_test |= is_only and split == "test"
    return GroupSplit(chosen, is_only_test)


def _draw(
    names: Sequence[str], sizes: Mapping[str, int], target: float, fewest: int, shares: Shares
) -> tuple[set[str], bool]:
    """Some groups whose total is near the target, and whether no others would do."""
    counts = [sizes[name] for name in names]
    # Small groups can meet the target exactly in many ways, and need no leeway.
    leeway = min(shares.leeway * target, median(counts) / 2)
    most = round(target + leeway) + 2 * max(counts)
    totals = _near(_totals(counts, fewest, most), target, leeway)
    if fewest > 1 and leeway:
        with_single_groups = _near(_totals(counts, 1, most), target, leeway)
        # One group may come nearer than any two, or be the only other choice.
        if len(totals) == 1 or abs(totals[0] - target) > abs(with_single_groups[0] - target) + leeway:
            totals, fewest = with_single_groups, 1
    total = totals[stable_int(shares.seed, "total", len(names)) % len(totals)]
    taken = _earliest_with_total(counts, total, fewest)
    has_rival = len(totals) > 1 or any(
        total in _totals(counts[:place] + counts[place + 1 :], fewest, total) for place in taken
    )
    return {names[place] for place in taken}, not has_rival


def _near(totals: list[int], target: float, leeway: float) -> list[int]:
    """The nearest total first, and then those within the leeway of being as near."""
    nearest, *others = sorted(totals, key=lambda total: abs(total - target))
    return [nearest, *(total for total in others if abs(total - target) < abs(nearest - target) + leeway)]


def _totals(counts: Sequence[int], fewest: int, most: int) -> list[int]:
    """Every sum, up to `most`, of `fewest` or more of the counts."""
    sums = _no_sums(fewest)
    for count in counts:
        sums = _with_count(sums, count, most)
    return [total for total, bit in enumerate(reversed(bin(sums[fewest]))) if bit == "1"]


def _earliest_with_total(counts: Sequence[int], total: int, fewest: int) -> list[int]:
    """The places of `fewest` or more counts that sum to the total, taken from as near the start as can be."""
    history = [_no_sums(fewest)]
    while not history[-1][fewest] >> total & 1:
        history.append(_with_count(history[-1], counts[len(history) - 1], total))
    taken = []
    for place in reversed(range(len(history) - 1)):
        if not history[place][fewest] >> total & 1:  # the counts before this one cannot make the total
            taken.append(place)
            total, fewest = total - counts[place], max(fewest - 1, 0)
    return taken


def _no_sums(fewest: int) -> list[int]:
    """Sums are kept as bits: bit n of item k says that some k or more of the counts so far sum to n."""
    return [1] + [0] * fewest


def _with_count(sums: list[int], count: int, most: int) -> list[int]:
    up_to_most = (2 << most) - 1
    return [(bits | sums[max(k - 1, 0)] << count) & up_to_most for k, bits in enumerate(sums)]
