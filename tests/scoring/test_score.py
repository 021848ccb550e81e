import shutil

import evaluate
import numpy as np
import pytest
from PIL import Image

import segdata
from tests.making import image_bytes, npy_bytes, write_tree, zip_bytes

# (miou, fb_iou), by the per-image recipe and by CrackNex's code.
ALL, OFFICIAL, NOTHING = (0.2102350165, 0.5141060943), (0.2136125789, 0.5144239857), (0, 0.4822484375)
FORMS = {
    "0/1": lambda mask: image_bytes(mask.astype(np.uint8)),
    "0/255": lambda mask: image_bytes(mask, mode="L"),
    "1-bit": image_bytes,
    "palette": lambda mask: image_bytes(mask * np.uint8(2), palette=[0, 0, 0, 0, 99, 0, 128, 0, 0]),
    "RGB": lambda mask: image_bytes(mask, mode="RGB", compress_level=1),
    "RGBA": lambda mask: image_bytes(mask, mode="RGBA", compress_level=1),
    "npy": npy_bytes,
    "zip": image_bytes,
}


def pair(result):
    return pytest.approx((result["miou"], result["fb_iou"]), abs=1e-9)


@pytest.fixture
def guesses(lcsd):
    return {path.stem: np.asarray(Image.open(path)) > 0 for path in sorted(lcsd.iterdir())}


@pytest.mark.parametrize("form", FORMS)
def test_the_known_answers_come_out_of_both_fronts_in_every_form(guesses, form, cli, tmp_path):
    official = [id_ for id_ in guesses if id_ != "LCSD_0263"]
    truths = {row["id"]: row["mask"] for row in segdata.load("lcsd", split="test")}
    metric = evaluate.load("segdata/cracknex_eval")
    for wanted, ids, keep in ((ALL, guesses, True), (OFFICIAL, official, True), (NOTHING, official, False)):
        files = {f"run/{id_}.{'npy' if form == 'npy' else 'png'}": FORMS[form](guesses[id_] & keep) for id_ in ids}
        folder = write_tree(tmp_path / str(wanted), files)
        place = write_tree(tmp_path, {"p.zip": zip_bytes(files)}) / "p.zip" if form == "zip" else folder
        printed = cli("score", place, "--dataset", "lcsd", "--subset", *ids, "--json").json
        assert (wanted, printed["complete"]) == (pair(printed), wanted == ALL)
        opened = [(np.load if form == "npy" else Image.open)(folder / name) for name in files]
        assert wanted == pair(metric.compute(predictions=opened, references=[truths[id_] for id_ in ids]))


@pytest.mark.parametrize("combined", [False, True])
def test_add_add_batch_and_combine_agree(guesses, combined):
    rows = list(segdata.load("lcsd", split="test"))
    official = [row for row in rows if row["id"] != "LCSD_0263"]
    metric = (evaluate.combine if combined else lambda names: evaluate.load(*names))(["segdata/cracknex_eval"])
    for wanted, part, keep in ((ALL, rows, True), (OFFICIAL, official, True), (NOTHING, official, False)):
        for row in part[:9]:
            metric.add(prediction=guesses[row["id"]] & keep, reference=row["mask"])
        metric.add_batch(
            predictions=np.stack([guesses[r["id"]] & keep for r in part[9:]]),
            references=[r["mask"] for r in part[9:]],
        )
        assert wanted == pair(metric.compute())


def test_episode_files_score_as_evaluate_does_with_published_figures_only_where_they_apply(guesses, cli, tmp_path):
    cli("episodes", "lcsd", "--protocol", "official", "--num-seeds", 2, "--out", "e.json")
    metric, encoded = (
        evaluate.load("segdata/cracknex_eval"),
        {id_: image_bytes(mask) for id_, mask in guesses.items()},
    )
    for episode in segdata.EpisodeSampler.from_file("e.json"):
        metric.add(prediction=guesses[episode.query.id], episode=episode)
        (tmp_path / f"{episode.id}.png").write_bytes(encoded[episode.query.id])
    printed = cli("score", tmp_path, "--dataset", "lcsd", "--episodes", "e.json", "--json").json
    assert pair(printed["by_shots"]["1"]) == OFFICIAL and printed["by_shots"]["5"]["interval_basis"]["units"] == 40
    assert printed == segdata.score(tmp_path, episodes="e.json")
    assert printed.items() > metric.compute(intervals=True).items()
    assert "ResNet-101 5-shot" in cli("score", tmp_path, "--episodes", "e.json").out
    assert segdata.score(tmp_path, episodes="e.json", subset="LCSD_0227")["published"] == []
    assert "--episodes" in cli("score", tmp_path, "--dataset", "lcsd", status=1).err


@pytest.fixture
def perfect(tiny, tmp_path):
    return shutil.copytree(tiny / "val/mask", tmp_path / "guesses")


def test_every_bad_prediction_is_listed(perfect, cli):
    (perfect / "c008.png").rename(perfect / "c008_pred.png")
    shutil.copy(perfect / "c009.png", perfect / "C009.tif")
    write_tree(perfect, {"c010.png": b"<html>", "c011.png": image_bytes(np.zeros((32, 32), bool))})
    error = cli("score", perfect, "--dataset", "tiny", status=1).err
    for words in ("missing:\n  c008.png", "C009.tif", "c010.png is not an image", "c011.png is 32x32"):
        assert words in error
    assert "Traceback" not in error


def test_extra_files_are_counted_and_clutter_is_not(perfect, cli):
    (perfect / "c008.png").rename(perfect / "C008.PNG")
    write_tree(
        perfect,
        dict.fromkeys(["x.png", "log.txt", ".DS_Store", "._c009.png", "Thumbs.db", "__MACOSX/c009.png"], b""),
    )
    result = segdata.score(perfect, "tiny")
    assert (result["miou"], result["extra_files"]) == (1, 2)
    assert "match no reference: 2" in cli("score", perfect, "--dataset", "tiny").out


def test_a_subset_file_as_people_save_it(perfect, tmp_path):
    (tmp_path / "ids.txt").write_bytes("\ufeff c008.png \r\n\r\n;\r\nC010;\r\n".encode())
    result = segdata.score(perfect, "tiny", subset=tmp_path / "ids.txt")
    assert result == segdata.score(perfect, "tiny", subset=["c008", "c010"]) and result["images"] == 2
    with pytest.raises(segdata.DataError, match="c099"):
        segdata.score(perfect, "tiny", subset=["c008", "c099"])


def test_a_folder_of_references_has_the_same_digest_and_no_known_origin(perfect, tiny):
    stored = segdata.score(perfect, "tiny")["signature"].split("|")
    folder = segdata.score(perfect, references=tiny / "val/mask", metric="cracknex_eval")["signature"].split("|")
    assert folder[:4] == stored[:4] and (folder[4], stored[4]) == ("dataset:unknown", "dataset:own_data")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--dataset", "tinny"],
        ["--dataset", "tiny", "--config", "s50"],
        ["--dataset", "tiny", "--split", "val"],
        ["--dataset", "tiny", "--match", "fit"],
        ["--dataset", "tiny", "--metric", "luss_eval"],
        ["--dataset", "tiny", "--thresh", "0.5"],
        ["--references", "."],
        ["--references", "nowhere", "--metric", "cracknex_eval"],
    ],
)
def test_wrong_calls_exit_with_2_and_one_json_object(perfect, cli, words):
    assert list(cli("score", perfect, *words, "--json", status=2).json) == ["error"]
