import json
import os

import pytest

import segdata
from segdata.builders.imagenet_s import ImagenetS
from segdata.builders.parkseg12k import Parkseg12k
from tests.builders.parkseg12k.test_parquet import TRAIN, town_rows
from tests.geo_files import hub_parquet
from tests.making import crack_files, python, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
SUMMARY = """
import datasets, hashlib, json, sys
data = datasets.load_dataset(sys.argv[1])
def summary(row):
    return row["id"], hashlib.md5(row["image"].tobytes() + row["mask"].tobytes()).hexdigest()
print(json.dumps({split: list(map(summary, rows)) for split, rows in data.items()}))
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
        json.loads(python("-c", SUMMARY, name, env=elsewhere).stdout) for name in ("me/cracks", "segdata/tiny")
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


def test_terms_and_local_paths_stop_an_upload_before_any_request(hub, tmp_path):
    segdata.prepare("imagenet_s", source=ImagenetS.standin(tmp_path).source, name="own", splits="train")
    with pytest.raises(segdata.UsageError, match="paths on this machine"):
        segdata.publish("own", "me/photos")
    segdata.prepare("parkseg12k", source=write_tree(tmp_path / "hub", {TRAIN: hub_parquet(town_rows())}))
    segdata.export("parkseg12k", "exported")
    segdata.prepare("parkseg12k", source="exported", name="renamed")
    for name in ("own", "parkseg12k", "renamed"):
        with pytest.raises(segdata.UsageError, match="do not allow a public copy"):
            segdata.publish(name, "me/photos", public=True)
    assert hub.requests == []


def test_a_users_own_geotiffs_may_be_public(hub, tmp_path):
    standin = Parkseg12k.standin(tmp_path)
    segdata.prepare("parkseg12k", source=standin.source, name="lots", **standin.prepare_options)
    assert not segdata.publish("lots", "me/lots", public=True)["private"]
    assert not any(str(tmp_path).encode() in content for content in hub.repos["me/lots"].values())
