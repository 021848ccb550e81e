import json
import subprocess
import sys

import evaluate
import numpy as np
import pytest
import shapely
from sklearn.metrics import accuracy_score, jaccard_score

import segdata
from segdata.errors import DataError, UsageError
from tests.geo_files import RGBN, UTM, from_pixels, png, read_tiff, write_geojson, write_tiff

EMPTY = np.zeros((64, 64), bool)


def load(**options):
    return evaluate.load(segdata.metric_path("parkseg12k_eval"), **options)


def row_at(tile, mask, left=0):
    return {"id": tile, "mask": mask, **UTM.window(left, 0, 64, 64).columns()}


def block(top, bottom, left, right):
    mask = EMPTY.copy()
    mask[top:bottom, left:right] = True
    return mask


def sklearn_scores(guesses, truths):
    guess, truth = np.ravel(guesses), np.ravel(truths)
    background, parking = jaccard_score(truth, guess, average=None)
    each = [jaccard_score(t.ravel(), g.ravel(), average="macro") for g, t in zip(guesses, truths, strict=True)]
    return {
        "miou": (background + parking) / 2,
        "pixel_accuracy": accuracy_score(truth, guess),
        "parking_iou": parking,
        "background_iou": background,
        "miou_per_image": np.mean(each),
    }


def test_scores_equal_scikit_learns_on_the_real_masks(real_data):
    paths = sorted((real_data / "geo/naip_parking/masks").glob("*.tif"))
    truths = np.array([read_tiff(path)[..., 0] > 0 for path in paths] + [np.zeros((256, 256), bool)])
    guesses = np.array([np.roll(truth, (3 * n, -n), (0, 1)) for n, truth in enumerate(truths)])
    cities = [path.stem.rsplit("_", 2)[0] for path in paths] + ["riverside"]
    overall, riverside = sklearn_scores(guesses, truths), sklearn_scores(guesses[6:], truths[6:])
    metric = load()
    for one in (True, np.uint8(1), np.int64(1), np.uint8(255)):
        result = metric.compute(predictions=guesses * one, references=truths * one, groups=cities)
        assert {key: result[key] for key in overall} == pytest.approx(overall, abs=1e-12)
        assert result["per_city"]["riverside"] == pytest.approx(riverside | {"images": 4}, abs=1e-12)


@pytest.mark.parametrize("postprocess", [None, "paper"])
def test_an_empty_tile_gives_no_nan(postprocess):
    result = load(postprocess=postprocess).compute(predictions=[EMPTY], references=[EMPTY], intervals=True)
    json.dumps(result, allow_nan=False)
    assert [result[key] for key in ("miou", "miou_per_image", "parking_iou")] == [1, 1, None]


def test_a_lot_across_an_edge_survives_and_other_years_of_its_ground_stay_apart():
    # Each half is 40 square metres.
    west, east = block(10, 30, 56, 64), block(10, 30, 0, 8)
    rows = [
        row_at("2016_w", west),
        row_at("2016_e", east, 64),
        row_at("2020_w", EMPTY),
        row_at("2020_e", east, 64),
    ]
    metric = load(postprocess="holes")
    assert metric.compute(predictions=[west, east], rows=rows[:2])["parking_iou"] == 1
    result = metric.compute(predictions=[row["mask"] for row in rows], rows=rows)
    assert (result["stages"]["raw"]["parking_iou"], result["parking_iou"]) == (1, pytest.approx(2 / 3))


def test_each_stage_is_scored_the_same_from_arrays_folders_and_datasets(tmp_path):
    truth, house, street, speck = (
        block(8, 56, 8, 40),
        block(8, 56, 40, 50),
        block(0, 64, 50, 64),
        block(0, 2, 0, 2),
    )
    after_holes = truth | house | street
    guess = after_holes & ~block(20, 24, 20, 24) | speck
    files = {
        "buildings": write_geojson(tmp_path / "b.geojson", [from_pixels(shapely.box(40, 8, 50, 56), UTM)]),
        "roads": write_geojson(
            tmp_path / "r.geojson",
            [from_pixels(shapely.LineString([(57, -9), (57, 99)]), UTM)],
            [{"highway": "primary"}],
        ),
    }
    write_tiff(tmp_path / "own/masks/a.tif", truth.astype(np.uint8))
    write_tiff(tmp_path / "own/images/a.tif", np.ones((64, 64, 4), np.uint8), colours=RGBN)
    (tmp_path / "a.png").write_bytes(png(guess))
    with pytest.warns(segdata.SegdataWarning):
        segdata.prepare("parkseg12k", source=tmp_path / "own", name="own")
    options = {"postprocess": "paper", **files}
    results = [
        load(**options).compute(predictions=[guess], rows=[row_at("a", truth)]),
        segdata.score(tmp_path / "a.png", references=tmp_path / "own/masks", metric="parkseg12k_eval", **options),
        segdata.score(tmp_path / "a.png", "own", "published", html=tmp_path / "report.html", **options),
    ]
    stages = {
        "raw": guess,
        "holes": after_holes,
        "simplify": after_holes,
        "buildings": truth | street,
        "roads": truth,
    }
    for result in results:
        assert list(result["stages"]) == list(stages) and result["miou"] == 1
        for stage, mask in stages.items():
            assert result["stages"][stage] == pytest.approx(sklearn_scores([mask], [truth]))
        assert result["system"]["left_out"] == [] and str(tmp_path) not in json.dumps(result["system"])


def test_post_processing_belongs_to_the_system_and_not_to_the_signature():
    pair = {"predictions": [block(0, 20, 0, 20)], "references": [block(0, 20, 0, 20)]}
    raw, cleaned = load().compute(**pair), load().compute(**pair, postprocess="paper")
    assert raw["signature"] == cleaned["signature"] and "stages" not in raw
    assert cleaned["parking_iou"] == 0  # 36 square metres at 0.3 m a pixel
    assert (cleaned["system"]["left_out"], cleaned["system"]["pixel_size"]) == (["buildings", "roads"], 0.3)
    assert load(postprocess="paper", pixel_size=0.6).compute(**pair)["parking_iou"] == 1
    with pytest.raises(UsageError, match="tiles with coordinates"):
        load(postprocess="paper", roads="roads.gpkg").compute(**pair)


def test_ignored_pixels_stay_out_of_every_stage():
    truth = np.where(block(0, 9, 0, 64), 255, block(20, 60, 20, 60)).astype(np.uint8)
    result = load(postprocess="paper", ignore_index=255).compute(predictions=[truth > 0], references=[truth])
    assert {stage["pixel_accuracy"] for stage in result["stages"].values()} == {1}


def test_a_resized_pair_is_not_placed_on_its_tile():
    with pytest.raises(DataError, match="not the size of its tile"):
        load(postprocess="paper").add(prediction=EMPTY[:32, :32], row=row_at("a", EMPTY[:32, :32]))


def test_plain_scoring_loads_no_geographic_library():
    code = (
        "import sys, segdata.metrics.benchmarks.parkseg12k; print({'rasterio', 'shapely', 'pyproj'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
