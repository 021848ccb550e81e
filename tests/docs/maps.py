"""The files that docs/maps.md names."""

import numpy as np
import shapely

import segdata
from tests.geo_files import RGBN, UTM, from_pixels, write_geojson, write_tiff


def arrange(folder, hub, stack):
    grid = UTM.window(0, 0, 128, 96)
    truth = np.zeros((96, 128), np.uint8)
    truth[10:50, 40:90] = 1
    scene = np.random.default_rng(0).integers(80, 200, (96, 128, 4), np.uint8)
    scene[truth > 0, 3] = 40
    for path in ("scene.tif", "own/test/images/scene.tif"):
        write_tiff(folder / path, scene, grid, RGBN)
    write_tiff(folder / "own/test/masks/scene.tif", truth, grid)
    segdata.prepare("folder", source=folder / "own", name="my_lots", tile_size=64)
    for left in (0, 64):
        write_tiff(folder / f"reference_tiles/{left}.tif", truth[:, left : left + 64], grid.window(left, 0, 64, 96))
    write_tiff(folder / "land_cover.tif", truth + np.roll(truth, 20), grid)
    (folder / "classes.txt").write_text("background\npaved\nroof\n")

    def vectors(name, shapes, properties=None):
        write_geojson(folder / f"{name}.geojson", [from_pixels(shape, UTM) for shape in shapes], properties)

    vectors("labels", [shapely.box(40, 10, 90, 50)])
    vectors("districts", shapely.box([0, 60], 0, [60, 200], 96), [{"name": "West"}, {"name": "East"}])
    vectors("buildings", [shapely.box(80, 40, 100, 60)])
    vectors("roads", [shapely.LineString([(0, 70), (128, 70)])], [{"highway": "residential"}])
