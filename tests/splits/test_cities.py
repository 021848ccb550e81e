import pytest
import shapely

from segdata.errors import DataError
from segdata.splits.cities import one_spelling, read_cities
from tests.geo_files import write_geojson

TILES = dict.fromkeys(["a1", "b2", "c3"])
CITIES = {"a1": "Long Beach", "b2": "Long Beach", "c3": "San José, CA"}
CLEAN = 'id,city\na1,Long Beach\nb2,Long Beach\nc3,"San José, CA"\n'


def read(tmp_path, text):
    (tmp_path / "cities.CSV").write_bytes(text.encode())
    return read_cities(tmp_path / "cities.CSV", TILES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Tiles, by city\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        "sep=;\nCity;Notes;Tile ID\n Long  Beach ;;A1.TIF\nLong Beach;x;b2\nSan José, CA;;c3\nReno;;other\n",
        "id\tcity\na1\tLong Beach\nb2\tlong_beach\nb2\tLong Beach\nc3\tSan José, CA",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == CITIES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b2,Long Beach\n", ""), "no city for 1 tile.*\n  b2"),
        (CLEAN.replace("b2,Long Beach", "b2,N/A"), "no city for 1 tile.*\n  b2"),
        (CLEAN + "a1,Reno\n", "two cities.*\n  a1: Long Beach and Reno"),
        (CLEAN.removeprefix("id,city\n"), "no header"),
    ],
)
def test_a_tile_with_no_city_or_two_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


def test_the_commonest_spelling_stands_for_the_city():
    assert one_spelling(["LONG BEACH", "Long Beach", "longbeach", "Long  Beach"]) == ["Long Beach"] * 4


def test_boundaries_give_the_city_of_a_tiles_centre(tmp_path):
    outlines = [shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1)]
    path = write_geojson(tmp_path / "b.geojson", outlines, [{"NAME": "West"}, {"NAME": "East"}])
    tiles = {"astride": [0.9, 0, 1.01, 0.1], "at the edge": [1.99, 0, 2.1, 0.1]}
    assert read_cities(path, tiles) == {"astride": "West", "at the edge": "East"}
    with pytest.raises(DataError, match=r"no city.*\n  outside"):
        read_cities(path, {"outside": [5, 5, 6, 6]})
    with pytest.raises(DataError, match="no coordinates"):
        read_cities(path, TILES)
