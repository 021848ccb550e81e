from types import SimpleNamespace

import numpy as np
import pytest
import requests
from PIL import Image

import segdata
from segdata.errors import DataError
from segdata.files import http
from tests.crackseg9k_files import MASKS, name_of, softened, v4_files, volumes
from tests.making import write_tree
from tests.servers.dataverse import LISTING, Dataverse
from tests.servers.files import answers, breaks

pytestmark = pytest.mark.filterwarnings("ignore::segdata.errors.SegdataWarning")
NAME = "ll_crackseg9k"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(http, "time", SimpleNamespace(sleep=lambda seconds: None))


@pytest.fixture
def server(files, monkeypatch):
    with Dataverse(volumes(files)) as running:
        monkeypatch.setenv("SEGDATA_MIRROR", running.url)
        yield running


def test_real_photos_arrive_through_a_broken_transfer(real_data, monkeypatch):
    pairs = {}
    for number, id_ in enumerate((real_data / "lcsd/ImageSets/train.txt").read_text().split()):
        mask = np.asarray(Image.open(real_data / f"lcsd/SegmentationClass/{id_}.png")) > 0
        pairs[name_of(number)[0]] = (
            np.asarray(Image.open(real_data / f"lcsd/JPEGImages/{id_}.jpg")),
            softened(mask),
        )
    with Dataverse(volumes(v4_files(pairs)), [breaks(3_000_000), answers(202), answers(503)]) as server:
        monkeypatch.setenv("SEGDATA_MIRROR", server.url)
        assert requests.get(server.url + LISTING).status_code == 403
        segdata.prepare(NAME)
    assert any("Range" in request.headers for request in server.requests if request.path.startswith("/api"))
    data = segdata.load(NAME)
    assert {*data["train"]["id"], *data["test"]["id"]} == {s for s, (_, m) in pairs.items() if m.max() >= 128}
    assert 5 <= len(data["train"]) / len(data["test"]) <= 7
    for split, rows in data.items():
        for row in rows:
            photo, soft = pairs[row["id"]]
            assert np.array_equal(row["mask"], soft >= 128)
            assert np.array_equal(row["image"], photo) if split == "train" else 3 < np.mean(row["image"]) < 20
    assert segdata.audit(NAME, views=False)["leaks"] == 0


def test_a_second_run_needs_no_network(server, monkeypatch):
    first = segdata.prepare(NAME)
    listed = {item["label"]: f"md5:{item['dataFile']['md5']}" for item in server.listing["data"]}
    assert first["configs"]["rebuilt"]["downloads"] == listed
    assert sum(finding["kind"] == "other checksum" for finding in first["findings"]) == 2
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert segdata.prepare(NAME)["status"] == "unchanged"


def test_only_absent_masks_are_downloaded(server, files, tmp_path):
    write_tree(tmp_path, {name: data for name, data in files.items() if MASKS not in name})
    assert list(segdata.prepare(NAME, source=tmp_path)["configs"]["rebuilt"]["downloads"]) == ["Final-Dataset-Vol1.zip"]


def test_the_listing_may_give_the_checksum_in_either_field(server):
    del server.listing["data"][0]["dataFile"]["md5"], server.listing["data"][1]["dataFile"]["checksum"]
    assert segdata.prepare(NAME)["status"] == "prepared"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"firewall": "/api"}, "202"),
        ({"firewall": "/api/access"}, "202"),
        ({"faults": [answers(403)]}, "403"),
        ({"faults": [breaks(0)] * 5}, "broke off"),
        ({"faults": [answers(200, b"<html>Are you human?")]}, "bytes"),
        ({"faults": [lambda reply: answers(200, reply.body[::-1])(reply)]}, "expected md5:.*found md5:"),
        ({"listing": {"status": "ERROR", "message": "not found"}}, "lacks 'data'"),
        ({"listing": {"status": "OK", "data": []}}, "lacks 'Final-Dataset-Vol1.zip'"),
        ({"listing": [1]}, "not as expected"),
    ],
)
def test_a_refusal_gives_the_cause_and_the_manual_route(server, fault, cause):
    sound = {name: getattr(server, name) for name in fault}
    vars(server).update(fault)
    with pytest.raises(DataError, match=f"{cause}.*in a browser.*EGIEBY.*--source"):
        segdata.prepare(NAME)
    vars(server).update(sound)
    assert segdata.prepare(NAME)["status"] == "prepared"
