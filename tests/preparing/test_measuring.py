import numpy as np
import pytest

from segdata.preparing import measuring


@pytest.mark.parametrize("summed", [measuring._by_numba, measuring._by_numpy])
def test_band_sums_are_exact_also_where_32_bits_would_overflow(summed):
    photo = np.random.default_rng(0).integers(0, 256, (37, 29, 3), np.uint8)
    for picture in (photo, photo[..., ::2], np.full((70_000, 2, 1), 255, np.uint8)):
        bands = np.moveaxis(picture, -1, 0).astype(int)
        assert summed(picture).tolist() == [[band.size, band.sum(), (band**2).sum()] for band in bands]
