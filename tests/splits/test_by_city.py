import pytest
from datasets import Dataset, DatasetDict

from segdata.errors import DataError, UsageError
from segdata.splits.by_city import city_folds, split_by_city

ROWS = [{"id": f"{n}-{tile}", "city": f"Town {n}"} for n in range(9) for tile in range(3 + 2 * n)]


def ids(parts):
    return {split: sorted(row["id"] for row in rows) for split, rows in parts.items()}


def test_every_kind_of_table_and_spelling_gives_one_split():
    expected = ids(split_by_city(ROWS, seed=3))
    towns = [{tile.split("-")[0] for tile in tiles} for tiles in expected.values()]
    assert sum(map(len, towns)) == 9 and all(towns)
    table = Dataset.from_list(ROWS)
    respelt = [row | {"city": row["city"].upper().replace(" ", " " * (n % 3))} for n, row in enumerate(ROWS)]
    halves = DatasetDict(a=table.select(range(40)), b=table.select(range(40, len(ROWS))))
    for rows in (table.shuffle(seed=0), halves, respelt[::-1]):
        assert ids(split_by_city(rows, seed=3)) == expected
    assert sorted(split_by_city(table.to_pandas(), seed=3)["test"]["id"]) == expected["test"]


@pytest.mark.parametrize(("k", "count"), [(None, 9), (3, 3)])
def test_folds_test_each_city_once(k, count):
    rows = [{"id": row["id"], "site": row["city"]} for row in ROWS]
    folds = list(city_folds(rows, k, column="site"))
    assert len(folds) == count
    assert sorted(row["id"] for fold in folds for row in fold["test"]) == sorted(row["id"] for row in ROWS)
    for fold in folds:
        assert {row["site"] for row in fold["train"]}.isdisjoint(row["site"] for row in fold["test"])
        assert k is None or abs(len(fold["test"]) - len(ROWS) / 3) <= 5


def test_cities_that_share_ground_stay_together():
    west = {"a": 0, "b": 0.005, "c": 5, "d": 9}
    rows = [{"id": c, "city": c, "crs": "EPSG:4326", "bbox": [x, 0, x + 0.01, 0.01]} for c, x in west.items()]
    assert [ids(fold)["test"] for fold in city_folds(rows)] == [["a", "b"], ["c"], ["d"]]


def test_missing_cities_and_columns_are_errors():
    with pytest.raises(DataError, match=r"no city.*\n  lost"):
        split_by_city([*ROWS, {"id": "lost", "city": None}])
    with pytest.raises(UsageError, match="Unknown column 'town'"):
        split_by_city(Dataset.from_list(ROWS), column="town")
    with pytest.raises(UsageError, match="cannot make 10 folds"):
        city_folds(ROWS, 10)


def test_a_city_spelt_with_and_without_its_accent_is_one_city():
    rows = ROWS + [{"id": name, "city": name} for name in ("San José", "San Jose", "St. Louis", "st louis")]
    for fold in city_folds(rows):
        tested = {row["id"] for row in fold["test"]}
        assert ("San José" in tested, "St. Louis" in tested) == ("San Jose" in tested, "st louis" in tested)


def test_the_default_is_about_a_fifth_and_a_tenth_and_cities_can_be_named():
    sizes = {split: len(rows) / len(ROWS) for split, rows in split_by_city(ROWS).items()}
    assert sizes == pytest.approx({"train": 0.7, "validation": 0.1, "test": 0.2}, abs=0.07)
    assert {row["city"] for row in split_by_city(ROWS, test_cities="town 1,Town 8")["test"]} == {"Town 1", "Town 8"}
