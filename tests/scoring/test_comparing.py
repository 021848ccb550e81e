import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

import segdata
from segdata.builders.imagenet_s import ImagenetS
from tests.making import image_bytes, write_tree


def counts(folder, real_data):
    found = []
    for path in sorted(folder.iterdir()):
        guess, truth = (
            np.asarray(Image.open(place / path.name)) > 0 for place in (folder, real_data / "lcsd/SegmentationClass")
        )
        found.append([(guess & truth).sum(), (guess | truth).sum()])
    return np.array(found).T


def test_intervals_and_the_paired_test_agree_with_scipy_on_the_real_predictions(lcsd, real_data, tmp_path):
    for number, path in enumerate(sorted(lcsd.iterdir())):
        change = ndimage.binary_erosion if number % 2 else ndimage.binary_dilation
        (tmp_path / path.name).write_bytes(image_bytes(change(np.asarray(Image.open(path)) > 0)))
    (shared, union), (other_shared, other_union) = counts(lcsd, real_data), counts(tmp_path, real_data)
    settings = {"rng": 0, "n_resamples": 20_000}

    def interval(samples, statistic):
        ends = stats.bootstrap(samples, statistic, paired=True, method="percentile", **settings).confidence_interval
        return pytest.approx(list(ends), abs=0.08 * (ends.high - ends.low))

    # Against the folder, each image is a unit, as it is for SciPy.
    ids = sorted(path.stem for path in lcsd.iterdir())
    against = {"references": real_data / "lcsd/SegmentationClass", "metric": "cracknex_eval", "subset": ids}
    found = segdata.score(lcsd, **against)["intervals"]
    assert found["miou"] == interval([shared / union], np.mean)
    assert found["crack_iou"] == interval([shared, union], lambda a, b, axis: a.sum(axis) / b.sum(axis))
    gains = other_shared / other_union - shared / union
    compared = segdata.compare(lcsd, tmp_path, **against)
    assert compared["miou"]["difference"] == pytest.approx(gains.mean())
    assert compared["miou"]["interval"] == interval([gains], np.mean)
    chance = stats.permutation_test([gains], np.mean, permutation_type="samples", **settings).pvalue
    assert compared["miou"]["p_value"] == pytest.approx(chance, abs=0.03)
    assert (compared["gained"][0]["id"], compared["lost"][0]["id"]) == (
        ids[gains.argmax()],
        ids[gains.argmin()],
    )


def test_identical_systems_give_p_1_and_differences_of_system_are_shown(lcsd, cli):
    cli("score", lcsd, "--dataset", "lcsd", "--threshold", 0.5, "--out", "cut.json")
    result = cli("compare", lcsd, "cut.json", "--dataset", "lcsd", "--json").json
    for key in ("miou", "fb_iou", "f1"):
        assert (result[key]["difference"], result[key]["interval"], result[key]["p_value"]) == (0, [0, 0], 1)
    assert (result["system_differences"], result["gained"]) == (["threshold"], [])
    assert "B with threshold: 0.5" in cli("compare", lcsd, "cut.json", "--dataset", "lcsd").out


def test_saved_results_compare_as_their_folders_do_with_no_store(tmp_path):
    standin = ImagenetS.standin(tmp_path)
    segdata.prepare("imagenet_s", source=standin.source, name="own")
    folders = standin.predictions, standin.source / "ImageNetS50/validation-segmentation"
    for folder, name in zip(folders, ("a.json", "b.json"), strict=True):
        segdata.score(folder, "own", match="fit", beta_squared=1, out=name)
    direct = segdata.compare(*folders, "own", match="fit", beta_squared=1)
    segdata.remove("own")
    assert segdata.compare("a.json", "b.json") == direct
    assert direct["miou"]["b"] == 1 and direct["miou"]["p_value"] < 0.001


def test_episodes_are_compared_by_shot_count_with_an_exact_test_for_few_units(tiny, tmp_path):
    sampler = segdata.EpisodeSampler("tiny", num_seeds=2)
    sampler.save("e.json")
    for name, keep in (("a", 0), ("b", 1)):
        write_tree(tmp_path / name, {f"{e.id}.png": image_bytes(e.query.mask * keep) for e in sampler})
    segdata.score(tmp_path / "a", episodes="e.json", out="a.json")
    result = segdata.compare("a.json", tmp_path / "b", episodes="e.json")["by_shots"]
    assert [part["miou"] for part in result.values()] == [
        {"a": 0, "b": 1, "difference": 1, "interval": [1, 1], "p_value": 2 / 2**4}
    ] * 2


def test_conflicts_and_damage_are_refused(tiny, tmp_path, cli):
    masks = tiny / "val/mask"
    segdata.score(masks, "tiny", out="all.json")
    segdata.score(masks, "tiny", subset="c008", out="one.json")
    assert "coverage: complete against incomplete" in cli("compare", "all.json", "one.json", status=1).err
    swapped = shutil.copytree(masks, tmp_path / "swapped")
    write_tree(
        swapped,
        {"c008.png": (masks / "c009.png").read_bytes(), "c009.png": (masks / "c008.png").read_bytes()},
    )
    segdata.score(masks, references=swapped, metric="cracknex_eval", out="swapped.json")
    assert "not the same image" in cli("compare", "all.json", "swapped.json", status=1).err
    held = json.loads(Path("all.json").read_text())
    held["rows"][0]["counts"][0] += 1
    Path("edited.json").write_text(json.dumps(held))
    assert "damaged" in cli("compare", "all.json", "edited.json", status=1).err
    cli("compare", "all.json", "all.json", "--threshold", 0.5, status=2)
