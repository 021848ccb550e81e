import warnings

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.features import rasterize
from scipy.ndimage import label

from segdata.common.workers import Workers
from segdata.geo.tracing import burn, trace


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_tracing_gives_valid_polygons_that_burn_back_exactly(seed, height, width, density):
    mask = np.random.default_rng(seed).random((height, width)) < density
    polygons = trace(mask)
    assert len(polygons) == label(mask)[1]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).sum() == mask.sum()
    np.testing.assert_array_equal(burn(polygons, width, height), mask)


@given(st.integers(0, 10**6), st.integers(1, 6), st.booleans())
def test_burning_equals_rasterios_even_where_a_side_meets_a_pixels_centre(seed, count, on_corners):
    corners = np.random.default_rng(seed).uniform(-10, 40, (count, 7, 2))
    polygons = shapely.polygons(corners.round() if on_corners else corners)
    shapes = shapely.transform(polygons, lambda points: points * [1, -1])
    expected = rasterize(shapes, (25, 30), transform=Affine.scale(1, -1))
    np.testing.assert_array_equal(burn(polygons, 30, 25), expected)


def test_tracing_on_threads_leaves_warnings_switched_on():
    mask, before = np.random.default_rng(0).random((40, 40)) < 0.5, list(warnings.filters)
    list(Workers(4).map(trace, [mask] * 400))
    assert warnings.filters[0] == before[0]
