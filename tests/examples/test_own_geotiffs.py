import re
import runpy
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio

from segdata.builders.parkseg12k import Parkseg12k


@pytest.mark.slow
def test_the_example_learns_and_gives_the_area_of_each_city(tmp_path, capsys):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_geotiffs.py"))["main"]
    source = Parkseg12k.standin(tmp_path).source
    main(source, tmp_path / "out")
    printed = capsys.readouterr().out
    assert float(re.search(r"tiles of test: IoU ([\d.]+)", printed)[1]) > 0.75
    info, _, _, columns = pyogrio.raw.read(tmp_path / "out/lots.gpkg")
    fields = dict(zip(info["fields"], columns, strict=True))
    assert set(fields["zone"]) == {city.name for city in source.iterdir()}
    area = fields["area_m2"][fields["zone"] == "Ashford"].sum()
    assert re.search(rf"Ashford +\d+ +{area:,.0f}\n", printed)
    with rasterio.open(source / "Ashford/masks/ashford.tif") as file:
        assert area == pytest.approx(np.count_nonzero(file.read()) * file.res[0] ** 2, rel=0.25)
