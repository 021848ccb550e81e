import json
import os
import socket
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# Read by the Hugging Face libraries at import, so set before any test module loads.
_SESSION_HOME = tempfile.TemporaryDirectory(prefix="segdata-tests-")
os.environ.update(
    HF_HOME=_SESSION_HOME.name,
    SEGDATA_HOME=f"{_SESSION_HOME.name}/store",
    HF_ENDPOINT="http://127.0.0.1:9",
    SEGDATA_MIRROR="http://127.0.0.1:9",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    NO_PROXY="*",
    # The tests run side by side, and idle BLAS threads spin.
    OPENBLAS_NUM_THREADS="1",
)
for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_HUB_OFFLINE"):
    os.environ.pop(name, None)

pytest.register_assert_rewrite("tests.contract")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
REAL_DATA = (ROOT / os.environ.get("SEGDATA_TEST_DATA", "../shared/data")).resolve()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"It would be skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data is absent: set SEGDATA_TEST_DATA")
    return REAL_DATA


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Each test has an empty store and an empty working folder."""
    monkeypatch.setenv("SEGDATA_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", "::1", None), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """A loopback Hub and an empty Hub cache, for this process and its children."""
    from huggingface_hub import constants

    from tests.servers.hub import Hub

    cache = str(tmp_path_factory.mktemp("hub-cache"))
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", cache)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", cache)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.file_download.HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        yield server


@pytest.fixture
def cli(capsys):
    """Run a command in this process: cli("score", path, "--json").json["miou"]."""
    from segdata.commands.cli import main

    def run(*words, status=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == status, f"exit status {found}\n{out}\n{err}"
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in words else None)

    return run


@pytest.fixture
def tiny(tmp_path):
    """The source folder of a tiny crack dataset, which is prepared under the name "tiny"."""
    import segdata
    from tests.making import crack_files, write_tree

    source = write_tree(tmp_path / "tiny source", crack_files())
    segdata.prepare("lcsd", source=source, name="tiny")
    return source


@pytest.fixture
def lcsd(real_data):
    """The real LCSD, prepared. Gives the folder of predictions for its test split."""
    import segdata

    segdata.prepare("lcsd", source=real_data / "lcsd")
    return real_data / "lcsd_predictions"
