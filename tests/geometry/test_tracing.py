import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label

from segdata.geometry.tracing import burn, trace


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_tracing_gives_valid_polygons_that_burn_back_exactly(seed, height, width, density):
    mask = np.random.default_rng(seed).random((height, width)) < density
    polygons = trace(mask)
    assert len(polygons) == label(mask)[1]
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).sum() == mask.sum()
    np.testing.assert_array_equal(burn(polygons, width, height), mask)
