"""The main job from a wheel and from the root of a checkout, and a benchmark added by another package."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.making import crack_files, python, write_tree

STOCK_CALLS = """
import datasets, evaluate, numpy as np, segdata
for streaming in (False, True):
    data = datasets.load_dataset("segdata/lcsd", streaming=streaming)
    masks = [[np.asarray(row["mask"]) for row in rows] for rows in data.values()]
    assert [(len(m), np.sum(m)) for m in masks] == [(102, 498_649), (41, 229_211)]
assert evaluate.load("segdata/cracknex_eval").compute(predictions=masks[1], references=masks[1])["miou"] == 1
print(segdata.__file__)
"""


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for name in ("segdata", "builders", "cards"):
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def test_the_root_of_a_checkout_and_its_wheel_both_do_the_main_job_offline(checkout, real_data, tmp_path):
    def git(*words):
        return subprocess.run(["git", *words], cwd=checkout, check=True, capture_output=True, text=True).stdout

    def main_job(**where):
        python("-m", "segdata", "prepare", "lcsd", "--source", real_data / "lcsd", **where)
        return Path(python("-c", STOCK_CALLS, **where).stdout.strip())

    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    (
        git("init"),
        git("add", "."),
        git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all"),
    )
    python(
        "-m",
        "segdata",
        "prepare",
        "lcsd",
        "--name",
        "own",
        "--source",
        write_tree(tmp_path / "own", crack_files()),
        cwd=checkout,
    )
    assert main_job(cwd=checkout, env=offline).is_relative_to(checkout)
    assert git("status", "--porcelain") == ""

    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=checkout)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if re.match(r"segdata/(lcsd|own|\w+_eval)/", name)]
        archive.extractall(tmp_path / "site")
    shutil.rmtree(checkout)
    elsewhere = offline | {"PYTHONPATH": str(tmp_path / "site"), "SEGDATA_HOME": str(tmp_path / "new store")}
    assert main_job(env=elsewhere).is_relative_to(tmp_path / "site")


def test_another_package_adds_a_benchmark_in_under_60_lines(tmp_path):
    page = (ROOT / "docs/adding-a-benchmark.md").read_text()
    module, table = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "toml"))
    assert len((module + table).splitlines()) < 60
    installed = {
        "potholes.py": module,
        "potholes-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: potholes\nVersion: 1\n",
        "potholes-1.dist-info/entry_points.txt": table.replace("project.entry-points.", "").replace('"', ""),
    }
    write_tree(Path("data"), {name.replace("val/", "test/"): content for name, content in crack_files().items()})
    job = """
import datasets, segdata
segdata.prepare("potholes", source="data")
result = segdata.score("data/test/mask", "potholes")
rows = datasets.load_dataset("segdata/potholes").num_rows
print(rows, len(segdata.EpisodeSampler("potholes")), result["miou"], result["complete"])
"""
    shown = python("-c", job, env=os.environ | {"PYTHONPATH": str(write_tree(tmp_path, installed))}).stdout
    assert shown == "{'train': 8, 'test': 4} 40 1.0 True\n"
