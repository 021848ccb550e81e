"""Choosing whole groups for `validation` and `test`, as near to their sizes as the groups allow."""

from collections.abc import Collection, Mapping, Sequence

from segdata.common.digests import stable_int
from segdata.errors import DataError, UsageError

RECIPE = "whole-groups-1"
SPLITS = ("train", "validation", "test")
TEST_SHARE = 400 / 12_617  # as in the ParkSeg12k paper
VALIDATION_SHARE = 0.1


def split_groups(
    sizes: Mapping[str, int],
    seed: int = 0,
    test: float = TEST_SHARE,
    validation: float = VALIDATION_SHARE,
    eligible: Collection[str] | None = None,
) -> dict[str, str]:
    """The split of each group. Only `eligible` groups are held out; the mapping's order has no effect.

    `test` takes two or more groups where that leaves one for each other split.
    """
    if not (test > 0 and validation >= 0 and test + validation < 1):
        raise UsageError(f"test ({test}) must be above 0, and with validation ({validation}) sum to under 1.")
    free = sorted(sizes if eligible is None else eligible, key=lambda name: (stable_int(seed, name), name))
    held_out = {"test": test} | ({"validation": validation} if validation else {})
    # One group must stay for each later split, `train` included unless it is sure of one.
    reserved = len(held_out) - (len(free) < len(sizes))
    if len(free) <= reserved:
        raise DataError(f"{len(sizes)} group(s) cannot make {len(held_out) + 1} splits that share none.")
    chosen = dict.fromkeys(sizes, "train")
    for split, share in held_out.items():
        target = share * sum(sizes.values())
        fewest = 2 if split == "test" and len(free) - reserved >= 2 else 1
        taken = _nearest(free, sizes, target, fewest)
        if len(free) - len(taken) < reserved:
            kept = sorted(free, key=sizes.__getitem__)[-reserved:]
            taken = _nearest([name for name in free if name not in kept], sizes, target, fewest)
        chosen |= dict.fromkeys(taken, split)
        free = [name for name in free if name not in taken]
        reserved -= 1
    return chosen


def _nearest(names: Sequence[str], sizes: Mapping[str, int], target: float, fewest: int) -> set[str]:
    """The subset of `fewest` or more groups whose total is nearest the target, early names preferred.

    Bit n of `reachable[k]` says that some k or more of the groups so far hold n tiles.
    """
    ideal = round(target)
    limit = (2 << (ideal + 2 * max(sizes[name] for name in names))) - 1
    history = [[1] + [0] * fewest]
    for name in names:
        reachable = history[-1]
        grown = [(sums | reachable[max(k - 1, 0)] << sizes[name]) & limit for k, sums in enumerate(reachable)]
        history.append(grown)
        if grown[fewest] >> ideal & 1:
            break
    totals = (n for n, bit in enumerate(reversed(bin(history[-1][fewest]))) if bit == "1")
    total = min(totals, key=lambda n: abs(n - target))
    taken = set()
    for name, before in reversed(list(zip(names, history[:-1], strict=False))):
        if not before[fewest] >> total & 1:
            taken.add(name)
            total, fewest = total - sizes[name], max(fewest - 1, 0)
    return taken
