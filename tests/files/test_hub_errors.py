import pytest

import segdata
from tests.making import crack_files

pytestmark = pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("/create", "You don't have the rights to create a dataset under the namespace me"),
        ("/batch", "Private repository storage limit reached"),
    ],
)
def test_a_refusal_comes_in_the_hubs_own_words(tiny, hub, cli, step, words):
    hub.refusals[step] = words
    said = cli("publish", "tiny", "--repo", "me/cracks", status=1).err
    assert words in said and "terms" not in said and "network" not in said


def test_a_bad_name_is_the_callers_fault(tiny, hub, cli):
    assert "cannot be the name" in cli("publish", "tiny", "--repo", "me/a--b", status=2).err


@pytest.mark.parametrize("kind", [OSError, RuntimeError])
def test_a_full_disk_is_not_blamed_on_the_network(hub, monkeypatch, kind):
    def fail(*_, **__):
        raise kind("Data processing error: IO Error: No space left on device (os error 28)")

    hub.repos["Chrisathy/LCSD"] = crack_files()
    monkeypatch.setattr("huggingface_hub.HfApi.snapshot_download", fail)
    with pytest.raises(segdata.DataError, match="cache is full"):
        segdata.prepare("lcsd")


def test_any_other_failure_is_passed_on_without_secrets(hub, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("bad block from https://me:pass@host/file?Signature=abc with hf_secret")

    monkeypatch.setattr("huggingface_hub.HfApi.snapshot_download", fail)
    with pytest.raises(segdata.DataError, match="bad block") as caught:
        segdata.prepare("lcsd")
    assert not any(secret in str(caught.value) for secret in ("pass@", "abc", "hf_secret"))


def test_a_hub_that_does_not_answer_is_the_network():
    with pytest.raises(segdata.DataError, match="could not be reached"):
        segdata.prepare("lcsd")
