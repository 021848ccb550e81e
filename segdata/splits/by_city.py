"""Splits and folds of any dataset with a group column, such as `city`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from segdata.common.digests import stable_int
from segdata.errors import DataError, UsageError, listing, require_choice
from segdata.splits.cities import is_known, spelling_key
from segdata.splits.whole_groups import SPLITS, TEST_SHARE, VALIDATION_SHARE, split_groups


def split_by_city(
    rows: Any,
    seed: int = 0,
    *,
    column: str = "city",
    test: float = TEST_SHARE,
    validation: float = VALIDATION_SHARE,
) -> Any:
    """`train`, `validation` and `test`, with no city in two, as near to these shares as whole cities allow.

    A `Dataset`, or a `DatasetDict` taken as a whole, gives a `DatasetDict`. A list of dicts or a
    DataFrame gives a dict of the same. Georeferenced rows that overlap or adjoin stay together.
    """
    rows = _as_one(rows)
    groups = _groups(rows, column)
    chosen = split_groups(Counter(groups), seed, test, validation)
    return _parts(rows, [chosen[group] for group in groups], [s for s in SPLITS if s in chosen.values()])


def city_folds(rows: Any, k: int | None = None, seed: int = 0, *, column: str = "city") -> Iterator[Any]:
    """`k` folds of `train` and `test`, of near equal size, in which each city is tested once.

    Without `k`, each city is left out in turn, in the order of their names.
    """
    rows = _as_one(rows)
    groups = _groups(rows, column)
    sizes = Counter(groups)
    count = len(sizes) if k is None else k
    if not 2 <= count <= len(sizes):
        raise UsageError(f"{len(sizes)} {column} group(s) cannot make {count} folds: 2 or more, one or more each.")
    fold_of = {name: fold for fold, name in enumerate(sorted(sizes))} if k is None else _deal(sizes, k, seed)
    return (
        _parts(rows, ["test" if fold_of[group] == fold else "train" for group in groups], ["train", "test"])
        for fold in range(count)
    )


def joined_by_ground(groups: Sequence[str], bboxes: Sequence[Sequence[float] | None]) -> list[str]:
    """The groups, with those whose tiles overlap or adjoin under the first of their names."""
    if all(box is None for box in bboxes):
        return list(groups)
    import numpy as np

    from segdata.common.components import connect
    from segdata.leaks.ground import ground_pairs

    names, numbers = np.unique(groups, return_inverse=True)
    joined = connect(len(names), numbers[np.concatenate(ground_pairs(bboxes))])
    return names[np.unique(joined, return_index=True)[1]][joined[numbers]].tolist()


def _deal(sizes: Mapping[str, int], k: int, seed: int) -> dict[str, int]:
    """Large groups first, each to the emptiest fold. The seed blurs the order by up to a half."""
    totals, fold_of = [0] * k, {}
    for name in sorted(sizes, key=lambda name: -sizes[name] * (2 + stable_int(seed, name) / 2**64)):
        fold_of[name] = totals.index(min(totals))
        totals[fold_of[name]] += sizes[name]
    return fold_of


def _as_one(rows: Any) -> Any:
    if isinstance(rows, Mapping) and rows and all(hasattr(part, "with_format") for part in rows.values()):
        from datasets import concatenate_datasets

        return concatenate_datasets(list(rows.values()))
    if isinstance(rows, Mapping | str) or not hasattr(rows, "__len__"):
        raise UsageError("Give a Dataset (not a streaming one), a DatasetDict, a DataFrame or a list of dicts.")
    return rows


def _columns(rows: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """Those of the columns that exist, read without decoding any image."""
    if hasattr(rows, "with_format"):
        return rows.with_format(None).select_columns([name for name in names if name in rows.features])[:]
    if hasattr(rows, "iloc"):
        return {name: rows[name].tolist() for name in names if name in rows}
    return {name: [row.get(name) for row in rows] for name in names if any(name in row for row in rows)}


def _groups(rows: Any, column: str) -> list[str]:
    if not len(rows):
        raise DataError("There are no rows to split.")
    columns = _columns(rows, list(dict.fromkeys((column, "id", "bbox"))))
    if column not in columns:
        require_choice("column", column, rows.columns if hasattr(rows, "iloc") else rows[0])
    ids = columns.get("id", [f"row {index}" for index in range(len(rows))])
    if unknown := [str(row) for row, name in zip(ids, columns[column], strict=True) if not is_known(name)]:
        hint = ' Where cities are not known, use column="area".' if column == "city" else ""
        raise DataError(f"{len(unknown):,} row(s) have no {column}.{hint}{listing(unknown)}")
    # Other datasets use `bbox` for objects in pixels; beside `crs` it is ground.
    on_ground = "bbox" in columns and _columns(rows, ["crs"])
    return joined_by_ground(list(map(spelling_key, columns[column])), columns["bbox"] if on_ground else [])


def _parts(rows: Any, labels: Sequence[str], splits: Sequence[str]) -> Any:
    picked = {split: [index for index, label in enumerate(labels) if label == split] for split in splits}
    if hasattr(rows, "with_format"):
        from datasets import DatasetDict

        return DatasetDict({split: rows.select(indices) for split, indices in picked.items()})
    if hasattr(rows, "iloc"):
        return {split: rows.iloc[indices] for split, indices in picked.items()}
    return {split: [rows[index] for index in indices] for split, indices in picked.items()}
