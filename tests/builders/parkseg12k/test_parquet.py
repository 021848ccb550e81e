"""The Hub's nameless rows, split by their edges."""

import io
from collections import Counter, defaultdict

import datasets
import numpy as np
import pytest
from PIL import Image

import segdata
from segdata.builders.parkseg12k.standin import draw_town
from segdata.errors import DataError, SegdataWarning, UsageError
from segdata.leaks.edges import match_edges, tile_edges
from tests.geo_files import hub_parquet, jpeg, naip_pieces, png, true_neighbours, write_tiff

pytestmark = pytest.mark.filterwarnings("ignore::segdata.errors.SegdataWarning")

TRAIN, TEST = "data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"


def town_rows(towns=8, code_mask=png):
    rows = []
    for town in range(towns):
        pixels, parking, _ = draw_town(town, 128)
        for strip in np.vsplit(np.dstack([pixels, parking * np.uint8(255)]), 2):
            rows += [(png(t[..., :3]), png(t[..., 3]), code_mask(t[..., 4])) for t in np.hsplit(strip, 2)]
    return rows


def saved(folder, rows, names=None):
    (folder / "data").mkdir(parents=True)
    (folder / TRAIN).write_bytes(hub_parquet(rows, names))
    return folder


def stored(config=None):
    data = segdata.load("parkseg12k", config)
    return [row | {"split": split} for split, rows in data.items() for row in rows.data.to_pylist()]


@pytest.mark.slow
@pytest.mark.parametrize(("zoom", "least_linked", "least_together"), [(2, 0.9, 0.98), (1, 0.75, 0.95)])
def test_real_neighbours_are_found_and_kept_together(real_data, hub, monkeypatch, zoom, least_linked, least_together):
    # As the whole benchmark, which is split by its edges alone.
    monkeypatch.setattr("segdata.builders.parkseg12k.configs.ROWS", {"train": 806, "test": 90})
    pieces = naip_pieces(real_data, zoom)
    rows = [(rgb, nir, png(np.eye(64 * zoom, dtype=np.uint8) * 255)) for _, rgb, nir in pieces]
    hub.repos["UTEL-UIUC/parkseg12k"] = {TRAIN: hub_parquet(rows[:806]), TEST: hub_parquet(rows[806:])}
    result = segdata.prepare("parkseg12k")
    data = datasets.load_dataset("segdata/parkseg12k")
    found = {(r["image"]["bytes"], r["nir"]["bytes"]): (s, r["area"]) for s in data for r in data[s].data.to_pylist()}
    splits, areas = zip(*(found[rgb, nir] for rgb, nir, _ in rows), strict=True)

    neighbours = true_neighbours([place for place, _, _ in pieces])
    edges = [tile_edges(*(np.asarray(Image.open(io.BytesIO(part))) for part in row[:2])) for row in rows]
    links = set(map(tuple, match_edges(edges).links.tolist()))
    assert all(areas[first] == areas[second] for first, second in links)
    linked = np.mean([pair in links for pair in neighbours])
    together = np.mean([splits[first] == splits[second] for first, second in neighbours])
    chips = defaultdict(set)
    for area, ((chip, _, _), _, _) in zip(areas, pieces, strict=True):
        chips[area].add(chip)
    largest = max(map(len, chips.values()))
    print(f"zoom {zoom}: {linked:.1%} linked, {together:.1%} share a split, at most {largest} chips an area")
    assert linked >= least_linked and together >= least_together and largest < 5.6

    sizes = Counter(areas)
    assert len(set(zip(areas, splits, strict=True))) == len(sizes)
    assert min(sizes[area] for area, split in zip(areas, splits, strict=True) if split != "train") >= 8
    assert len(set(data["test"]["area"])) >= 2 and abs(len(data["test"]) - 896 * 400 / 12_617) < 8
    notes = " ".join(result["configs"]["area_disjoint"]["notes"])
    assert "matching edges" in notes and "Near-matches" in notes and "weaker than city-disjoint" in notes


def test_the_split_does_not_depend_on_the_order_of_nameless_rows(tmp_path):
    found = []
    for name, rows in (("a", town_rows()), ("b", town_rows()[::-1])):
        if found:
            segdata.remove("parkseg12k")  # or the prepared split would be kept
        segdata.prepare("parkseg12k", source=saved(tmp_path / name, rows))
        found.append({row["image"]["bytes"]: (row["split"], row["area"], row["city"]) for row in stored()})
    assert found[0] == found[1] and set(found[0]) == {row[0] for row in rows}
    assert [row["id"] for row in stored("published")][:2] == ["train-00000-00000", "train-00000-00001"]


def test_names_are_kept_and_a_table_gives_their_cities(tmp_path):
    source = saved(tmp_path / "hub", town_rows(), [f"C:\\tiles\\t{n}.png" for n in range(32)])
    (tmp_path / "c.csv").write_text("id,city\n" + "".join(f"t{n},Town {n // 4}\n" for n in range(32)))
    segdata.prepare("parkseg12k", source=source, cities=tmp_path / "c.csv")
    for config in ("city_disjoint", "published"):
        assert ("t5", "t5.png", "Town 1") in [(r["id"], r["image"]["path"], r["city"]) for r in stored(config)]


def test_jpeg_masks_are_cut_at_half_and_an_export_gives_the_same_rows(tmp_path):
    rows = town_rows(code_mask=jpeg)
    first = segdata.prepare("parkseg12k", source=saved(tmp_path / "hub", rows))["configs"]["area_disjoint"]
    for row, (_, _, mask) in zip(segdata.load("parkseg12k", "published", "train"), rows, strict=True):
        np.testing.assert_array_equal(row["mask"], np.asarray(Image.open(io.BytesIO(mask))) >= 128)
    segdata.export("parkseg12k", tmp_path / "out")
    second = segdata.prepare("parkseg12k", source=tmp_path / "out", name="again")["configs"]["area_disjoint"]
    assert "threshold=0.5" in first["recipe"] and first["digest"] == second["digest"]


def test_unlinked_tiles_are_never_split_at_random(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 4), np.uint8)
    rows = [(png(tile[..., :3]), png(tile[..., 3]), png(np.zeros((32, 32), np.uint8))) for tile in noise]
    with pytest.warns(SegdataWarning, match="linked to no other"):
        assert list(segdata.prepare("parkseg12k", source=saved(tmp_path, rows))["configs"]) == ["published"]


def test_faults_name_the_row_or_the_file(tmp_path):
    rows = town_rows(1)
    rows[1] = (rows[1][0][:200], *rows[1][1:])
    rows[2] = (rows[2][0], png(np.zeros((9, 9), np.uint8)), rows[2][2])
    with pytest.raises(DataError, match=r"(?s)rgb of train-00000-00001.*nir 9x9"):
        segdata.prepare("parkseg12k", source=saved(tmp_path, rows))
    with pytest.raises(UsageError, match="--bands has no effect"):
        segdata.prepare("parkseg12k", source=tmp_path, bands="rgbn")
    (tmp_path / TRAIN).write_bytes((tmp_path / TRAIN).read_bytes()[:-9])
    with pytest.raises(DataError, match="not a whole Parquet file"):
        segdata.prepare("parkseg12k", source=tmp_path)
    write_tiff(tmp_path / "images/a.tif", np.zeros((8, 8), np.uint8))
    with pytest.raises(DataError, match="never mixed"):
        segdata.prepare("parkseg12k", source=tmp_path)


def test_one_published_split_is_all_that_is_downloaded(hub):
    rows = town_rows(2)
    hub.repos["UTEL-UIUC/parkseg12k"] = {TRAIN: hub_parquet(rows[:6]), TEST: hub_parquet(rows[6:])}
    result = segdata.prepare("parkseg12k", "published", splits="test")
    assert {name: list(config["splits"]) for name, config in result["configs"].items()} == {"published": ["test"]}
    assert not [request for request in hub.requests if "train-00000" in str(request)]
    assert [request for request in hub.requests if "test-00000" in str(request)]
