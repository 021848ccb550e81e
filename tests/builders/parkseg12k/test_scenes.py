"""Generated GeoTIFFs in the forms that users hold."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio.features
import shapely

import segdata
from segdata.builders.parkseg12k import Parkseg12k
from segdata.errors import DataError, SegdataWarning, UsageError
from segdata.geo.grid import Grid, Transform
from tests.contract import BuilderContract
from tests.geo_files import RGBN, UTM, from_pixels, png, write_geojson, write_tiff
from tests.making import write_tree, zip_bytes

pytestmark = pytest.mark.filterwarnings("ignore::segdata.errors.SegdataWarning")

PIXELS = np.random.default_rng(0).integers(1, 255, (64, 64, 4), np.uint8)
LOT = shapely.Polygon([(5.2, 3.1), (50.3, 9.4), (20.1, 60.2)])
MASK = rasterio.features.rasterize([LOT], (64, 64), dtype="uint8")
COARSE = Grid(32, 32, UTM.crs, Transform(1, 0, 415_000, 0, -1, 3_698_000))


def tile(folder, stem="a", pixels=PIXELS, grid=UTM, **profile):
    write_tiff(folder / f"images/{stem}.tif", pixels, grid, **{"colours": RGBN[: pixels.shape[2]]} | profile)
    write_tiff(folder / f"masks/{stem}.tif", MASK, grid)
    return folder


def prepared(folder, **options):
    segdata.prepare("parkseg12k", source=folder, name="mine", replace=True, **options)
    return list(segdata.load("mine", "published", "train"))


def towns(folder):
    for number, town in enumerate(["Ames", "Bend", "Cary", "Dover", "El Paso"]):
        for n in range(2):
            tile(folder / town, f"t{n}", PIXELS + number + n, UTM.window(number * 500 + n * 64, 0, 64, 64))
    return folder


class TestContract(BuilderContract):
    dataset = "parkseg12k"


def test_blue_first_files_are_reordered_by_their_tags_or_by_bands(tmp_path):
    bgrn = PIXELS[..., [2, 1, 0, 3]]
    (tagged,) = prepared(tile(tmp_path / "1", pixels=bgrn, descriptions=("Blue", "Green", "Red", "NIR")))
    (told,) = prepared(tile(tmp_path / "2", pixels=bgrn), bands="B,G,R,NIR")
    assert (segdata.four_bands(tagged) == PIXELS).all() and (segdata.four_bands(told) == PIXELS).all()


def test_nir_may_be_a_coarser_file_of_its_own(tmp_path):
    tile(tmp_path, pixels=PIXELS[..., :3])
    with pytest.raises(DataError, match=r"a\.tif has 3 band.*nir/"):
        prepared(tmp_path)
    nir = write_tiff(tmp_path / "nir/a.TIF", PIXELS[:32, :32, 3], COARSE)
    found = segdata.four_bands(prepared(tmp_path)[0])
    with rasterio.open(nir) as file:
        expected = file.read(1, out_shape=(64, 64), resampling=rasterio.enums.Resampling.bilinear)
    assert (found[..., :3] == PIXELS[..., :3]).all() and np.abs(found[..., 3] - expected.astype(int)).max() <= 1


def test_16_bits_are_never_narrowed_in_silence(tmp_path):
    tile(tmp_path, pixels=PIXELS * np.uint16(16))
    with pytest.raises(DataError, match="--max-value"):
        prepared(tmp_path)
    np.testing.assert_array_equal(segdata.four_bands(prepared(tmp_path, max_value=255 * 16)[0]), PIXELS)
    with pytest.warns(SegdataWarning, match="clipped"):
        prepared(tmp_path, max_value=1000)


def test_nodata_is_ignored_or_kept_or_dropped_as_chosen(tmp_path):
    pixels = PIXELS.copy()
    pixels[:32, :40] = pixels[50, 50, 3] = 0
    tile(tmp_path, pixels=pixels, nodata=0)
    ignoring = prepared(tmp_path, tile_size=32)
    expected = np.where(pixels.any(axis=2), MASK, 255)
    np.testing.assert_array_equal(ignoring[0]["mask"], expected[:32, 32:])
    kept = prepared(tmp_path, tile_size=32, nodata="keep")
    assert [row["id"] for row in kept] == ["a_r00000_c00032", "a_r00032_c00000", "a_r00032_c00032"]
    np.testing.assert_array_equal(segdata.four_bands(kept[0]), pixels[:32, 32:])
    np.testing.assert_array_equal(kept[0]["mask"], MASK[:32, 32:])
    assert len(prepared(tmp_path, tile_size=32, nodata="drop")) == 2


def test_unlabelled_pixels_are_not_taken_for_parking(tmp_path):
    labelled = MASK.copy()
    labelled[:, :9] = 255
    write_tiff(tile(tmp_path) / "masks/a.tif", np.where(labelled == 255, 7, labelled).astype(np.uint8), nodata=7)
    np.testing.assert_array_equal(prepared(tmp_path)[0]["mask"], labelled)
    write_tiff(tmp_path / "masks/a.tif", np.where(labelled == 255, 9, labelled).astype(np.uint8))
    np.testing.assert_array_equal(prepared(tmp_path, ignore_index=9)[0]["mask"], labelled)
    (tmp_path / "guess").mkdir()
    (tmp_path / "guess/a.png").write_bytes(png((labelled > 0).astype(np.uint8)))
    assert segdata.score(tmp_path / "guess", "mine", "published")["parking_iou"] == 1
    segdata.export("mine", tmp_path / "out", "published")
    np.testing.assert_array_equal(prepared(tmp_path / "out", reset="ignore_index")[0]["mask"], labelled)


def test_a_nodata_value_that_is_the_background_is_the_background(tmp_path):
    write_tiff(tile(tmp_path) / "masks/a.tif", MASK, nodata=0)
    np.testing.assert_array_equal(prepared(tmp_path)[0]["mask"], MASK)
    write_tiff(tmp_path / "masks/a.tif", np.where(MASK, 1, 255).astype(np.uint8), nodata=255)
    np.testing.assert_array_equal(prepared(tmp_path, background=255)[0]["mask"], MASK)


def test_a_nodata_tag_that_would_erase_all_parking_is_named(tmp_path):
    write_tiff(tile(tmp_path) / "masks/a.tif", MASK * 255, nodata=255)
    with pytest.warns(SegdataWarning, match="no foreground outside their nodata value 255"):
        prepared(tmp_path)


def test_a_real_alpha_is_never_stored_as_nir(tmp_path):
    pixels = PIXELS.copy()
    pixels[..., 3] = 255
    pixels[:, 40:] = 0
    tile(tmp_path, pixels=pixels, colours=("red", "green", "blue", "alpha"))
    with pytest.raises(DataError, match="alpha"):
        prepared(tmp_path)
    segdata.prepare("folder", source=tmp_path, name="rgb")
    (row,) = segdata.load("rgb", split="train")
    assert "nir" not in row
    np.testing.assert_array_equal(row["mask"], np.where(pixels[..., 3], MASK, 255))


def test_a_world_file_places_a_tile_also_from_a_zip(tmp_path):
    files = {"images/a.png": png(PIXELS[..., :3]), "nir/a.png": png(PIXELS[..., 3]), "masks/a.png": png(MASK)}
    files["images/a.pgw"] = "0.5\n0\n0\n-0.5\n415000.25\n3697999.75\n"
    files["images/a.png.aux.xml"] = f"<PAMDataset><SRS>{rasterio.CRS.from_string(UTM.crs).to_wkt()}</SRS></PAMDataset>"
    (row,) = prepared(write_tree(tmp_path, {"all.zip": zip_bytes(files)}))
    assert row["bbox"] == pytest.approx(UTM.bbox())


def test_given_splits_are_the_default_and_shared_ground_is_a_finding(tmp_path):
    for number, (split, left) in enumerate([("train", 0), ("train", 99_000), ("train", 199_000), ("test", 32)]):
        tile(tmp_path / split, f"t{number}", PIXELS + number, UTM.window(left, 0, 64, 64))
    result = segdata.prepare("parkseg12k", source=tmp_path, name="mine")
    assert segdata.load("mine", split="test")["id"] == ["t3"]
    assert [finding["kind"] for finding in result["findings"]] == ["shared ground"]


@pytest.mark.parametrize("form", ["lonlat", "mercator", "png", "wider"])
def test_masks_come_as_polygons_in_any_crs_or_as_rasters(tmp_path, form):
    (tile(tmp_path) / "masks/a.tif").unlink()
    if form == "png":
        (tmp_path / "masks/a.png").write_bytes(png(MASK * 255))
    elif form == "wider":
        write_tiff(tmp_path / "masks/a.tif", np.pad(MASK, 8), UTM.window(-8, -8, 80, 80))
    else:
        crs = "EPSG:3857" if form == "mercator" else "EPSG:4326"
        named = {"crs": {"type": "name", "properties": {"name": crs}}} if form == "mercator" else {}
        write_geojson(tmp_path / "labels/a.geojson", [from_pixels(LOT, UTM, crs)], **named)
    masks = [np.asarray(row["mask"]) for row in prepared(tmp_path, tile_size=40)]
    np.testing.assert_array_equal(np.block([masks[:2], masks[2:]]), MASK)


def test_validation_lists_every_fault_in_one_pass(tmp_path):
    for stem in "abcdefg":
        tile(tmp_path, stem)
    write_tiff(tmp_path / "masks/a.tif", MASK, UTM.window(9, 0, 64, 64))
    write_tiff(tmp_path / "masks/b.tif", MASK[:60], Grid(64, 60))
    write_tiff(tmp_path / "masks/c.tif", PIXELS[..., 0])
    (tmp_path / "images/d.tif").write_bytes(b"<html>")
    for stem in "efg":
        (tmp_path / f"masks/{stem}.tif").unlink()
    write_geojson(tmp_path / "labels/f.geojson", [shapely.box(-110, 30, -109, 31)])
    write_geojson(tmp_path / "labels/g.geojson", [])
    result = segdata.validate("parkseg12k", source=tmp_path)
    said = {Path(found["file"]).stem: found["message"] for found in result["findings"]}
    causes = ["does not cover", "is 64x60", "threshold", "cannot be read", "has no mask", "none touches"]
    assert not result["ok"] and sorted(said) == list("abcdef")
    assert all(cause in said[stem] for stem, cause in zip("abcdef", causes, strict=True))


def test_a_folder_for_each_city_may_reuse_stems_and_be_zipped(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", towns(tmp_path / "towns"))
    result = segdata.prepare("parkseg12k", source=archive, name="mine")
    rows = [row for part in segdata.load("mine").values() for row in part]
    assert result["default_config"] == "city_disjoint"
    assert ("El Paso_t1", "El Paso") in [(row["id"], row["city"]) for row in rows]
    assert "5 cities from the names of their folders" in Path(result["path"], "README.md").read_text()


def test_splits_and_years_in_folder_names_are_not_cities(tmp_path):
    for number, folder in enumerate(["train/2016", "train/2018", "val/2020", "test/2022"]):
        tile(tmp_path / folder, f"t{number}")
    (config,) = segdata.prepare("parkseg12k", source=tmp_path)["configs"].values()
    assert {split: held["rows"] for split, held in config["splits"].items()} == {
        "train": 2,
        "validation": 1,
        "test": 1,
    }


def test_a_table_may_name_scenes_and_cities_that_share_ground_stay_together(tmp_path):
    for number, left in enumerate([0, 32, 1000, 2000, 3000]):
        tile(tmp_path, f"s{number}", grid=UTM.window(left, 0, 64, 64))
    (tmp_path / "c.csv").write_text("id,city\n" + "".join(f"s{n},Town {n}\n" for n in range(5)))
    for seed in range(3):
        options = {"cities": tmp_path / "c.csv", "tile_size": 32, "seed": seed, "replace": True}
        segdata.prepare("parkseg12k", source=tmp_path, **options)
        sides = [set(rows["city"]) for rows in segdata.load("parkseg12k").values()]
        assert any({"Town 0", "Town 1"} <= side for side in sides) and sum(map(len, sides)) == 5
    with pytest.raises(UsageError, match="no effect with --split-file"):
        segdata.prepare("parkseg12k", split_file=tmp_path / "c.csv")


@pytest.mark.parametrize("name", [None, "mine"])
def test_own_tiles_are_never_passed_off_as_the_benchmark(tmp_path, name):
    result = segdata.prepare("parkseg12k", source=towns(tmp_path / "towns"), name=name)
    card = Path(result["path"], "README.md").read_text()
    assert "own data" in card and "Qiam" not in card
    segdata.export(result["dataset"], tmp_path / "out")
    score = segdata.score(tmp_path / "out/test/masks", result["dataset"])
    assert "recipe:own-tiles" in score["signature"] and len(score["per_city"]) == 1


def test_an_export_prepares_to_the_same_rows_and_split(tmp_path):
    first = segdata.prepare("parkseg12k", source=towns(tmp_path / "towns"), name="first", seed=5)
    segdata.export("first", tmp_path / "out")
    second = segdata.prepare("parkseg12k", source=tmp_path / "out", name="second")
    for key in ("recipe", "splits", "digest"):
        assert first["configs"]["city_disjoint"][key] == second["configs"]["city_disjoint"][key]
    one, other = (
        segdata.load(name, split="test").remove_columns(["image", "nir", "mask"]) for name in ("first", "second")
    )
    assert {row["id"]: row for row in one} == {row["id"]: row for row in other}


def test_the_builder_works_on_its_own_and_rows_come_in_any_format(tmp_path):
    builder = Parkseg12k(source=towns(tmp_path / "towns"), cache_dir=tmp_path / "cache")
    builder.download_and_prepare()
    rows = builder.as_dataset("train")
    expected = segdata.four_bands(rows[0])
    assert expected.shape == (64, 64, 4)
    channels_first = {"image": np.moveaxis(expected[..., :3], -1, 0), "nir": expected[None, ..., 3]}
    for row in (rows.with_format("numpy")[0], rows.data.to_pylist()[0], channels_first):
        np.testing.assert_array_equal(segdata.four_bands(row), expected)
    with pytest.raises(UsageError, match="one row"):
        segdata.four_bands(rows.with_format("numpy")[:2])


def test_the_standin_prepares_and_post_processing_helps_its_toy_model(tmp_path):
    standin = Parkseg12k.standin(tmp_path)
    segdata.prepare("parkseg12k", source=standin.source, name="demo_parking", **standin.prepare_options)
    result = segdata.score(standin.predictions, "demo_parking", **standin.score_options)
    assert 0.5 < result["stages"]["raw"]["miou"] < result["miou"] < 1


def test_supports_can_come_from_other_cities_and_each_episode_is_cleaned_on_its_own(tmp_path):
    segdata.prepare("parkseg12k", source=towns(tmp_path / "towns"), name="mine")
    request = {"shots": [1, 2], "num_seeds": 2, "other_cities": True, "out": tmp_path / "e.json"}
    (tmp_path / "guesses").mkdir()
    for episode in segdata.episodes("mine", "published", **request)["episodes"]:
        assert episode["query"].split("_")[0] not in {tile.split("_")[0] for tile in episode["supports"]}
        (tmp_path / f"guesses/{episode['id']}.png").write_bytes(png(MASK * np.uint8(episode["seed"])))
    result = segdata.score(tmp_path / "guesses", episodes=tmp_path / "e.json", postprocess="holes")
    assert result["by_shots"]["2"]["per_seed"]["0"]["parking_iou"] == 0
    assert result["stages"]["holes"]["by_shots"]["1"]["parking_iou"] == pytest.approx(0.5, abs=0.01)
