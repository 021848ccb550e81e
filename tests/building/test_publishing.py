import json
import os

import pytest

import segdata
from segdata.builders.imagenet_s import ImagenetS
from tests.files import crack_files, python, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
SUMMARY = """
import datasets, hashlib, json, sys
data = datasets.load_dataset(sys.argv[1])
print(json.dumps({split: [[r["id"], hashlib.md5(r["image"].tobytes() + r["mask"].tobytes()).hexdigest()] for r in rows] for split, rows in data.items()}))
"""


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")


def test_what_is_published_loads_back_the_same_and_holds_no_local_path(tiny, hub, cli, tmp_path):
    shown = cli("publish", "tiny", "--repo", "me/cracks")
    assert "me/cracks" in hub.private and "hf_secret" not in shown.out + shown.err
    sent = b"".join(body for *_, body in hub.requests) + b"".join(hub.repos["me/cracks"].values())
    for path in (tiny, os.environ["SEGDATA_HOME"], os.getcwd()):
        assert os.path.basename(path).encode() not in sent
    elsewhere = os.environ | {"HF_HOME": str(tmp_path / "other machine")}
    remote, local = (
        json.loads(python("-c", SUMMARY, name, env=elsewhere).stdout)
        for name in ("me/cracks", "segdata/tiny")
    )
    assert remote == local and len(remote["train"]) == 8


def test_publishing_again_replaces_the_old_shards(tiny, hub):
    segdata.publish("tiny", "me/cracks", public=True)
    segdata.prepare("tiny", source=write_tree(tiny, crack_files(shade=5)))
    result = segdata.publish("tiny", "me/cracks", public=True)
    assert sorted(hub.repos["me/cracks"]) == sorted([".gitattributes", *result["files"]])
    assert not result["private"]


def test_a_public_or_occupied_repository_is_not_written_to_by_default(tiny, hub):
    hub.repos["me/old"] = {"README.md": b"mine"}
    with pytest.raises(segdata.UsageError, match="is public"):
        segdata.publish("tiny", "me/old")
    with pytest.raises(segdata.UsageError, match="holds other files"):
        segdata.publish("tiny", "me/old", public=True)
    assert hub.repos["me/old"] == {"README.md": b"mine"}


def test_terms_and_local_paths_stop_an_upload_before_any_request(hub, tmp_path, monkeypatch):
    segdata.prepare("imagenet_s", source=ImagenetS.standin(tmp_path).source, name="own", splits="train")
    with pytest.raises(segdata.UsageError, match="paths on this machine"):
        segdata.publish("own", "me/photos")
    segdata.prepare("lcsd", source=write_tree(tmp_path / "cracks", crack_files()))
    monkeypatch.setattr("segdata.builders.lcsd.Lcsd.REDISTRIBUTABLE", False)
    with pytest.raises(segdata.UsageError, match="do not allow a public copy"):
        segdata.publish("lcsd", "me/photos", public=True)
    assert hub.requests == []
    assert [
        name
        for name in ("imagenet_s", "ll_crackseg9k", "parkseg12k")
        if segdata.building.registry.find_builder(name).REDISTRIBUTABLE
    ] == []
