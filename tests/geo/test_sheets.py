import numpy as np
import pytest
import shapely
from scipy.ndimage import label

from segdata.geo.grid import Grid, Transform
from segdata.geo.outlines import trace
from segdata.geo.sheets import arrange
from tests.geo_files import UTM, grid_at

TURNED = Grid(64, 64, UTM.crs, Transform(0.3, 0.4, 415_000.1, 0.4, -0.3, 3_698_000.7))


@pytest.mark.parametrize("scene", [UTM, TURNED, grid_at(-111.9, 33.4, "EPSG:4326", 3e-6)])
def test_a_scene_cut_into_tiles_gives_the_lots_of_the_whole(scene):
    mask = np.random.default_rng(0).random((64, 64)) < 0.55
    corners = {f"{x}-{y}": (x, y) for x in (0, 24, 48) for y in (0, 24, 48)}
    masks = {tile: mask[y : y + 24, x : x + 24] for tile, (x, y) in corners.items()}
    grids = {tile: scene.window(*corners[tile], *part.shape[::-1]) for tile, part in masks.items()}
    (sheet,), overlapping = arrange(grids)
    lots = np.concatenate(list(sheet.join((tile, trace(part)) for tile, part in masks.items())))
    assert (len(lots), overlapping) == (label(mask)[1], 0)
    assert sorted(shapely.to_wkt(shapely.normalize(lots))) == sorted(shapely.to_wkt(shapely.normalize(trace(mask))))
    for tile, part in masks.items():
        np.testing.assert_array_equal(sheet.burner(lots)(tile), part)


def test_each_year_of_the_same_ground_is_a_sheet_of_its_own():
    east = UTM.window(64, 0, 64, 64)
    grids = {"x_2016_west": UTM, "x_2018_west": UTM, "x_2018_east": east, "x_2020_east": east}
    sheets, overlapping = arrange(grids)
    assert ["x_2018_east", "x_2018_west"] in [list(sheet.tiles) for sheet in sheets]
    assert all(shapely.union_all(s.outlines).area == 64 * 64 * len(s.tiles) for s in sheets)
    assert overlapping == 4
    assert len(arrange(grids, merge_overlaps=True)[0]) == 1


def test_tiles_of_two_resolutions_join_along_their_edge():
    fine = Grid(128, 128, UTM.crs, Transform(0.25, 0, 415_032, 0, -0.25, 3_698_000))
    (sheet,), _ = arrange({"a": UTM, "b": fine})
    (lots,) = sheet.join([("a", trace(np.ones((64, 64), bool))), ("b", trace(np.ones((128, 128), bool)))])
    assert len(lots) == 1 and sheet.burner(lots)("b").all()


def test_tiles_without_coordinates_are_never_joined():
    assert len(arrange({"a": Grid(8, 8), "b": Grid(8, 8)})[0]) == 2
