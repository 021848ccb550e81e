import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics

import segdata
from tests.making import image_bytes, write_tree
from tests.metrics.classes.slow_luss import band

SCORES = ("miou", "pixel_accuracy", "mean_accuracy", "frequency_weighted_iou", "mean_dice")


def masks_in(folder):
    return [Image.open(file) for file in sorted(folder.iterdir())]


def score(predictions, references, **options):
    return segdata.score(predictions, references=references, metric="semantic_eval", intervals=False, **options)


@pytest.fixture
def ade20k(real_data, cli, semantic):
    """Scores a folder through the command line and through `evaluate`, which must agree."""
    folder = real_data / "semantic/ade20k"

    def both(predictions, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        words = folder / predictions, "--references", folder / "references", "--metric", "semantic_eval"
        printed = cli("score", *words, *flags, "--json").json
        computed = semantic(masks_in(folder / predictions), masks_in(folder / "references"), **options)
        assert computed.items() <= printed.items()
        return printed

    both.expected = json.loads((folder / "expected.json").read_text())
    both.folder = folder
    return both


@pytest.mark.parametrize("absent", ["skip", "references", "zero"])
def test_the_published_scorers_numbers_come_out(ade20k, absent):
    found = ade20k("predictions", labels="ade20k", absent=absent)
    for key, value in ade20k.expected[absent].items():
        assert found[key] == pytest.approx(value, abs=1e-9)
    kept = [iou for iou in found["per_class_iou"] if iou is not None]
    assert np.mean(kept) == pytest.approx(found["miou"])
    assert found["absent_classes"] == {"skip": 61, "references": 66, "zero": 61}[absent]


def test_reducing_the_zero_label_is_the_same_measurement(ade20k):
    named, reduced = (
        ade20k("predictions", labels="ade20k"),
        ade20k("predictions", num_classes=150, reduce_zero_label=True),
    )
    assert (named["miou"], named["signature"]) == (reduced["miou"], reduced["signature"])


def test_clusters_are_matched_as_stego_does(ade20k):
    found, wanted = ade20k("clusters", labels="ade20k", match="fit"), ade20k.expected["clusters"]
    assert found["pixel_accuracy"] == pytest.approx(wanted["pixel_accuracy"], abs=1e-6)
    assert found["miou"] == pytest.approx(wanted["stego_miou"], abs=0.002)
    assert found["system"] == {"match": "fit", "clusters": 150}


def test_references_as_predictions_need_their_option(ade20k):
    assert ade20k("references", labels="ade20k", prediction_ids="stored")["miou"] == 1
    with pytest.raises(segdata.DataError, match=r'100\.0% are right with `prediction_ids` as "stored"'):
        score(ade20k.folder / "references", ade20k.folder / "references", labels="ade20k")


def test_voc_against_itself_is_perfect(real_data):
    folder = real_data / "semantic/voc/SegmentationClass"
    found = score(folder, folder, labels="voc", scores="boundary")
    assert {found[key] for key in (*SCORES, "boundary_miou")} == {1}


@pytest.mark.parametrize("name", ["frankfurt_000000_000294_leftImg8bit", "frankfurt_000000_000294"])
def test_a_cityscapes_folder_gives_its_own_scorers_number(real_data, tmp_path, name):
    folder = real_data / "semantic/cityscapes/gtFine"
    moved = np.roll(Image.open(next(folder.glob("*labelIds.png"))), 2, axis=1)
    write_tree(tmp_path, {f"{name}.png": image_bytes(moved)})
    found = score(tmp_path, folder, labels="cityscapes", prediction_ids="stored")
    assert found["miou"] == pytest.approx(0.6429802702, abs=1e-9)
    with pytest.raises(segdata.DataError, match='`prediction_ids` as "stored"'):
        score(tmp_path, folder, labels="cityscapes")


def test_train_ids_as_references_need_their_option(real_data, semantic):
    mask = Image.open(next((real_data / "semantic/cityscapes/gtFine").glob("*labelTrainIds.png")))
    with pytest.raises(segdata.DataError, match='`reference_ids` as "index"'):
        semantic([np.zeros_like(mask)], [mask], labels="cityscapes")
    assert semantic([mask], [mask], labels="cityscapes", reference_ids="index")["miou"] == 1


@st.composite
def runs(draw):
    """Predictions, references with 255 on ignored pixels, and the number of classes, of which some are absent."""
    random, classes = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.sampled_from([3, 5, 21, 200]))
    predictions, references = [], []
    for _ in range(draw(st.integers(1, 3))):
        coarse = random.choice([*random.integers(0, classes, 4), 255], random.integers(1, 6, 2))
        reference = coarse.repeat(random.integers(1, 12), 0).repeat(random.integers(1, 30), 1)
        reference[0, 0] = 1
        guesses = random.integers(0, classes - 1, reference.shape)
        is_wrong = (random.random(reference.shape) < draw(st.sampled_from([0, 0.01, 0.5, 1]))) | (reference == 255)
        predictions.append(np.where(is_wrong, guesses, reference).astype(draw(st.sampled_from(["u1", "i8"]))))
        references.append(reference)
    return predictions, references, classes


@pytest.mark.filterwarnings("ignore:::sklearn")
@settings(max_examples=30)
@given(runs(), st.sampled_from(["skip", "references", "zero"]))
def test_every_score_agrees_with_scikit_learn(semantic, run, absent):
    predictions, references, classes = run
    found = semantic(predictions, references, num_classes=classes, ignore_index=255, absent=absent)
    guess, truth = (np.concatenate([mask.ravel() for mask in side]) for side in (predictions, references))
    guess, truth = guess[truth != 255], truth[truth != 255]
    counted = {"skip": np.union1d(guess, truth), "references": np.unique(truth), "zero": range(classes)}[absent]
    means = {"labels": counted, "average": "macro", "zero_division": 0}
    wanted = [
        metrics.jaccard_score(truth, guess, **means),
        metrics.accuracy_score(truth, guess),
        metrics.recall_score(truth, guess, labels=np.unique(truth), average="macro"),
        metrics.jaccard_score(truth, guess, average="weighted"),
        metrics.f1_score(truth, guess, **means),
    ]
    assert [found[key] for key in SCORES] == pytest.approx(wanted, abs=1e-12)
    wrong = metrics.confusion_matrix(truth, guess, labels=range(classes)) * (1 - np.eye(classes, dtype=int))
    assert [cell["pixels"] for cell in found["confusions"]] == sorted(wrong[wrong > 0], reverse=True)[:20]
    assert all(wrong[cell["reference"], cell["prediction"]] == cell["pixels"] for cell in found["confusions"])


@given(runs())
def test_boundary_miou_agrees_with_the_slow_way(semantic, run):
    predictions, references, classes = run
    found = semantic(predictions, references, num_classes=classes, ignore_index=255, scores="boundary", band_ratio=0.03)
    shared, union = np.zeros((2, classes))
    for guess, truth in zip(predictions, references, strict=True):
        guess, truth = (np.where(band(mask) & (truth != 255), mask.astype(int), -1) for mask in (guess, truth))
        shared += [((guess == index) & (truth == index)).sum() for index in range(classes)]
        union += [((guess == index) | (truth == index)).sum() for index in range(classes)]
    assert found["boundary_miou"] == pytest.approx((shared[union > 0] / union[union > 0]).mean(), abs=1e-12)


def test_thousands_of_classes_are_read_back_from_saved_predictions(tmp_path):
    ids = np.arange(3000).reshape(50, 60)
    write_tree(tmp_path, {"references/a.png": image_bytes(ids.astype(np.uint16))})
    segdata.save_prediction(np.where(ids == 1000, 2999, ids), tmp_path / "predictions/a.png")
    found = score(tmp_path / "predictions", tmp_path / "references", num_classes=3000)
    assert found["miou"] == pytest.approx(2998.5 / 3000)


@pytest.mark.parametrize("ignored", [255, -1, -100])
def test_predicting_an_ignored_id_is_a_miss_and_no_false_positive(semantic, ignored):
    found = semantic([[[0, ignored, 2, 1]]], [[[0, 0, 2, ignored]]], num_classes=3, ignore_index=ignored)
    assert (found["per_class_iou"], found["pixel_accuracy"]) == ([0.5, None, 1], 2 / 3)


@pytest.mark.parametrize("absent", ["skip", "zero"])
def test_an_ignored_class_is_left_out_of_the_mean(semantic, absent, tmp_path):
    metric = semantic.load(num_classes=3, ignore_index=0, absent=absent)
    found = metric.compute(
        predictions=[[[1, 1, 0, 2]]], references=[[[0, 1, 1, 2]]], ids=["a"], out=tmp_path / "a.json"
    )
    assert (found["miou"], found["per_class_iou"]) == (0.75, [None, 0.5, 1])
    assert segdata.compare(tmp_path / "a.json", tmp_path / "a.json")["miou"]["a"] == 0.75


def test_groups_of_images_leave_absent_classes_out(semantic):
    masks = [[[0, 1]], [[0, 2]]]
    found = semantic.load(num_classes=6, absent="zero").compute(predictions=masks, references=masks, groups=["a", "b"])
    assert (found["miou"], found["per_group"]["a"]["miou"]) == (0.5, 1)


def test_two_classes_may_be_saved_as_0_and_255(semantic):
    for predictions, references in [(255, 255), (1, 255), (255, 1)]:
        found = semantic([np.array([[0, 1, 1]]) * predictions], [np.array([[0, 0, 1]]) * references], num_classes=2)
        assert found["per_class_iou"] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("reference", "options", "words"),
    [
        ([0, 255], {"num_classes": 2, "ignore_index": 255}, "Leave `ignore_index` out"),
        ([0, 1], {"num_classes": 2, "ignore_index": 0}, "Leave `ignore_index` out"),
        ([0, 255], {"num_classes": 21, "ignore_index": 255}, "Leave `ignore_index` out"),
        ([0, 1], {"num_classes": 21, "ignore_index": 0}, "Leave `ignore_index` out"),
        ([0, 255], {"labels": "voc"}, "Ignoring 255 leaves"),
        ([0, 1], {"labels": "ade20k"}, "Ignoring 0 leaves"),
        ([0, 1], {"num_classes": 2, "reduce_zero_label": True}, "Ignoring 0 leaves"),
        ([9, 9], {"num_classes": 3, "ignore_index": 9}, "Every pixel"),
        ([1, 255], {"num_classes": 3}, "holds the id 255.*`ignore_index`"),
        ([1, 3], {"num_classes": 3}, "`reduce_zero_label`"),
        ([1, 255], {"labels": "ade20k"}, '`reference_ids` as "index"'),
        ([0, 1], {"labels": "voc", "num_classes": 20}, "21 classes"),
        ([7, 8], {"labels": "cityscapes", "reduce_zero_label": True}, "Leave `reduce_zero_label` out"),
        ([0, 1], {}, "`num_classes`"),
        ([0, 1], {"num_classes": 0}, "from 1 to"),
        ([0, 1], {"num_classes": 2, "resize": "bilinear"}, "nearest"),
    ],
)
def test_options_that_would_give_a_wrong_number_are_refused(semantic, reference, options, words):
    with pytest.raises((segdata.DataError, segdata.UsageError), match=words):
        semantic([[[0, 0]]], [[reference]], **options)


def test_colour_coded_references_take_colours_or_indices_as_predictions(tmp_path):
    colours = np.array([(250, 50, 83), (0, 0, 0), (128, 0, 0), (9, 9, 9)], np.uint8)
    truths = {"a": np.array([[0, 1, 2, 3]]), "b": np.array([[0, 0, 0, 0]]), "c": np.array([[1, 1, 1, 1]])}
    files = {"labels.csv": "name,value\ncar,#fa3253\nsky,#000000\nroad,#800000\nignore,#090909"}
    for name, truth in truths.items():
        files[f"references/{name}.png"] = image_bytes(colours[truth])
        files[f"colours/{name}.png"] = image_bytes(colours[truth % 3])
        files[f"grey/{name}.png"] = image_bytes((truth % 3).astype(np.uint8))
        # Its b.png is all black, which here means the index 0 and not the sky.
        segdata.save_prediction(truth % 3, tmp_path / f"saved/{name}.png")
    write_tree(tmp_path, files)
    for folder in ("colours", "grey", "saved"):
        found = score(tmp_path / folder, tmp_path / "references", labels=tmp_path / "labels.csv")
        assert (found["per_class_iou"], found["class_names"], found["confusions"]) == (
            [1] * 3,
            ["car", "sky", "road"],
            [],
        )


def test_the_headline_comes_first_and_the_report_has_every_class_and_the_confusions(real_data, cli, tmp_path):
    folder = real_data / "semantic/ade20k"
    words = "score", folder / "predictions", "--references", folder / "references", "--metric", "semantic_eval"
    short = cli(*words, "--labels", "ade20k", "--html", tmp_path / "report.html").out
    assert short.index("35.01") < short.index("water") and "Absent classes: 61 of 150" in short
    assert "cabinet" not in short and "cabinet" in cli(*words, "--labels", "ade20k", "--all-rows").out
    page = (tmp_path / "report.html").read_text()
    assert "Commonest confusions" in page and "bulletin board" in page


def test_a_binary_dataset_is_scored_as_two_classes(tiny, tmp_path):
    rows = list(segdata.load("tiny", split="test"))
    for scale in (1, 255):
        files = {f"{row['id']}.png": image_bytes(np.array(row["mask"]) * np.uint8(scale)) for row in rows}
        found = segdata.score(write_tree(tmp_path / str(scale), files), dataset="tiny", metric="semantic_eval")
        assert (found["per_class_iou"], found["class_names"]) == ([1, 1], ["background", "crack"])


def test_imagenet_s_is_scored_with_the_same_classes_as_by_its_own_metric(tmp_path):
    from segdata.builders.imagenet_s import ImagenetS

    standin = ImagenetS.standin(tmp_path)
    segdata.prepare("imagenet_s", source=standin.source, name="shapes")
    own = segdata.score(standin.predictions, dataset="shapes", match="fit", save_match=tmp_path / "m.json")
    options = {"absent": "zero", "match": tmp_path / "m.json", "scores": "boundary", "band_ratio": 0.03}
    found = segdata.score(standin.predictions, dataset="shapes", metric="semantic_eval", **options)
    for key in ("miou", "boundary_miou", "per_class_iou"):
        assert found[key] == pytest.approx(own[key])
    assert found["class_names"] == own["class_names"]


def test_a_palette_that_one_file_uses_up_is_read_as_the_other_files_show(semantic):
    palette, masks = [(9, 9, 200), (200, 9, 9), (9, 200, 9)], np.uint8([[[0, 1, 2]], [[0, 2, 2]]])
    files = [image_bytes(mask, palette=palette) for mask in masks]
    assert semantic(masks, files, num_classes=3)["miou"] == 1
    with pytest.raises(segdata.DataError, match=r"reference of pair 0 has a palette.*`reference_palette`"):
        semantic(masks[:1], files[:1], num_classes=3)
    assert semantic(masks[:1], files[:1], num_classes=3, reference_palette="index")["miou"] == 1


def test_a_nodata_tag_on_a_class_is_read_as_the_class_and_reported(semantic):
    mask = np.uint8([[0, 1, 2]])
    tagged = np.ma.masked_equal(mask, 0)
    found = semantic([mask], [tagged], num_classes=3)
    assert found["per_class_iou"] == [1, 1, 1] and "tag 0 as nodata" in found["caveats"][0]
    for options in ({"num_classes": 3, "ignore_index": 0}, {"labels": ["background", "a", "b"]}):
        assert semantic([mask], [tagged], **options)["caveats"] == []


def test_the_clear_part_of_a_layer_is_class_0(semantic):
    mask = np.uint8([[0, 1, 2]])
    layer = image_bytes(np.dstack([mask, np.uint8(255) * (mask > 0)]))
    assert semantic([layer], [mask], num_classes=3)["per_class_iou"] == [1, 1, 1]
    assert semantic([mask], [layer], num_classes=3)["per_class_iou"] == [1, 1, 1]


def test_predictions_that_leave_pixels_without_a_class_get_a_caveat(semantic):
    assert "50.0% of the scored pixels" in semantic([[[0, 255]]], [[[0, 2]]], num_classes=3)["caveats"][0]
