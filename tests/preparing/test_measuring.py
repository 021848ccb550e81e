import numpy as np

from segdata.preparing.measuring import band_sums
from segdata.preparing.summing import column_sums


def test_band_sums_are_exact_also_where_32_bits_would_overflow():
    random = np.random.default_rng(0)
    photo, tall = random.integers(0, 256, (37, 29, 3), np.uint8), np.full((70_000, 2), 255, np.uint8)
    bands = [*np.moveaxis(photo, -1, 0).astype(int), tall.astype(int)]
    assert band_sums([photo, tall]).tolist() == [[band.size, band.sum(), (band**2).sum()] for band in bands]
    rows = photo.reshape(37, -1)
    assert column_sums(rows).tolist() == [rows.sum(axis=0).tolist(), (rows.astype(int) ** 2).sum(axis=0).tolist()]
