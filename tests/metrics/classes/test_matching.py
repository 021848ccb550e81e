import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import segdata


@given(st.integers(0, 2**32), st.integers(2, 5), st.sampled_from(["fit", "majority"]))
def test_the_matching_has_the_most_pixels_however_clusters_are_numbered(semantic, seed, clusters, method):
    random = np.random.default_rng(seed)
    guess, truth = random.integers(0, clusters, (3, 4)), random.integers(0, 3, (3, 4))
    found = semantic([guess], [truth], num_classes=4, match=method)
    ways = (
        itertools.permutations(range(5), clusters) if method == "fit" else itertools.product(range(3), repeat=clusters)
    )
    assert found["pixel_accuracy"] == max((np.array(way)[guess] == truth).mean() for way in ways)
    assert found["system"] == {"match": method, "clusters": len(np.unique(guess))}
    again = semantic([random.permutation(1000)[guess]], [truth], num_classes=4, match=method)
    assert again["per_class_iou"] == found["per_class_iou"]


def test_no_id_is_pinned_and_255_is_a_cluster_like_any_other(semantic):
    found = semantic([[[255, 0, 7, 9]]], [[[0, 1, 2, 255]]], num_classes=3, ignore_index=255, match="fit")
    assert (found["miou"], found["match"]) == (1, {"0": 1, "7": 2, "9": None, "255": 0})


def test_clusters_that_are_joined_have_no_boundary_between_them(semantic, tmp_path):
    truth = np.repeat([[0, 0, 1, 2]], 30, axis=1).repeat(60, axis=0)
    guess = np.repeat([[5, 6, 7, 8]], 30, axis=1).repeat(60, axis=0)
    with pytest.raises(segdata.UsageError, match="`save_match`"):
        semantic([guess], [truth], num_classes=3, match="majority", scores="boundary")
    semantic([guess], [truth], num_classes=3, match="majority", save_match=tmp_path / "m.json")
    assert semantic([guess], [truth], num_classes=3, match=tmp_path / "m.json", scores="boundary")["boundary_miou"] == 1
    with pytest.raises(segdata.DataError, match=r"matching \(file m.json\) lacks"):
        semantic([guess + 1], [truth], num_classes=3, match=tmp_path / "m.json")


def test_real_clusters_that_were_not_matched_get_a_caveat_and_a_real_model_gets_none(real_data):
    folder = real_data / "semantic/ade20k"
    options = {"references": folder / "references", "metric": "semantic_eval", "labels": "ade20k", "intervals": False}
    assert '`match` as "fit"' in segdata.score(folder / "clusters", **options)["caveats"][0]
    assert segdata.score(folder / "predictions", **options)["caveats"] == []
