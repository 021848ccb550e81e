import json
import shutil

import numpy as np
import pyogrio
import pytest
import shapely

from segdata.errors import DataError
from segdata.geo.vectors import read_features
from tests.geo_files import UTM, from_pixels, write_geojson

NEAR, FAR = shapely.box(0, 0, 9, 9), shapely.box(5000, 0, 5009, 9)


def write_layer(path, **options):
    wkb = shapely.to_wkb([from_pixels(shape, UTM, "EPSG:3857") for shape in (NEAR, FAR)])
    pyogrio.raw.write(path, wkb, [np.array([1, 2])], ["N"], crs="EPSG:3857", geometry_type="Polygon", **options)
    return path


@pytest.mark.parametrize("suffix", ["gpkg", "fgb", "shp", "geojson"])
def test_only_features_near_the_tiles_are_read(tmp_path, suffix):
    path = write_layer(tmp_path / f"buildings.{suffix}")
    assert len(read_features(path).geometries) == 2
    found = read_features(path, near=[UTM.bbox()])
    assert (found.crs, found.fields["n"].tolist()) == ("EPSG:3857", [1])


def test_geojson_as_people_save_it(tmp_path):
    lot = shapely.geometry.mapping(shapely.force_3d(shapely.box(1, 2, 3, 4)))
    for document in (lot, {"type": "Feature", "properties": None, "geometry": lot}):
        path = tmp_path / "Lot é.GeoJSON"
        path.write_text(json.dumps(document, indent=1), encoding="utf-8-sig", newline="\r\n")
        assert read_features(path).geometries.tolist() == [shapely.box(1, 2, 3, 4)]


@pytest.mark.parametrize("near", [None, [UTM.bbox()]])
def test_metres_or_latitude_first_in_geojson_are_refused(tmp_path, near):
    for shape in (from_pixels(NEAR, UTM, UTM.crs), shapely.box(33, -112, 34, -111)):
        with pytest.raises(DataError, match="longitude first"):
            read_features(write_geojson(tmp_path / "lots.geojson", [shape]), near=near)


def test_files_that_cannot_be_used_say_why(tmp_path):
    (tmp_path / "cut.geojson").write_text('{"type": "FeatureCollection", "features": [{"ty')
    write_layer(write_layer(tmp_path / "two.gpkg", layer="a"), layer="b")
    write_layer(tmp_path / "bare.shp").with_suffix(".prj").unlink()
    causes = {"cut.geojson": "cannot be read", "two.gpkg": "a, b", "bare.shp": "no CRS", "x.fgb": "not exist"}
    for name, cause in causes.items():
        with pytest.raises(DataError, match=f"{name}.*{cause}"):
            read_features(tmp_path / name)


@pytest.mark.parametrize(("old", "new"), [('"Feature"', '"feature"'), ("[[[3.0,", "[[[null,")])
def test_a_malformed_feature_is_not_skipped(tmp_path, old, new):
    path = write_geojson(tmp_path / "lots.geojson", [shapely.box(1, 2, 3, 4), shapely.box(5, 6, 7, 8)])
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(DataError, match="fault in feature 1"):
        read_features(path, near=[[0, 0, 9, 9]])


def test_real_lots_with_z_and_an_invalid_ring_are_read(real_data):
    for path in (real_data / "geo/parking_polygons").glob("*-??.geojson"):
        expected = shapely.from_geojson(path.read_text())
        found = read_features(path).of_dimension(2).geometries
        assert len(found) == shapely.get_num_geometries(expected)


def test_a_table_of_styles_is_not_a_layer(tmp_path):
    path = write_layer(tmp_path / "lots.gpkg", layer="lots")
    pyogrio.raw.write(path, None, [np.array(["lots"], object)], ["f_table_name"], layer="layer_styles")
    assert read_features(path).fields["n"].tolist() == [1, 2]


def test_a_null_geometry_and_a_nan_property_are_passed_over(tmp_path):
    path = write_geojson(tmp_path / "lots.geojson", [NEAR, NEAR], [{"n": 1}, {"n": 2, "height": float("nan")}])
    document = json.loads(path.read_text())
    document["features"][0]["geometry"] = None
    path.write_text(json.dumps(document))
    found = read_features(path)
    assert (found.geometries.tolist(), found.fields["n"].tolist()) == ([NEAR], [2])


def test_a_file_without_features_has_no_polygons(tmp_path):
    assert len(read_features(write_geojson(tmp_path / "a.geojson", [])).of_dimension(2).geometries) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "0 bytes"), ("{}", "not GeoJSON"), ("[1]", "not GeoJSON"), ('{"shapes": []}', "labelme"), ("<html>", "JSON")],
)
def test_other_json_is_named_for_what_it_is(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(DataError, match=cause):
        read_features(tmp_path / "a.json")


def test_a_shapefile_is_read_from_a_folder_in_a_zip(tmp_path):
    (tmp_path / "all/inner").mkdir(parents=True)
    write_layer(tmp_path / "all/inner/Lots.shp")
    found = read_features(tmp_path / shutil.make_archive(tmp_path / "lots", "zip", tmp_path / "all"))
    assert (found.crs, found.fields["n"].tolist()) == ("EPSG:3857", [1, 2])
