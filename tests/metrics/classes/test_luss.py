import io
import itertools
import json
import shutil
import zipfile

import evaluate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import segdata
from tests.making import write_tree, zip_bytes
from tests.metrics.classes.slow_luss import slow_scores


@pytest.fixture(scope="module")
def load():
    kind = type(evaluate.load(segdata.metric_path("luss_eval")))
    return lambda *config, **options: kind(*config, **options)


def read_ids(file):
    rgb = np.asarray(Image.open(file)).astype(np.int32)
    return rgb[..., 0] + 256 * rgb[..., 1]


def assert_scores(found, wanted, tolerance):
    for key, value in wanted.items():
        assert found[key] == pytest.approx(value, abs=tolerance), key


def against(folder, classes):
    return "--references", folder / "references", "--metric", "luss_eval", "--num-classes", classes, "--json"


@pytest.mark.parametrize("name", ["coco", "lvis"])
def test_the_authors_numbers_come_out_of_both_fronts(real_data, cli, load, name):
    folder = real_data / "luss" / name
    wanted = json.loads((folder / "expected.json").read_text())
    classes = wanted.pop("num_classes")
    printed = cli("score", folder / "predictions", *against(folder, classes)).json
    assert_scores(printed, wanted, 1e-5)
    metric = load(num_classes=classes)
    for path in (folder / "references").iterdir():
        metric.add(prediction=read_ids(folder / "predictions" / path.name), reference=Image.open(path))
    assert metric.compute(intervals=True).items() <= printed.items()


@pytest.mark.slow
def test_fitting_undoes_a_renumbering_and_so_does_the_saved_file(real_data, cli, load, tmp_path):
    folder = real_data / "luss/coco"
    shifted = np.append(0, np.roll(np.arange(1, 81), 7))
    metric = load(num_classes=80)
    for path in (folder / "predictions").iterdir():
        segdata.save_prediction(shifted[read_ids(path)], tmp_path / "shifted" / path.name)
        metric.add(
            prediction=Image.open(tmp_path / "shifted" / path.name),
            reference=Image.open(folder / "references" / path.name),
        )
    fitted = cli(
        "score", tmp_path / "shifted", *against(folder, 80), "--match", "fit", "--save-match", "match.json"
    ).json
    assert (fitted["match_total"], fitted["miou"]) == (730, pytest.approx(0.4765224, abs=1e-5))
    assert metric.compute(match="fit")["miou"] == fitted["miou"]
    assert (
        cli("score", tmp_path / "shifted", *against(folder, 80), "--match", "match.json").json["miou"] == fitted["miou"]
    )
    shutil.copy("match.json", tmp_path / "shifted")
    submitted = cli("score", tmp_path / "shifted", *against(folder, 80)).json
    assert (submitted["miou"], submitted["system"]["match"]) == (
        fitted["miou"],
        "the submission's match.json",
    )


@pytest.mark.slow
def test_the_real_submission_is_read_with_its_own_matching(real_data, tmp_path):
    wnids = (real_data / "imagenet_s_lists/categories/ImageNetS_categories_im50.txt").read_text().split()
    submission = real_data / "luss/pass_s50/test.zip"
    with zipfile.ZipFile(submission) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".png")):
            size = Image.open(io.BytesIO(archive.read(name))).size
            Image.new("L", size, wnids.index(name[:9]) + 1).save(tmp_path / name[10:], compress_level=1)
    options = {"references": tmp_path, "metric": "luss_eval", "num_classes": 50, "intervals": False}
    results = segdata.score(submission, match="none", **options), segdata.score(submission, **options)
    assert [round(result["image_accuracy"] * 1028, 6) for result in results] == [17, 678]
    assert results[1]["extra_files"] == 0


@st.composite
def pairs(draw, predicted=3):
    """Blocky masks with some speckle: tiny, thin, empty and all-ignored ones among them."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    made = []
    for _ in range(draw(st.integers(1, 3))):
        shape = [draw(st.sampled_from([1, 2, 3, 4, 9, 20, 45, 90])) for _ in range(2)]
        masks = []
        for labels in (range(predicted + 1), [0, 1, 2, 3, 1000]):
            used = draw(st.lists(st.sampled_from(labels), min_size=1))
            mask = np.full(shape, used[0])
            for label in used[1:]:
                top, left, high, wide = random.integers(0, np.tile(shape, 2))
                mask[top : top + high + 1, left : left + wide + 1] = label
            mask[random.random(shape) < draw(st.sampled_from([0, 0, 0.004, 0.3]))] = used[-1]
            masks.append(mask)
        made.append(masks)
    return [list(side) for side in zip(*made, strict=True)]


@given(pairs(), st.sampled_from([0.3, 2.0]), st.sampled_from([1.0, 0.5]))
def test_every_score_agrees_with_the_slow_way(load, masks, beta_squared, mask_threshold):
    options = {"beta_squared": beta_squared, "mask_threshold": mask_threshold}
    found = load(num_classes=4).compute(predictions=masks[0], references=masks[1], **options)
    assert_scores(found, slow_scores(*masks, 4, **options), 1e-12)


@given(pairs(predicted=5), st.lists(st.integers(0, 3), min_size=5, max_size=5))
def test_a_matching_that_joins_clusters_is_applied_before_the_bands(load, masks, targets):
    new_ids = np.array([0, *targets])
    found = load(num_classes=3, match=dict(enumerate(new_ids.tolist()))).compute(
        predictions=masks[0], references=masks[1]
    )
    assert_scores(found, slow_scores([new_ids[guess] for guess in masks[0]], masks[1], 3), 1e-12)


@given(pairs(predicted=5), st.permutations(range(1, 6)))
def test_the_fit_is_the_best_one_however_clusters_are_numbered(load, masks, order):
    guesses, truths = masks
    found = load(num_classes=3).compute(predictions=guesses, references=truths, match="fit")
    totals = [
        sum(
            cluster in guess and label in truth
            for label, cluster in enumerate(chosen, 1)
            for guess, truth in zip(*masks, strict=True)
        )
        for chosen in itertools.permutations(range(1, 6), 3)
    ]
    assert found.pop("match_total") == max(totals)
    matching = found.pop("match")
    new_ids = np.array([0] + [matching.get(str(cluster)) or 10 + cluster for cluster in range(1, 6)])
    assert_scores(found, slow_scores([new_ids[guess] for guess in guesses], truths, 3), 1e-12)
    again = load(num_classes=3).compute(
        predictions=[np.array([0, *order])[g] for g in guesses], references=truths, match="fit"
    )
    del found["caveats"]  # which may name a cluster
    assert {key: again[key] for key in found} == found


@pytest.fixture
def folders(tmp_path):
    for name in "abc":
        for side in ("references", "predictions"):
            segdata.save_prediction(np.arange(6).reshape(2, 3), tmp_path / side / f"{name}.png")
    return tmp_path


def test_each_bad_prediction_is_named(folders, cli):
    segdata.save_prediction(np.full((2, 3), 6), folders / "predictions/a.png")
    assert "a.png holds 6" in cli("score", folders / "predictions", *against(folders, 5), status=1).err
    segdata.save_prediction(np.zeros((3, 2)), folders / "predictions/b.png")
    (folders / "predictions/c.png").unlink()
    error = cli("score", folders / "predictions", *against(folders, 5), status=1).err
    assert "b.png is 2x3, and its reference is 3x2. Width and height are swapped" in error
    assert "missing:\n  c.png" in error


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{\r\n "1": 2, "2": 1,\r\n\r\n"3": 3, "4": 4, "5": 5}\r\n',
        '{"0":"0"," 1 ":"2","2":1.0,"3":3,"4":4,"5":5,"1000":1000}',
    ],
)
def test_a_matching_as_people_save_it(folders, text):
    (folders / "m.json").write_bytes(text.encode())
    found = segdata.score(
        folders / "predictions",
        references=folders / "references",
        metric="luss_eval",
        num_classes=5,
        match=folders / "m.json",
    )
    assert found["per_class_iou"] == [1, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"1": 1}', "lacks"),
        ('{"1": 9}', "from 0 to 5"),
        ('{"0": null}', "needs one class"),
        ('{"1": 1, "1": 2}', "two values"),
        ("[1]", "must map"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_matching_in_a_submission_is_refused(folders, cli, text, message):
    files = {path.name: path.read_bytes() for path in (folders / "predictions").iterdir()} | {"match.json": text}
    write_tree(folders, {"submission.zip": zip_bytes(files)})
    assert message in cli("score", folders / "submission.zip", *against(folders, 5), status=1).err


def test_options_that_would_give_a_wrong_number_are_refused(load):
    masks = {"predictions": [[[1, 2]]], "references": [[[1, 1]]]}
    with pytest.raises(segdata.UsageError, match="Unknown config"):
        load("s51")
    with pytest.raises(segdata.UsageError, match="number of classes"):
        load().compute(**masks)
    metric = load("s50")
    metric.add_batch(**masks)
    with pytest.raises(segdata.UsageError, match="`match` shapes the counts"):
        metric.compute(match={1: 1, 2: 1})
    narrow = {name: np.array(batch, np.uint8) for name, batch in masks.items()}
    with pytest.raises(segdata.DataError, match="8-bit grey"):
        load("s300").compute(**narrow)
    assert load("s300", eight_bit=True).compute(**narrow)["per_class_iou"][1] == 0.5


def test_the_result_says_how_many_classes_are_absent_and_what_the_ceiling_is(folders, cli):
    printed = cli("score", folders / "predictions", *against(folders, 23)).json
    assert (printed["miou"], printed["miou_ceiling"], printed["absent_classes"]) == (0.25, 0.25, 18)
    text = cli("score", folders / "predictions", *against(folders, 23)[:-1]).out
    assert "Absent classes: 18 of 24" in text and "at most 25.00" in text


def test_scores_by_group_leave_absent_classes_out(load):
    masks = [[[0, 1]], [[0, 2]]]
    found = load(num_classes=9).compute(predictions=masks, references=masks, groups=["a", "b"])
    assert found["miou"] == pytest.approx(0.3)
    assert {group["miou"] for group in found["per_group"].values()} == {1}
    assert found["per_group"]["a"]["boundary_miou_without_other"] == 1


def test_ignoring_class_0_leaves_it_out_of_the_mean_and_shows_in_the_signature(load, tmp_path):
    masks = {"predictions": [[[1, 1, 2]]], "references": [[[0, 1, 2]]], "ids": ["a"]}
    found = load(num_classes=2, ignore_index=0).compute(**masks, out=tmp_path / "a.json")
    assert (found["miou"], found["per_class_iou"], found["absent_classes"]) == (1, [None, 1, 1], 0)
    assert "ignore_index=0" in found["signature"]
    assert segdata.compare(tmp_path / "a.json", tmp_path / "a.json")["miou"]["a"] == 1
    assert "ignore_index" not in load(num_classes=2, ignore_index=255).compute(**masks)["signature"]


def test_ignoring_all_the_foreground_is_refused(load):
    with pytest.raises(segdata.DataError, match="without any foreground"):
        load(num_classes=1, ignore_index=255).compute(predictions=[[[0, 0]]], references=[[[0, 255]]])
    with pytest.raises(segdata.UsageError, match="one class"):
        load(num_classes=1, ignore_index=0)


def test_invalid_pixels_are_ignored_in_a_reference_and_are_other_in_a_prediction(load):
    found = load(num_classes=1).compute(predictions=[[[np.nan, 1, 1]]], references=[[[0, 1, np.nan]]])
    assert found["per_class_iou"] == [1, 1]


def test_clusters_that_were_not_matched_or_whose_background_is_not_0_get_a_caveat(load):
    truth = np.arange(4).repeat(400).reshape(40, 40)

    def caveats(ids, **options):
        return load(num_classes=3).compute(predictions=[np.array(ids)[truth]], references=[truth], **options)["caveats"]

    assert '`match` as "fit"' in caveats([0, 2, 3, 1])[0]
    assert "swap the ids 2 and 0" in caveats([2, 0, 3, 1], match="fit")[0]
    assert caveats([0, 2, 3, 1], match="fit") == caveats([0, 2, 3, 1], match="none") == []
    assert caveats([0, 1, 2, 3]) == caveats([0, 0, 0, 0]) == []
