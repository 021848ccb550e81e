import json
from pathlib import Path

import segdata
from segdata.builders.imagenet_s import ImagenetS
from tests.conftest import ROOT
from tests.making import python


def test_the_few_shot_example_prints_its_table_for_the_real_lcsd(real_data):
    lines = python(ROOT / "examples/few_shot_lcsd.py", real_data / "lcsd").stdout.splitlines()
    table = {int(line.split()[0]): float(line.split()[1]) for line in lines[1:3]}
    assert 15 < table[1] < table[5] < 25 and "coverage:complete" in lines[3]


def test_the_unsupervised_example_finds_the_shapes(tmp_path):
    segdata.prepare("imagenet_s", source=ImagenetS.standin(tmp_path).source, name="shapes")
    table = python(ROOT / "examples/unsupervised_imagenet_s.py", "shapes").stdout
    assert float(table.splitlines()[2].split("|")[2].split()[0]) > 50
    assert set(json.loads(Path("match.json").read_text()).values()) >= {0, 1, 2, 3, 4, 5}
