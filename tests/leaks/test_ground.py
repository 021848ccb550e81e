import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from segdata.errors import UsageError
from segdata.leaks.ground import EARTH_KM, areas_by_distance, ground_pairs


def box(lon, lat, side=0.001):
    return [lon, lat, lon + side, lat + side]


def test_overlapping_and_adjoining_boxes_are_told_apart():
    pairs = ground_pairs([box(10, 50), None, box(10.0005, 50), box(9.999, 50), box(11, 50)])
    assert pairs.overlapping.tolist() == [[0, 2]]
    assert pairs.adjoining.tolist() == [[0, 3]]


def test_boxes_meet_across_the_antimeridian():
    boxes = [[179.999, 0, -179.999, 0.001], box(-180, 0), box(179.998, 0)]
    pairs = ground_pairs(boxes)
    assert (pairs.overlapping.tolist(), pairs.adjoining.tolist()) == ([[0, 1]], [[0, 2]])
    assert len(set(areas_by_distance([box(179.95, 0), box(-179.95, 0)]))) == 1


def test_tiles_without_coordinates_have_no_pairs():
    assert [pairs.shape for pairs in ground_pairs([None, None])] == [(0, 2), (0, 2)]
    assert areas_by_distance([None, None]).tolist() == [0, 1]


@pytest.mark.parametrize("km", [5, 12, 20])
def test_areas_equal_scipys_single_linkage(km):
    places = np.random.default_rng(km).uniform([-120, 58], [-114, 61], (400, 2))
    distances = haversine_distances(np.radians(places[:, ::-1])) * EARTH_KM
    expected = fcluster(linkage(squareform(distances, checks=False), "single"), km, "distance")
    found = areas_by_distance([box(lon, lat, 1e-7) for lon, lat in places], km)
    assert len(set(expected)) > 3
    assert adjusted_rand_score(expected, found) == 1


def test_tiles_that_meet_are_one_area_at_any_distance():
    assert areas_by_distance([box(0, 0, 1), box(1, 0, 1), box(5, 0, 1)], 0.1).tolist() == [0, 0, 1]
    with pytest.raises(UsageError, match="above 0"):
        areas_by_distance([box(0, 0)], 0)
