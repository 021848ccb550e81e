"""Every error about masks names options that its command has, and following it gives the right result."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import evaluate
import numpy as np
import pytest
import rasterio
from PIL import Image

import segdata
from tests.making import image_bytes, write_tree
from tests.masks.forms import ONES, TRUTH, geotiff_bytes

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")

WHITE = ONES * 255
# A patch in the background.
PATCH = np.zeros_like(TRUTH)
PATCH[20:28, 10:20] = True
SOFT = np.where(TRUTH, 255 - np.arange(40), np.arange(40) * PATCH).astype(np.uint8)
BLACK, RED, BLUE = (0, 0, 0), (200, 0, 0), (0, 0, 200)
THREE = (ONES + 2 * PATCH).astype(np.uint8)


class Case(NamedTuple):
    """Files that hold TRUTH, the options that a user first tries, and those that the errors must lead to."""

    files: list[bytes]
    right: dict
    first: dict = {}  # noqa: RUF012
    ignored: np.ndarray | None = None
    # Where the case arises: for either side of a score, or in the commands that read masks alone.
    roles: frozenset = frozenset(["predictions", "references", "prepare", "polygons"])


def png(pixels, **options):
    return [image_bytes(np.asarray(pixels).astype(np.uint8), **options)] * 2


LABELLED, PAIRED = frozenset(["references", "prepare"]), frozenset(["predictions", "references"])
# On a map, black with a clear part is a blank tile that the data does not fill.
UNPLACED = frozenset(["predictions", "references", "prepare"])
CASES = {
    "soft": Case(png(SOFT), {"threshold": 0.5}),
    "jpeg": Case(png(WHITE, format="JPEG", quality=90), {"threshold": 0.5}),
    "jpeg, by its foreground": Case(png(WHITE, format="JPEG", quality=90), {"threshold": 0.5}, {"foreground": 255}),
    "1 and 2": Case(png(ONES + 1), {"background": 1}),
    "labels 1 to 3": Case(png(THREE + 1), {"foreground": 2}),
    "labels 1 to 3, cut at a half": Case(png(THREE + 1), {"foreground": 2}, {"threshold": 0.5}, roles=LABELLED),
    "a second class in grey": Case(png(WHITE + 204 * PATCH), {"foreground": 255}),
    "a foreground that is not there": Case(png(WHITE), {"foreground": 255}, {"foreground": 1}, roles=LABELLED),
    "three colours": Case(png(np.array([BLACK, RED, BLUE])[THREE]), {"foreground": RED}),
    "colour, cut at a half": Case(png(np.array([BLACK, RED])[ONES]), {"foreground": RED}, {"threshold": 0.5}),
    "no black": Case(png(np.array([BLUE, RED])[ONES]), {"background": BLUE}),
    "a palette with no black": Case(png(ONES, palette=[BLUE, RED]), {"background": BLUE}),
    "black on a clear layer": Case(png(np.dstack([ONES * 0, WHITE])), {"background": 255}, roles=UNPLACED),
    "black on white": Case(png(255 - WHITE), {"background": 255}, roles=PAIRED),
    "soft black on white": Case(png(255 - SOFT), {"threshold": 0.5, "background": 255}, roles=PAIRED),
    "0 and 1, cut at a half": Case(png(ONES), {}, {"threshold": 0.5}),
    "0 and 255 in 16 bits": Case([image_bytes(WHITE.astype(np.uint16))] * 2, {}, {"threshold": 0.5}),
    "an unlabelled grey": Case(
        png(WHITE + 128 * PATCH), {"ignore_index": 128}, ignored=PATCH, roles=LABELLED | {"polygons"}
    ),
    "ignoring the foreground": Case(png(WHITE), {}, {"ignore_index": 255}, roles=LABELLED | {"polygons"}),
    "ignoring the background": Case(png(WHITE), {}, {"ignore_index": 0}, roles=LABELLED),
    "nodata for a background": Case(
        [geotiff_bytes(np.where(TRUTH, 1, 255).astype(np.uint8), nodata=255)] * 2, {"background": 255}, roles=LABELLED
    ),
}


def advised(message):
    """The options that a message names, as `name` or as --name."""
    named = re.findall(r"`([a-z_]+)`", message) + re.findall(r"(?<![\w-])--([a-z][a-z-]+)", message)
    return {name.replace("-", "_") for name in named}


def follow(run, first, right, known):
    """Run with the first options, and put right whichever of them each error names."""
    options = dict(first)
    while True:
        try:
            return run(**options)
        except (segdata.DataError, segdata.UsageError) as error:
            named = advised(str(error)) - {"json"}
            assert named <= known, f"advises what the command lacks: {error}"
            wrong = {name for name in first.keys() | right.keys() if options.get(name) != right.get(name)}
            assert wrong & named, f"names none of {wrong}: {error}"
            options = {name: value for name, value in options.items() if name not in wrong & named}
            options |= {name: right[name] for name in wrong & named & right.keys()}


_OPTIONS = {}


def options_of(cli, *command):
    if command not in _OPTIONS:
        _OPTIONS[command] = advised(cli(*command, "--help").out)
    return _OPTIONS[command]


def for_references(options):
    return {name if name == "ignore_index" else f"reference_{name}": value for name, value in options.items()}


def write_masks(folder, files):
    """Each with a place of its own on the ground."""
    for number, data in enumerate(files):
        suffix = {"PNG": "png", "JPEG": "jpg", "TIFF": "tif"}[Image.open(io.BytesIO(data)).format]
        write_tree(Path(folder), {f"m{number}.{suffix}": data})
    return folder


def by_score(predictions, references, **options):
    folders = write_masks("predictions", predictions), write_masks("references", references)
    return segdata.score(folders[0], references=folders[1], metric="cracknex_eval", intervals=False, **options)["miou"]


def by_compare(predictions, references, **options):
    folders = write_masks("predictions", predictions), write_masks("references", references)
    result = segdata.compare(folders[0], folders[0], references=folders[1], metric="cracknex_eval", **options)
    return result["miou"]["b"]


def by_evaluate(predictions, references, **options):
    opened = [[Image.open(io.BytesIO(data)) for data in side] for side in (predictions, references)]
    metric = evaluate.load(segdata.metric_path("cracknex_eval"), **options)
    return metric.compute(predictions=opened[0], references=opened[1])["miou"]


def cases(role):
    return [name for name, case in CASES.items() if role in case.roles]


@pytest.mark.parametrize("way", [by_score, by_compare, by_evaluate])
@pytest.mark.parametrize(("name", "role"), [(name, role) for role in sorted(PAIRED) for name in cases(role)])
def test_scoring(name, role, way, cli):
    case = CASES[name]
    # The other side also marks the patch, which is an error unless the patch is ignored.
    other = png((TRUTH | PATCH) * 255)
    expected = 1 if case.ignored is not None else TRUTH.sum() / (TRUTH | PATCH).sum()
    known = options_of(cli, "compare" if way is by_compare else "score", "--metric", "cracknex_eval")
    if role == "predictions":
        found = follow(lambda **given: way(case.files, other, **given), case.first, case.right, known)
    else:
        first, right = for_references(case.first), for_references(case.right)
        found = follow(lambda **given: way(other, case.files, **given), first, right, known)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", cases("polygons"))
def test_polygons(name, cli):
    case, folder = CASES[name], Path(write_masks("masks", CASES[name].files[:1]))
    write_tree(folder, {"m0.wld": "0.5\n0\n0\n-0.5\n500000.25\n3699999.75\n"})
    write_tree(folder, {"m0.prj": rasterio.CRS.from_epsg(26911).to_wkt()})
    found = follow(
        lambda **given: segdata.polygons(folder, **given), case.first, case.right, options_of(cli, "polygons")
    )
    assert found["area_m2"] == pytest.approx(TRUTH.sum() / 4, rel=2e-3)


CONFIGS = {"ll_crackseg9k": "original", "parkseg12k": "published"}


def write_source(files, builder):
    for number, split in enumerate(("train", "test")):
        photo = np.random.default_rng(number).integers(1, 255, (*TRUTH.shape, 4), np.uint8)
        if builder == "parkseg12k" or (builder == "folder" and files[number].startswith(b"II")):
            photos = {f"{split}.tif": geotiff_bytes(photo, photometric="RGB", alpha="UNSPECIFIED")}
        else:
            photos = {f"{split}.png": image_bytes(photo[..., :3])}
        write_tree(Path("source", split, "image"), photos)
        [mask] = Path(write_masks(f"source/{split}/mask", files[number : number + 1])).iterdir()
        mask.rename(mask.with_stem(split))


@pytest.mark.parametrize("builder", ["lcsd", "ll_crackseg9k", "parkseg12k", "folder"])
@pytest.mark.parametrize("name", cases("prepare"))
def test_preparing(name, builder, cli):
    case = CASES[name]
    write_source(case.files, builder)
    config = CONFIGS.get(builder)

    def prepare(**options):
        segdata.prepare(builder, config, "source", name="mine", **options)
        return np.asarray(segdata.load("mine", config, "test")[0]["mask"])

    stored = follow(prepare, case.first, case.right, options_of(cli, "prepare", builder))
    if builder == "folder" and name == "labels 1 to 3":  # which it takes as the classes that they are
        assert np.array_equal(stored, THREE + 1)
    else:
        assert np.array_equal(stored, ONES if case.ignored is None else np.where(case.ignored, 255, ONES))


@pytest.mark.parametrize("colour", [(68, 1, 84), (255, 255, 255)])
def test_blank_predictions_in_a_colour_need_their_background(colour, cli):
    blank, known = png(np.full((*TRUTH.shape, 3), colour)), options_of(cli, "score", "--metric", "cracknex_eval")
    assert follow(lambda **given: by_score(blank, png(WHITE), **given), {}, {"background": colour}, known) == 0


def test_predictions_of_another_size_are_resized_on_request(cli):
    small, known = png(WHITE[::2, ::2]), options_of(cli, "score", "--metric", "cracknex_eval")
    assert follow(lambda **given: by_score(small, png(WHITE), **given), {}, {"resize": "nearest"}, known) == 1


@pytest.mark.parametrize("builder", ["lcsd", "ll_crackseg9k", "parkseg12k", "folder"])
@pytest.mark.parametrize("orientation", ["exif", "stored"])
def test_photos_that_are_turned_by_half_need_their_orientation(orientation, builder, cli):
    exif = Image.Exif()
    exif[274] = 3
    for shade, split in enumerate(("train", "test")):
        photo = np.dstack([200 - 150 * ONES + 20 * shade] * 3)
        stored = photo[::-1, ::-1] if orientation == "exif" else photo
        files = {f"image/{split}.jpg": image_bytes(stored, "JPEG", exif=exif), f"mask/{split}.png": image_bytes(WHITE)}
        if builder == "parkseg12k":
            files[f"nir/{split}.jpg"] = image_bytes(stored[..., 0], "JPEG", exif=exif)
        write_tree(Path("source", split), files)

    config = CONFIGS.get(builder)

    def prepare(**options):
        segdata.prepare(builder, config, "source", name="mine", **options)
        return segdata.load("mine", config, "test")[0]

    row = follow(prepare, {}, {"orientation": orientation}, options_of(cli, "prepare", builder))
    assert np.array_equal(np.asarray(row["image"].convert("L")) < 140, row["mask"])


LABEL_FILE = "name,value\nground,#000000\nroof,#c80000\npool,#0000c8\n"
CLASS_CASES = {
    "colour-coded": Case(png(np.array([BLACK, RED, BLUE])[THREE]), {"labels": "labels.csv"}, {"num_classes": 3}),
    "an unlabelled id": Case(
        png(THREE + 9 * np.eye(32, 40, 32)), {"num_classes": 3, "ignore_index": 9}, {"num_classes": 3}
    ),
    "a palette of its own": Case(
        png(THREE, palette=[BLACK, RED, BLUE]), {"num_classes": 3, "palette": "index"}, {"num_classes": 3}
    ),
}


@pytest.mark.parametrize("command", ["score", "prepare"])
@pytest.mark.parametrize("name", CLASS_CASES)
def test_class_masks(name, command, cli):
    case = CLASS_CASES[name]
    Path("labels.csv").write_text(LABEL_FILE)
    write_source(case.files, "folder")
    write_tree(Path("predictions"), {"test.png": image_bytes(THREE)})

    def score(**options):
        return segdata.score("predictions", references="source/test/mask", metric="semantic_eval", **options)

    def prepare(**options):
        segdata.prepare("folder", source="source", name="mine", **options)
        return segdata.score("predictions", "mine")

    def run(**options):
        if "labels" in options:  # which stand in place of the number
            options.pop("num_classes", None)
        return (score if command == "score" else prepare)(**options)

    right = {f"reference_{key}" if (key, command) == ("palette", "score") else key: v for key, v in case.right.items()}
    known = options_of(cli, command, *(["--metric", "semantic_eval"] if command == "score" else ["folder"]))
    assert follow(run, case.first, right, known)["miou"] == 1
