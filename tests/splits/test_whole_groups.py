from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segdata.errors import DataError
from segdata.splits.whole_groups import SPLITS, TEST_SHARE, split_groups


def members(chosen, split):
    return [name for name in chosen if chosen[name] == split]


@given(st.lists(st.integers(1, 900), min_size=3, max_size=9), st.integers(0, 99))
def test_test_is_as_near_as_a_search_of_every_subset(counts, seed):
    sizes = {f"city {n}": count for n, count in enumerate(counts)}
    chosen = split_groups(sizes, seed)
    assert set(chosen.values()) == set(SPLITS)
    assert chosen == split_groups(dict(reversed(sizes.items())), seed)
    fewest, target = (2 if len(counts) > 3 else 1), TEST_SHARE * sum(counts)
    subsets = (subset for n in range(fewest, max(2, len(counts) - 1)) for subset in combinations(counts, n))
    assert len(members(chosen, "test")) >= fewest
    found = sum(sizes[name] for name in members(chosen, "test"))
    assert abs(found - target) == pytest.approx(min(abs(sum(subset) - target) for subset in subsets))


def test_45_cities_give_400_tiles_and_a_tenth_and_the_seed_chooses_which():
    sizes = {f"city {n}": 38 + n * 11 for n in range(45)}
    sizes["city 44"] += 12_617 - sum(sizes.values())
    splits = [split_groups(sizes, seed) for seed in range(5)]
    for chosen in splits:
        assert [sum(sizes[name] for name in members(chosen, split)) for split in SPLITS] == [
            10_955,
            1262,
            400,
        ]
    assert len({tuple(members(chosen, "test")) for chosen in splits}) > 2


def test_only_eligible_groups_are_held_out_and_train_is_never_empty():
    chosen = split_groups({"a": 50, "b": 50, "c": 50, "lone": 1}, eligible=["a", "b", "c"])
    assert chosen["lone"] == "train"
    assert set(split_groups(dict.fromkeys("abcd", 5), test=0.9, validation=0.05).values()) == set(SPLITS)
    with pytest.raises(DataError, match="cannot make 3 splits"):
        split_groups({"a": 1, "b": 1})
