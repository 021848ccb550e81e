import json
import pickle
import subprocess
import sys

import evaluate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics

import segdata

MASK = np.eye(4, dtype=np.uint8)


@pytest.fixture(scope="module")
def load():
    return type(evaluate.load(segdata.metric_path("cracknex_eval")))


@given(arrays(bool, st.tuples(st.just(2), st.integers(1, 4), st.integers(1, 12), st.integers(1, 12))))
def test_scores_are_those_of_scikit_learn(load, masks):
    result = load().compute(predictions=list(masks[0] * 255), references=list(masks[1]))
    guess, truth = masks.reshape(2, -1)
    empty = float((guess == truth).all())
    per_image = [metrics.jaccard_score(t.ravel(), g.ravel(), zero_division=1) for g, t in zip(*masks, strict=True)]
    wanted = {
        "miou": np.mean(per_image),
        "fb_iou": metrics.jaccard_score(truth, guess, labels=[False, True], average="macro", zero_division=1),
        "crack_iou": metrics.jaccard_score(truth, guess, zero_division=1),
        "precision": metrics.precision_score(truth, guess, zero_division=empty),
        "recall": metrics.recall_score(truth, guess, zero_division=empty),
        "f1": metrics.f1_score(truth, guess, zero_division=1),
    }
    assert {key: result[key] for key in wanted} == pytest.approx(wanted)


def test_ignored_pixels_count_nowhere(load):
    result = load(ignore_index=9).compute(predictions=[[[1, 1, 0, 1]], [[1]]], references=[[[1, 9, 9, 0]], [[9]]])
    assert (result["miou"], result["fb_iou"], result["recall"]) == (0.5, 0.25, 1)


def test_only_counts_are_kept(load):
    metric = load()
    metric.add_batch(predictions=np.ones((20, 500, 500), bool), references=np.ones((20, 500, 500), bool))
    assert len(pickle.dumps(metric._rows)) < 5000


def test_the_signature_ignores_order_and_packaging_and_guesses_nothing(load):
    def signature(references, **options):
        return load().compute(predictions=[MASK * 0.9] * 2, references=references, threshold=0.5, **options)[
            "signature"
        ]

    plain = signature([MASK, 1 - MASK])
    assert plain == signature([(1 - MASK) * 255, MASK > 0], ids=["a", "b"]) != signature([MASK, MASK])
    assert "dataset:unknown" in plain and "0.5" not in plain


def test_groups_give_a_breakdown(load):
    result = load().compute(predictions=[MASK, MASK, 1 - MASK], references=[MASK] * 3, groups=["x", "y", "y"])
    assert {name: (s["miou"], s["images"]) for name, s in result["per_group"].items()} == {
        "x": (1, 1),
        "y": (0.5, 2),
    }


def test_a_faulty_batch_adds_nothing_and_a_failed_compute_can_be_tried_again(load):
    metric = load()
    metric.add(prediction=MASK, reference=MASK, id=np.int64(1))
    with pytest.raises(segdata.DataError, match=r"1 was added twice.\n  3: the prediction is 4x3"):
        metric.add_batch(predictions=[MASK, MASK, MASK[1:]], references=[MASK] * 3, ids=[1, 2, 3])
    with pytest.raises(segdata.UsageError, match="Did you mean 'threshold'"):
        metric.compute(treshold=0.5)
    with pytest.raises(segdata.UsageError, match="shapes the counts"):
        metric.compute(threshold=0.5)
    assert metric.compute()["images"] == 1
    with pytest.raises(segdata.DataError, match="disagree"):
        metric.compute(predictions=[MASK, MASK * 255], references=[MASK, MASK])
    assert metric.compute(predictions=[MASK], references=[MASK])["images"] == 1


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"predictions": [MASK]},
        {"predictions": [MASK], "references": [MASK, MASK]},
        {"predictions": np.zeros((32, 32, 1)), "references": np.zeros((32, 32, 1))},
        {"predictions": [MASK], "references": [MASK], "ids": "a"},
    ],
)
def test_wrong_calls_are_refused(load, call):
    with pytest.raises(segdata.UsageError):
        load().compute(**call)


def test_episodes_are_scored_by_shots_and_seed(tiny, load):
    sampler, metric, ious = segdata.EpisodeSampler("tiny", num_seeds=3), load(), {}
    for episode in sampler:
        guess, truth = episode.supports[-1].mask, episode.query.mask
        metric.add(prediction=guess, episode=episode)
        ious.setdefault(str(episode.shots), [[], [], []])[episode.seed].append(
            (guess & truth).sum() / (guess | truth).sum()
        )
    with pytest.raises(segdata.DataError, match="added twice"):
        metric.add(prediction=guess, episode=episode)
    result = metric.compute()
    assert "miou" not in result and result["complete"] and sampler.digest in result["signature"]
    for shots, scores in result["by_shots"].items():
        seeds = np.mean(ious[shots], axis=1)
        assert [seed["miou"] for seed in scores["per_seed"].values()] == pytest.approx(seeds)
        assert (scores["miou"], scores["std"]["miou"]) == pytest.approx((seeds.mean(), seeds.std(ddof=1)))
    assert metric.compute(predictions=[guess], episodes=[episode])["complete"] is False


RANK = """
import evaluate, json, numpy as np, segdata, sys
from pathlib import Path
from PIL import Image
rank, folder = int(sys.argv[1]), Path(sys.argv[2])
metric = evaluate.load("segdata/cracknex_eval", num_process=2, process_id=rank, experiment_id="one")
rows = list(segdata.load("lcsd", split="test"))
official = [row for row in rows if row["id"] != "LCSD_0263"]
for share, factor in ((rows[rank::2], 1), (official[rank::2], 1), (official * rank, 0)):
    for row in share:
        metric.add(prediction=np.asarray(Image.open(folder / f"{row['id']}.png")) * factor, reference=row["mask"])
    result = metric.compute()
    print(json.dumps(result and [result["miou"], result["fb_iou"]]))
"""


def test_two_processes_score_several_rounds_under_one_id(lcsd):
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), lcsd], stdout=subprocess.PIPE) for rank in (0, 1)]
    first, second = ([json.loads(line) for line in rank.communicate(timeout=200)[0].splitlines()] for rank in ranks)
    assert second == [None] * 3
    assert np.array(first) == pytest.approx(
        np.array([[0.2102350165, 0.5141060943], [0.2136125789, 0.5144239857], [0, 0.4822484375]]), abs=1e-9
    )


def test_what_a_crashed_rank_left_is_never_read(tmp_path):
    from segdata.scoring import ranks

    (tmp_path / "rank1-crashed.rows").write_bytes(pickle.dumps("stale"))
    with pytest.raises(segdata.DataError, match="Not every rank"):
        ranks.gather(tmp_path, 2, timeout=0.05)
