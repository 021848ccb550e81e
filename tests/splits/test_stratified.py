import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segdata.errors import UsageError
from segdata.splits.stratified import hold_out


def split(rows, **options):
    return hold_out(*zip(*rows, strict=True), **options)


def test_shares_at_the_size_of_crackseg9k():
    rows = []
    for source, count, crops in [("a", 3126, 7), ("b", 2736, 40), ("c", 443, 3), ("d", 100, 1)]:
        rows += [(f"{source}{n}", f"{source}{n // crops}", source) for n in range(count)]
    held = split(rows)
    assert (len(rows) - len(held)) / len(held) == pytest.approx(6, abs=0.1)
    for source, count in Counter(source for *_, source in rows).items():
        assert sum(name[0] == source for name in held) / count == pytest.approx(1 / 7, abs=0.01)
    assert held != split(rows, seed=1)


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from("abcd")), min_size=1, max_size=80))
def test_groups_stay_whole_in_any_order_and_no_stratum_is_all_held_out(cells):
    rows = [(str(place), group, stratum) for place, (group, stratum) in enumerate(cells)]
    held = split(rows)
    kept = [row for row in rows if row[0] not in held]
    assert not {group for _, group, _ in kept} & {group for name, group, _ in rows if name in held}
    assert {stratum for *_, stratum in kept} == {stratum for *_, stratum in rows}
    random.Random(0).shuffle(rows)
    assert held == split([(name, -group, stratum) for name, group, stratum in rows])


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abcd")), min_size=1, max_size=80))
def test_a_stratum_with_two_groups_of_its_own_is_held_out_in_part(cells):
    rows = [(str(place), cell, cell[1]) for place, cell in enumerate(cells)]
    divisible = {stratum for stratum, count in Counter(s for _, s in set(cells)).items() if count > 1}
    assert {cells[int(name)][1] for name in split(rows)} == divisible


def test_a_share_outside_the_range_is_refused():
    with pytest.raises(UsageError, match="between 0 and 1"):
        hold_out(["a"], [0], ["s"], share=6)
