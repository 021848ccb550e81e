from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segdata.builders.parkseg12k.configs import SHARES as BENCHMARK
from segdata.errors import DataError, UsageError
from segdata.splits.whole_groups import SPLITS, Shares, split_groups

EIGHT_CITIES = dict(zip("abcdefgh", [40, 46, 62, 70, 81, 93, 110, 124], strict=True))


def members(chosen, split):
    return tuple(sorted(name for name, its_split in chosen.splits.items() if its_split == split))


def size(sizes, names):
    return sum(sizes[name] for name in names)


@given(st.lists(st.integers(1, 900), min_size=3, max_size=9), st.integers(0, 99))
def test_without_leeway_test_is_as_near_as_a_search_of_every_subset(counts, seed):
    sizes, shares = {f"city {n}": count for n, count in enumerate(counts)}, Shares(0.03, seed=seed, leeway=0)
    chosen = split_groups(sizes, shares)
    assert set(chosen.splits.values()) == set(SPLITS)
    assert chosen == split_groups(dict(reversed(sizes.items())), shares)
    fewest, target = (2 if len(counts) > 3 else 1), 0.03 * sum(counts)
    subsets = (subset for n in range(fewest, max(2, len(counts) - 1)) for subset in combinations(counts, n))
    assert len(members(chosen, "test")) >= fewest
    found = size(sizes, members(chosen, "test"))
    assert abs(found - target) == pytest.approx(min(abs(sum(subset) - target) for subset in subsets))


@given(st.lists(st.integers(1, 200), min_size=3, max_size=8))
def test_a_test_split_is_called_the_only_one_only_if_every_seed_gives_it(counts):
    sizes = {f"city {n}": count for n, count in enumerate(counts)}
    drawn = [split_groups(sizes, Shares(seed=seed)) for seed in range(40)]
    assert all(set(chosen.splits.values()) == set(SPLITS) for chosen in drawn)
    if any(chosen.is_only_test for chosen in drawn):
        assert len({members(chosen, "test") for chosen in drawn}) == 1


def test_seeds_reach_every_set_of_cities_that_comes_reasonably_near_a_fifth():
    target = 0.2 * sum(EIGHT_CITIES.values())
    subsets = [names for n in (2, 3, 4) for names in combinations(EIGHT_CITIES, n)]
    near = {names for names in subsets if abs(size(EIGHT_CITIES, names) - target) <= 0.25 * target}
    drawn = {members(split_groups(EIGHT_CITIES, Shares(seed=seed)), "test") for seed in range(300)}
    assert len(near) > 8 and drawn >= near
    assert all(abs(size(EIGHT_CITIES, names) - target) < 0.3 * target for names in drawn)


def test_one_city_is_held_out_where_two_would_be_far_too_many():
    assert len(members(split_groups(dict.fromkeys("abcde", 100), Shares()), "test")) == 1


def test_single_photos_meet_the_shares_exactly():
    chosen = split_groups(dict.fromkeys(map(str, range(5000)), 1), Shares(seed=3))
    assert [len(members(chosen, split)) for split in SPLITS] == [3500, 500, 1000]


def test_the_benchmark_keeps_400_tiles_and_the_cities_that_it_was_released_with():
    sizes = {f"city {n}": 38 + n * 11 for n in range(45)}
    sizes["city 44"] += 12_617 - sum(sizes.values())
    chosen = split_groups(sizes, BENCHMARK)
    assert [size(sizes, members(chosen, split)) for split in SPLITS] == [10_955, 1262, 400]
    assert members(chosen, "test") == ("city 19", "city 3", "city 4")


def test_only_eligible_groups_are_held_out_and_train_is_never_empty():
    chosen = split_groups({"a": 50, "b": 50, "c": 50, "lone": 1}, Shares(), eligible=["a", "b", "c"])
    assert chosen.splits["lone"] == "train"
    assert set(split_groups(dict.fromkeys("abcd", 5), Shares(0.9, 0.05)).splits.values()) == set(SPLITS)
    with pytest.raises(DataError, match="cannot make 3 splits"):
        split_groups({"a": 1, "b": 1}, Shares())
    with pytest.raises(UsageError, match=r"such as 0\.2"):
        Shares(test=20)
