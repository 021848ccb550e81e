import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import segdata
from segdata.masks.label_files import read_labels

SETS = ["ade20k", "cityscapes", "cocostuff", "loveda"]


def scene(random, classes, shape=(8, 8), size=4):
    """Blocks of class indices, of which the low ones are the commonest, as in real sets."""
    odds = 1 / np.arange(1, classes + 1) ** random.uniform(0, 2)
    return random.choice(classes, shape, p=odds / odds.sum()).repeat(size, 0).repeat(size, 1)


def spoiled(random, truth, classes, share):
    return np.where(random.random(truth.shape) < share, random.integers(0, classes, truth.shape), truth)


BAD_MODELS = {
    "one class everywhere": lambda random, truth, classes: np.full_like(truth, random.integers(min(classes, 4))),
    "noise": lambda random, truth, classes: spoiled(random, truth, classes, 1),
    "nearly noise": lambda random, truth, classes: spoiled(random, truth, classes, 0.95),
    "the usual classes, anywhere": lambda random, truth, classes: scene(random, classes, truth.shape, 1),
    "right regions, any names": lambda random, truth, classes: random.integers(0, classes, classes)[truth],
    "right regions, common names": lambda random, truth, classes: scene(random, classes, (1, classes), 1)[0][truth],
}


@settings(max_examples=250)
@given(
    st.integers(0, 2**32),
    st.sampled_from([*SETS, 2, 3, 21, 34, 182]),
    st.sampled_from(list(BAD_MODELS)),
    st.integers(1, 8),
)
def test_an_honestly_bad_model_is_never_refused(semantic, seed, labels, model, side):
    random = np.random.default_rng(seed)
    ids = np.array(read_labels(labels).values if labels in SETS else range(labels))
    truth = scene(random, len(ids), (side, side))
    guess = BAD_MODELS[model](random, truth, len(ids))
    found = semantic([guess], [ids[truth]], **{"labels" if labels in SETS else "num_classes": labels})
    assert found["pixel_accuracy"] == (guess == truth).mean()


@pytest.mark.parametrize("errors", [0, 0.6])
@pytest.mark.parametrize("name", SETS)
def test_stored_ids_for_indices_are_refused_and_the_advice_gives_the_score(semantic, name, errors):
    random, ids = np.random.default_rng(0), np.array(read_labels(name).values)
    truth = random.integers(0, len(ids), (20, 20)).repeat(6, 0).repeat(6, 1)
    guess = spoiled(random, truth, len(ids), errors)
    metric = semantic.load(labels=name)
    metric.add(prediction=ids[guess], reference=ids[truth])
    with pytest.raises(segdata.DataError, match='`prediction_ids` as "stored"'):
        metric.compute()
    assert metric.compute(prediction_ids="stored")["pixel_accuracy"] == (guess == truth).mean()


@pytest.mark.parametrize("errors", [0, 0.6])
@pytest.mark.parametrize("references_are_stored", [True, False])
@pytest.mark.parametrize(("name", "counted"), [("cocostuff", 182), ("cocostuff", 255), ("cityscapes", 34)])
def test_counting_every_stored_id_as_a_class_is_refused_where_one_side_holds_indices(
    semantic, name, counted, references_are_stored, errors
):
    random, ids = np.random.default_rng(0), np.array(read_labels(name).values)
    truth = random.integers(0, len(ids), (20, 20)).repeat(6, 0).repeat(6, 1)
    guess = spoiled(random, truth, len(ids), errors)
    masks = ([guess], [ids[truth]]) if references_are_stored else ([ids[guess]], [truth])
    advice = {"labels": name} | (
        {} if references_are_stored else {"reference_ids": "index", "prediction_ids": "stored"}
    )
    with pytest.raises(segdata.DataError) as refusal:
        semantic(*masks, num_classes=counted)
    assert all(f'`{option}` as "{value}"' in str(refusal.value) for option, value in advice.items())
    assert semantic(*masks, **advice)["pixel_accuracy"] == (guess == truth).mean()
    # Where both sides hold the stored ids, nothing is mixed up.
    assert semantic([ids[guess]], [ids[truth]], num_classes=counted)["pixel_accuracy"] == (guess == truth).mean()


TRUTH = np.arange(8).repeat(200).reshape(40, 40)


@pytest.mark.parametrize(
    ("guess", "truth", "given", "advice"),
    [
        (TRUTH, TRUTH + 1, {}, {"reduce_zero_label": True}),
        (TRUTH, TRUTH + 1, {"ignore_index": 0}, {"reduce_zero_label": True}),
        (TRUTH + 1, TRUTH + 1, {"reduce_zero_label": True}, {"prediction_ids": "stored"}),
        (TRUTH, np.where(np.eye(40), 255, TRUTH), {"reduce_zero_label": True}, {"reference_ids": "index"}),
        (TRUTH + 1, TRUTH, {}, {"reduce_zero_label": True, "reference_ids": "index", "prediction_ids": "stored"}),
    ],
)
def test_a_shift_by_one_is_refused_until_an_option_settles_it(semantic, guess, truth, given, advice):
    with pytest.raises(segdata.DataError) as refusal:
        semantic([guess], [truth], num_classes=20, **given)
    assert all(f"`{name}`" in str(refusal.value).splitlines()[1] for name in advice)
    assert semantic([guess], [truth], num_classes=20, **given, **advice)["miou"] == 1
    assert semantic([guess], [truth], num_classes=20, **given, prediction_ids="index")["miou"] == 0


def test_saying_that_the_zero_label_is_not_reduced_settles_it_too(semantic):
    assert semantic([TRUTH], [TRUTH + 1], num_classes=20, reduce_zero_label=False)["miou"] == 0


def test_a_shift_that_two_classes_suggest_is_only_a_caveat(semantic):
    found = semantic([TRUTH % 2], [TRUTH % 2 + 1], num_classes=3)
    assert found["miou"] == 0 and "`reduce_zero_label`" in found["caveats"][0]


@pytest.mark.parametrize("options", [{"labels": name} for name in SETS] + [{"labels": "voc", "reference_ids": "index"}])
def test_predictions_that_were_reduced_and_clipped_are_refused(semantic, options):
    truth = np.concatenate([np.zeros(2400, int), np.arange(7).repeat(200)]).reshape(38, 100)
    stored = np.array(read_labels(options["labels"]).values)[truth]
    with pytest.raises(segdata.DataError, match="seem to be numbered another way"):
        semantic([np.maximum(truth - 1, 0)], [stored], **options)
    assert semantic([truth], [stored], **options)["miou"] == 1


def test_indices_that_are_said_to_be_stored_ids_get_a_caveat_that_names_the_option(semantic):
    found = semantic([TRUTH], [TRUTH + 1], labels="ade20k", prediction_ids="stored")
    assert found["miou"] == 0 and "100.0% would be" in found["caveats"][0] and "`prediction_ids`" in found["caveats"][0]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"num_classes": 19, "ignore_index": 255}, '`labels` as "cityscapes"'),
        ({"labels": "cityscapes", "reference_ids": "index"}, "from 0 to 18.*leave `reference_ids` out"),
    ],
)
def test_stored_references_that_are_taken_for_indices_name_the_option(semantic, options, advice):
    stored = np.array(read_labels("cityscapes").values)[TRUTH + 10]
    with pytest.raises(segdata.DataError, match=advice):
        semantic([TRUTH + 10], [stored], **options)
    assert semantic([TRUTH + 10], [stored], labels="cityscapes")["miou"] == 1


@pytest.mark.parametrize("white", [1, 255])
def test_two_classes_that_are_swapped_get_a_caveat_whose_advice_gives_the_score(semantic, white):
    truth = np.eye(40, dtype=np.uint8)
    inverted = (1 - truth) * np.uint8(white)
    assert "two classes swapped" in semantic([inverted], [truth], num_classes=2)["caveats"][0]
    assert semantic([inverted], [truth], num_classes=2, match="fit")["miou"] == 1
    for honest in (truth, 0 * truth, 0 * truth + 1, truth[::-1]):
        assert not semantic([honest], [truth], num_classes=2)["caveats"]


def test_after_a_refusal_the_held_pairs_can_be_given_labels_in_place_of_a_count(semantic):
    indices, metric = np.arange(171).repeat(10).reshape(30, 57), semantic.load(num_classes=182)
    metric.add(prediction=indices, reference=np.array(read_labels("cocostuff").values)[indices])
    with pytest.raises(segdata.DataError, match="no `num_classes`"):
        metric.compute()
    with pytest.raises(segdata.UsageError, match="num_classes=None"):
        metric.compute(labels="cocostuff")
    assert metric.compute(labels="cocostuff", num_classes=None)["miou"] == 1
