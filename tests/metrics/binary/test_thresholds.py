import json

import evaluate
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score, jaccard_score

import segdata
from segdata.metrics.binary.thresholds import Thresholds
from tests.making import image_bytes, write_tree

KEYS = list(Thresholds.TITLES)


def load(metric="cracknex_eval", **options):
    return evaluate.load(segdata.metric_path(metric), scores=["thresholds"], **options)


def soft_pairs(count, seed=0, noise=0.25):
    random = np.random.default_rng(seed)
    references = np.random.default_rng(0).random((count, 12, 9)) < 0.3
    return list((0.3 + 0.4 * references + random.normal(0, noise, references.shape)).clip(0, 1)), list(references)


def by_the_definitions(probabilities, references):
    """Of flat arrays. Only the steps at which a cut differs from the last one need scoring."""
    levels = [np.rint(255 * np.ravel(each)) for each in probabilities]
    references = [np.ravel(each).astype(bool) for each in references]

    def f1(truth, cut):
        return 2 * (truth & cut).sum() / (truth.sum() + cut.sum()) if (truth | cut).any() else 1

    def miou(truth, cut):
        return np.mean(
            [(a & b).sum() / (a | b).sum() if (a | b).any() else 1 for a, b in ((truth, cut), (~truth, ~cut))]
        )

    def by_image(score):
        pairs = list(zip(references, levels, strict=True))
        return np.array([[score(truth, 100 * each > 255 * step) for step in range(100)] for truth, each in pairs])

    all_true, all_levels = np.concatenate(references), np.concatenate(levels)
    pooled = [f1(all_true, 100 * all_levels > 255 * step) for step in range(100)]
    return {
        "ods": max(pooled),
        "ods_threshold": np.argmax(pooled) / 100,
        "ods_per_image": by_image(f1).mean(axis=0).max(),
        "ois": by_image(f1).max(axis=1).mean(),
        "best_miou_per_image": by_image(miou).mean(axis=0).max(),
        "average_precision": average_precision_score(all_true, all_levels),
    }


def assert_scores(result, expected):
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("metric", ["cracknex_eval", "parkseg12k_eval"])
def test_the_scores_follow_their_definitions(metric):
    probabilities, references = soft_pairs(6)
    references[0][:] = False
    result = load(metric).compute(predictions=probabilities, references=references)
    assert_scores(result, by_the_definitions(probabilities, references))


def test_the_other_scores_are_cut_at_one_half():
    probabilities, references = soft_pairs(3)
    result = load().compute(predictions=probabilities, references=references)
    truth, cut = np.ravel(references), np.ravel(probabilities) >= 0.5
    assert_scores(result, {"f1": f1_score(truth, cut), "crack_iou": jaccard_score(truth, cut)})
    assert result["system"]["threshold"] == 0.5


def test_a_perfect_prediction_scores_1_even_on_an_empty_image_and_a_blank_one_does_not():
    _, references = soft_pairs(3)
    references[0][:] = False
    perfect = load().compute(predictions=[each.astype(float) for each in references], references=references)
    assert_scores(perfect, dict.fromkeys(KEYS, 1))
    blank = load().compute(predictions=np.zeros((3, 12, 9)), references=references)
    assert blank["ods"] == 0 and all(blank[key] < 0.6 for key in KEYS)


def test_files_of_8_and_16_bits_agree_with_arrays(tmp_path):
    probabilities, references = soft_pairs(3)
    for number, (soft, truth) in enumerate(zip(probabilities, references, strict=True)):
        segdata.save_prediction(soft, tmp_path / f"saved/{number}.png")
        deep = image_bytes(np.rint(255 * soft).astype(np.uint16) * 257)
        write_tree(tmp_path, {f"masks/{number}.png": image_bytes(truth), f"deep/{number}.png": deep})
    for folder in ("saved", "deep"):
        result = segdata.score(
            tmp_path / folder, references=tmp_path / "masks", metric="cracknex_eval", scores="thresholds"
        )
        assert_scores(result, by_the_definitions(probabilities, references))


def test_logits_are_scored_as_their_probabilities():
    probabilities, references = soft_pairs(3)
    probabilities = np.rint(255 * np.array(probabilities)).clip(1, 254) / 255
    result = load().compute(logits=np.log(probabilities / (1 - probabilities))[:, None], references=references)
    assert_scores(result, by_the_definitions(probabilities, references))


def test_ignored_pixels_and_wholly_ignored_images_have_no_say():
    probabilities, references = soft_pairs(4)
    marked = [each.astype(np.uint8) for each in references]
    for each in marked:
        each[:4] = 255
    marked[3][:] = 255
    result = load(ignore_index=255).compute(predictions=probabilities, references=marked)
    assert_scores(result, by_the_definitions(np.array(probabilities)[:3, 4:], np.array(references)[:3, 4:]))


def test_each_seed_of_the_episodes_picks_its_own_threshold(tiny):
    metric, by_seed = load(), {0: ([], []), 1: ([], [])}
    random = np.random.default_rng(0)
    for episode in segdata.EpisodeSampler("tiny", shots=1, num_seeds=2):
        soft = (0.4 * episode.seed + 0.2 * episode.query.mask + 0.3 * random.random(episode.query.mask.shape)).clip(
            0, 1
        )
        metric.add(prediction=soft, episode=episode)
        by_seed[episode.seed][0].append(soft)
        by_seed[episode.seed][1].append(episode.query.mask)
    expected = [by_the_definitions(*pairs) for pairs in by_seed.values()]
    assert_scores(metric.compute()["by_shots"]["1"], {key: np.mean([each[key] for each in expected]) for key in KEYS})


def test_a_resample_picks_its_own_threshold():
    """Of under 20 images, the interval is the range of their own scores. Each of these is perfect at its own cut."""
    _, references = soft_pairs(2)
    probabilities = [0.1 + 0.2 * references[0], 0.6 + 0.2 * references[1]]
    result = load().compute(predictions=probabilities, references=references, intervals=True)
    assert result["ods"] < 0.8 and result["intervals"]["ods"] == [1, 1]


def test_a_paired_test_tells_a_better_system(tmp_path):
    for name, noise in (("worse", 0.3), ("better", 0.2)):
        probabilities, references = soft_pairs(24, seed=1, noise=noise)
        load().compute(predictions=probabilities, references=references, out=tmp_path / f"{name}.json")
    compared = segdata.compare(tmp_path / "worse.json", tmp_path / "better.json")
    assert all(compared[key]["p_value"] < 0.01 and compared[key]["interval"][0] > 0 for key in KEYS)


@pytest.mark.slow
def test_a_published_model_gets_the_scores_of_the_authors_code(real_data, cli):
    expected = json.loads((real_data / "tut/expected.json").read_text())
    folder = real_data / "tut/results"
    patterns = ["--pattern", "{id}_pre", "--reference-pattern", "{id}_lab"]
    options = ["--metric", "cracknex_eval", "--scores", "thresholds", "centerline", "--threshold", 0.003]
    assert_scores(cli("score", folder, "--references", folder, *patterns, *options, "--json").json, expected)

    metric = evaluate.load(segdata.metric_path("cracknex_eval"), scores=["thresholds", "centerline"], threshold=0.003)
    for file in folder.glob("*_pre.png"):
        reference = Image.open(file.with_name(file.name.replace("_pre.", "_lab.")))
        metric.add(prediction=np.asarray(Image.open(file), np.float32) / 255, reference=np.asarray(reference))
    assert_scores(metric.compute(), expected)
