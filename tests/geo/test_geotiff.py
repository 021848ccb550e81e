import shutil

import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling

from segdata.errors import DataError, UsageError
from segdata.files.tree import Sources
from segdata.geo import geotiff
from segdata.geo.bands import band_numbers, parse_bands
from segdata.geo.geotiff import encode_geotiff, open_raster
from segdata.geo.grid import Grid, Transform
from tests.geo_files import RGBN, UTM, write_tiff

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)
UNTAGGED = ["gray", "undefined", "undefined", "undefined"]


def opened(path):
    return open_raster(Sources(path).files[0])


@pytest.mark.parametrize(
    ("descriptions", "colours", "given", "numbers"),
    [
        ([None] * 4, ["red", "green", "blue", "alpha"], None, [1, 2, 3, 4]),
        ([None] * 4, ["blue", "green", "red", "undefined"], None, [3, 2, 1, 4]),
        (["Blue", "Green", "Red", "Band 4 (Near-Infrared)"], RGBN, None, [3, 2, 1, 4]),
        ([None] * 4, RGBN, parse_bands("NRGB"), [2, 3, 4, 1]),
        ([None] * 5, [*UNTAGGED, "alpha"], parse_bands("B, G, R, skip, NIR"), [3, 2, 1, 5]),
    ],
)
def test_band_order_comes_from_the_user_or_the_tags(descriptions, colours, given, numbers):
    assert band_numbers("a.tif", descriptions, colours, given) == numbers


def test_band_order_is_never_guessed():
    for descriptions, colours in (([None] * 4, UNTAGGED), (["nir", None, None, None], RGBN)):
        with pytest.raises(DataError, match="--bands"):
            band_numbers("a.tif", descriptions, colours, None)
    with pytest.raises(DataError, match="3 band"):
        band_numbers("a.tif", [None] * 3, RGBN[:3], None)
    with pytest.raises(UsageError, match="once each"):
        parse_bands("red,red,blue,nir")


@pytest.mark.parametrize("crs", [UTM.crs, "+proj=tmerc +lon_0=-111.3 +x_0=415000 +datum=WGS84"])
def test_a_written_file_has_four_plain_bands_and_its_grid(tmp_path, crs):
    grid = Grid(64, 64, crs, UTM.transform)
    (tmp_path / "a.tif").write_bytes(encode_geotiff(PIXELS, grid))
    with opened(tmp_path) as raster:
        assert raster.dataset.crs == rasterio.CRS.from_user_input(crs)
        assert raster.dataset.dataset_mask().all() and "alpha" not in raster.colours
        np.testing.assert_allclose(raster.grid.bbox(), grid.bbox(), rtol=0, atol=1e-9)
        np.testing.assert_array_equal(raster.read([1, 2, 3, 4], (8, 16, 5, 7)), PIXELS[16:23, 8:13])


def test_a_coarser_band_is_enlarged_as_rasterio_does(tmp_path):
    coarse = Grid(32, 32, UTM.crs, Transform(1, 0, 415_000, 0, -1, 3_698_000))
    with opened(write_tiff(tmp_path / "nir.tif", PIXELS[:32, :32, 0], coarse)) as raster:
        expected = raster.dataset.read(1, out_shape=(64, 64), resampling=Resampling.bilinear)
        found = raster.resampled(UTM, bilinear=True)
        assert np.abs(found.astype(int) - expected).max() <= 1
        np.testing.assert_array_equal(raster.resampled(UTM.window(9, 20, 30, 7), True), found[20:27, 9:39])
        assert raster.covers(UTM) and not raster.covers(UTM.window(1, 0, 64, 64))


@pytest.mark.parametrize("length", [0, 20, 9000])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, length):
    path = write_tiff(tmp_path / "a.tif", PIXELS)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DataError, match=r"a\.tif"), opened(path) as raster:
        raster.read([1, 2, 3, 4])


@pytest.mark.parametrize("limit", [100, 10**6])
def test_a_file_in_an_archive_is_read_whatever_its_size(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(geotiff, "_READ_WHOLE_BYTES", limit)
    folder = write_tiff(tmp_path / "tiles/a.tif", PIXELS).parent
    with opened(shutil.make_archive(tmp_path / "tiles", "zip", folder)) as raster:
        assert raster.grid == UTM
        np.testing.assert_array_equal(raster.read([1, 2, 3, 4]), PIXELS)
