import shutil

import evaluate
import numpy as np
import pytest
from PIL import Image

import segdata
from segdata.store.paths import home
from tests.making import image_bytes, npy_bytes, read_tree, write_tree, zip_bytes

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
    metric = evaluate.load(segdata.metric_path("cracknex_eval"))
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
    metric = (evaluate.combine if combined else lambda names: evaluate.load(*names))(
        [segdata.metric_path("cracknex_eval")]
    )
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
        evaluate.load(segdata.metric_path("cracknex_eval")),
        {id_: image_bytes(mask) for id_, mask in guesses.items()},
    )
    for episode in segdata.EpisodeSampler.from_file("e.json"):
        metric.add(prediction=guesses[episode.query.id], episode=episode)
        (tmp_path / f"{episode.id}.png").write_bytes(encoded[episode.query.id])
    printed = cli("score", tmp_path, "--dataset", "lcsd", "--episodes", "e.json", "--json").json
    assert pair(printed["by_shots"]["1"]) == OFFICIAL and printed["by_shots"]["5"]["interval_basis"]["unit"] == "scene"
    assert printed == segdata.score(tmp_path, episodes="e.json")
    assert printed.items() > metric.compute(intervals=True).items()
    assert "ResNet-101" in cli("score", tmp_path, "--episodes", "e.json").out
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
    assert "1 file(s) named after no id" in cli("score", perfect, "--dataset", "tiny").out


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
        ["--dataset", "tiny", "--metric", "no_eval"],
        ["--dataset", "tiny", "--scores", "boundary"],
        ["--dataset", "tiny", "--reference-pattern", "{id}_gt"],
        ["--dataset", "tiny", "--thresh", "0.5"],
        ["--references", "."],
        ["--references", "nowhere", "--metric", "cracknex_eval"],
    ],
)
def test_wrong_calls_exit_with_2_and_one_json_object(perfect, cli, words):
    assert list(cli("score", perfect, *words, "--json", status=2).json) == ["error"]


@pytest.mark.parametrize("name", ["{id}_pred.png", "{id}_mask.png", "pred_{id}.png", "{id}.jpg.png"])
def test_one_shared_affix_is_found_and_said(perfect, name, cli):
    for path in list(perfect.iterdir()):
        path.rename(perfect / name.format(id=path.stem))
    assert segdata.score(perfect, "tiny")["miou"] == 1
    assert f"read by the pattern {name.removesuffix('.png')}" in cli("score", perfect, "--dataset", "tiny").out


def test_patterns_take_both_sides_from_one_folder(tmp_path):
    eye = np.eye(8, dtype=bool)
    files = {"a_lab.png": eye, "a_pre.png": eye, "b_lab.png": eye, "b_pre.png": np.roll(eye, 1, 0)}
    folder = write_tree(tmp_path, {name: image_bytes(mask) for name, mask in files.items()})
    patterns = {"pattern": "{id}_pre", "reference_pattern": "{id}_lab"}
    result = segdata.score(folder, references=folder, metric="cracknex_eval", **patterns)
    assert (result["miou"], result["images"], result["extra_files"], result["notes"]) == (0.5, 2, 0, [])


def test_every_way_of_listing_ids_takes_them_all(perfect, tmp_path, cli):
    write_tree(tmp_path, {"line.txt": "c008,c009, c010\n", "spaces.txt": "c008 c009 c010", "out.txt": "c011\n"})
    wanted = segdata.score(perfect, "tiny", subset=["c008", "c009", "c010"])
    assert (wanted["images"], wanted["complete"]) == (3, False)
    for words in (
        ["--subset", "c008,c009,c010"],
        ["--subset", "c008,", "c009,c010"],
        ["--subset", tmp_path / "line.txt"],
        ["--subset", tmp_path / "spaces.txt"],
        ["--subset", *sorted(perfect.iterdir())[:3]],
        ["--exclude", "c011"],
        ["--exclude", tmp_path / "out.txt"],
    ):
        assert cli("score", perfect, "--dataset", "tiny", *words, "--json").json == wanted
    assert "1 file(s) of images that were left out" in wanted["notes"][0]
    segdata.score(perfect, "tiny", exclude="c011", out="fewer.json")
    assert segdata.compare("fewer.json", perfect, "tiny", exclude="c011")["images"] == 3
    assert "c099" in cli("score", perfect, "--dataset", "tiny", "--exclude", "c099", status=1).err


def test_an_empty_list_of_leaks_excludes_nothing(perfect, tmp_path):
    (tmp_path / "leaks.txt").write_text("")
    assert segdata.score(perfect, "tiny", exclude=tmp_path / "leaks.txt")["complete"]


def test_no_output_replaces_an_input(tiny, perfect, tmp_path, cli):
    classes = {"a.png": image_bytes(np.eye(4, dtype=np.uint8))}
    write_tree(tmp_path, {"sub.zip": zip_bytes(read_tree(perfect)), "ids.txt": "c008"})
    write_tree(tmp_path / "clusters", classes | {"match.json": '{"1": 1}'})
    write_tree(tmp_path / "truth", classes)
    segdata.episodes("tiny", out=tmp_path / "e.json")
    segdata.score(perfect, "tiny", out=tmp_path / "saved.json")
    (tmp_path / "link.png").symlink_to(perfect / "c008.png")
    of_tiny = ["--dataset", "tiny"]
    luss = ["--references", tmp_path / "truth", "--metric", "luss_eval", "--num-classes", 1]
    before = read_tree(tmp_path), read_tree(home())
    for words in (
        [tmp_path / "sub.zip", *of_tiny, "--out", tmp_path / "sub.zip"],
        [perfect, *of_tiny, "--html", tmp_path / "link.png"],
        [perfect, *of_tiny, "--out", tmp_path / "r", "--html", tmp_path / "r"],
        [perfect, *of_tiny, "--subset", tmp_path / "ids.txt", "--out", tmp_path / "ids.txt"],
        [perfect, *of_tiny, "--out", next(home().rglob("*.parquet"))],
        [perfect, "--episodes", tmp_path / "e.json", "--out", tmp_path / "e.json"],
        [tmp_path / "saved.json", "--html", tmp_path / "saved.json"],
        [tmp_path / "clusters", *luss, "--out", tmp_path / "truth/a.png"],
        [tmp_path / "clusters", *luss, "--match", "fit", "--save-match", tmp_path / "clusters/match.json"],
        [
            tmp_path / "truth",
            *luss,
            "--match",
            tmp_path / "clusters/match.json",
            "--out",
            tmp_path / "clusters/match.json",
        ],
    ):
        error = cli("score", *words, status=2).err
        assert "would overwrite" in error or "both name" in error
    assert (read_tree(tmp_path), read_tree(home())) == before


def test_grids_are_held_to_each_other(tmp_path):
    import rasterio

    lot = np.tril(np.ones((6, 8), np.uint8))

    def iou(pixels, *transform):
        for side, array, place in (("truth", lot, (1, 0, 4e5, 0, -1, 37e5)), ("guess", pixels, transform)):
            (tmp_path / side).mkdir(exist_ok=True)
            grid = {"crs": "EPSG:26911", "transform": rasterio.Affine(*place), "width": 8, "height": 6}
            with rasterio.open(tmp_path / side / "a.tif", "w", "GTiff", count=1, dtype="uint8", **grid) as file:
                file.write(array, 1)
        return segdata.score(tmp_path / "guess", references=tmp_path / "truth", metric="cracknex_eval")["miou"]

    assert iou(lot[::-1], 1, 0, 4e5, 0, 1, 37e5 - 6) == 1
    with pytest.raises(segdata.DataError, match="other ground"):
        iou(lot, 1, 0, 45e4, 0, -1, 37e5)


def test_help_shows_only_the_options_that_apply(tiny, cli):
    def flags(*words):
        shown = cli("score", *words, "--help").out
        return [name for name in ("--threshold", "--beta-squared", "--postprocess") if name in shown]

    assert flags() == []
    assert flags("--dataset", "tiny") == flags("--dataset", "lcsd") == ["--threshold"]
    assert flags("--metric", "luss_eval") == ["--beta-squared"]


def test_a_score_says_when_the_store_is_older_than_its_source(tiny, perfect):
    (tiny / "val/mask/c008.png").write_bytes(image_bytes(np.eye(64, dtype=np.uint8) * 255))
    with pytest.warns(segdata.SegdataWarning, match="older than its source"):
        assert "older than its source" in segdata.score(perfect, "tiny")["caveats"][-1]


def test_published_figures_go_when_the_references_are_read_another_way(guesses, tmp_path):
    segdata.episodes("lcsd", protocol="official", shots=1, num_seeds=1, out="e.json")
    episodes = list(segdata.EpisodeSampler.from_file("e.json"))
    metric = evaluate.load(segdata.metric_path("cracknex_eval"))
    batch = {"predictions": [guesses[episode.query.id] for episode in episodes], "episodes": episodes}
    assert len(metric.compute(**batch)["published"]) == 2
    assert metric.compute(**batch, ignore_index=7)["published"] == []
    assert evaluate.load(segdata.metric_path("parkseg12k_eval")).compute(**batch)["published"] == []


def test_a_stored_masks_ignored_pixels_count_nowhere_by_any_route(tmp_path):
    mask = np.zeros((16, 16), np.uint8)
    mask[:4], mask[12:] = 1, 2
    masks = {"a": mask, "b": np.where(mask == 2, mask, 0), "c": mask.T}
    photo = np.random.default_rng(0).integers(0, 255, (3, 16, 16, 3), np.uint8)
    for (id_, pixels), split, image in zip(masks.items(), ("test", "test", "train"), photo, strict=True):
        write_tree(
            tmp_path / "source" / split,
            {f"image/{id_}.png": image_bytes(image), f"mask/{id_}.png": image_bytes(pixels)},
        )
    segdata.prepare("folder", source=tmp_path / "source", name="mine", ignore_index=2)
    # Right on every pixel that is scored, and foreground on those that are not.
    guesses = {id_: masks[id_] > 0 for id_ in "ab"}
    write_tree(tmp_path / "guesses", {f"{id_}.png": image_bytes(guess) for id_, guess in guesses.items()})
    rows, predictions = segdata.load("mine", split="test"), list(guesses.values())
    path = segdata.metric_path("cracknex_eval")
    [episode] = segdata.EpisodeSampler("mine", shots=1, num_seeds=1)
    results = [
        segdata.score(tmp_path / "guesses", "mine", metric="cracknex_eval"),
        evaluate.load(path).compute(predictions=predictions, references=rows["mask"]),
        evaluate.load(path).compute(predictions=predictions, rows=rows),
        evaluate.load(path, dataset="mine").compute(predictions=predictions, rows=rows.with_format("numpy")),
        evaluate.load(path).compute(predictions=predictions[:1], episodes=[episode])["by_shots"]["1"],
    ]
    assert [(result["miou"], result["fb_iou"]) for result in results] == [(1, 1)] * 5


def test_a_result_and_a_report_may_lie_among_the_predictions_and_be_made_again(perfect):
    outputs = {"out": perfect / "result.json", "html": perfect / "report.html"}
    assert [segdata.score(perfect, "tiny", **outputs)["miou"] for _ in range(2)] == [1, 1]


def test_a_fault_of_the_references_is_not_laid_on_the_predictions_file(tmp_path):
    write_tree(tmp_path, {"p/a.png": image_bytes(np.zeros((4, 4), np.uint8))})
    write_tree(tmp_path, {"r/a.png": image_bytes(np.eye(4, dtype=np.uint8) * 255)})
    with pytest.raises(segdata.DataError, match=r"such as the reference of \S*p/a.png"):
        segdata.score(tmp_path / "p", references=tmp_path / "r", metric="binary_eval", ignore_index=255)
