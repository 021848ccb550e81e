"""The real NAIP chips, through `prepare` and the stock `load_dataset`."""

import json

import datasets
import numpy as np
import pytest
import rasterio

import segdata
from segdata.errors import DataError, SegdataWarning, UsageError
from tests.geo_files import read_tiff


def city_of(tile):
    return tile.rsplit("_", 2)[0]


def rows_of(data):
    return {row["id"]: row | {"split": split} for split, rows in data.items() for row in rows}


@pytest.fixture
def chips(real_data, tmp_path):
    """The 56 chips, with their dark NIR as masks."""
    for folder in ("images", "masks"):
        (tmp_path / "chips" / folder).mkdir(parents=True)
    for path in (real_data / "geo/naip_cities").glob("*.tif"):
        (tmp_path / "chips/images" / path.name).symlink_to(path)
        np.save(tmp_path / "chips/masks" / path.stem, read_tiff(path)[..., 3] < 80)
    return tmp_path / "chips"


def test_all_chips_keep_their_four_bands_and_areas_keep_cities_apart(chips, tmp_path):
    result = segdata.prepare("parkseg12k", source=chips)
    rows = rows_of(datasets.load_dataset("segdata/parkseg12k"))
    assert (result["default_config"], len(rows)) == ("area_disjoint", 56)
    tags = set()
    for tile, row in rows.items():
        with rasterio.open(chips / f"images/{tile}.tif") as file:
            tags.add(file.colorinterp[3].name)
            np.testing.assert_array_equal(segdata.four_bands(row), np.moveaxis(file.read(), 0, -1))
            np.testing.assert_array_equal(row["mask"], file.read(4) < 80)
            with rasterio.open(segdata.write_geotiff(row, tmp_path / "back.tif")) as back:
                assert (back.crs, back.transform) == (file.crs, file.transform)
                assert (back.read() == file.read()).all() and back.colorinterp[3].name != "alpha"
    assert tags == {"alpha", "undefined"}
    assert {row["city"] for row in rows.values()} == {""}
    assert len({(city_of(tile), row["area"], row["split"]) for tile, row in rows.items()}) == 8
    assert len({row["area"] for row in rows.values()}) == 8


def test_a_city_table_gives_one_disjoint_split_however_it_is_saved_and_it_can_be_shared(chips, tmp_path):
    lines = [f"{path.stem},{city_of(path.stem).replace('_', ' ')}" for path in sorted(chips.glob("images/*"))]
    clean = "\n".join(["id,city", *lines])
    untidy = "\n".join(["NAIP chips", "", "id,city", *lines[::-1], ",", ""]).upper().replace(",", ";")
    found = []
    for name, text in (("clean", clean), ("untidy", "\ufeff" + untidy.replace("\n", "\r\n"))):
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
        segdata.prepare("parkseg12k", source=chips, name=name, cities=tmp_path / f"{name}.csv", seed=2)
        data = datasets.load_dataset(f"segdata/{name}")
        found.append({split: sorted(rows["id"]) for split, rows in data.items()})
    assert found[0] == found[1]
    cities = {split: set(map(city_of, ids)) for split, ids in found[0].items()}
    assert [len(cities[split]) for split in ("train", "validation", "test")] == [6, 1, 1]
    assert len(set().union(*cities.values())) == 8

    segdata.save_split("clean", tmp_path / "split.json")
    mine = segdata.prepare("clean")["configs"]["city_disjoint"]
    theirs = segdata.prepare("parkseg12k", source=chips, name="theirs", split_file=tmp_path / "split.json")
    assert theirs["configs"]["city_disjoint"] == mine
    assert "8 cities" in json.loads((tmp_path / "split.json").read_text())["basis"]
    with pytest.raises(UsageError, match="move"):
        segdata.prepare("clean", seed=3)


@pytest.mark.parametrize("masks", ["masks", "labels"])
def test_two_cities_give_only_published_which_loads_only_by_name(real_data, masks):
    folder = real_data / "geo/naip_parking"
    with pytest.warns(SegdataWarning, match="only 2 areas.*--cities"):
        result = segdata.prepare("parkseg12k", source=[folder / "images", folder / masks])
    assert (list(result["configs"]), result["default_config"]) == (["published"], None)
    with pytest.raises(ValueError, match="Config name is missing"):
        datasets.load_dataset("segdata/parkseg12k")
    with pytest.raises(DataError, match="--cities"):
        segdata.load("parkseg12k")
    rows = datasets.load_dataset("segdata/parkseg12k", "published")["train"]
    assert len(rows) == 9
    for row in rows:
        np.testing.assert_array_equal(segdata.four_bands(row), read_tiff(folder / f"images/{row['id']}.tif"))
        np.testing.assert_array_equal(row["mask"], read_tiff(folder / f"masks/{row['id']}.tif")[..., 0] > 0)


def test_a_real_scene_is_cut_without_losing_a_pixel(real_data, tmp_path):
    (scene,) = (real_data / "geo/naip_scene").glob("*.tif")
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    (tmp_path / "images/scene.tif").symlink_to(scene)
    np.save(tmp_path / "masks/scene.npy", np.zeros((723, 934), bool))
    with pytest.raises(DataError, match="--bands"):
        segdata.prepare("parkseg12k", source=tmp_path, name="farm")
    with pytest.warns(SegdataWarning, match="Only `published`"):
        segdata.prepare("parkseg12k", source=tmp_path, name="farm", bands="rgbn")
    a, b, c, d = map(segdata.four_bands, segdata.load("farm", "published", "train"))
    np.testing.assert_array_equal(np.vstack([np.hstack([a, b]), np.hstack([c, d])]), read_tiff(scene))
