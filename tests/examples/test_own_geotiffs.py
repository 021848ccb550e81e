import json
import runpy
from pathlib import Path

from segdata.builders.parkseg12k import Parkseg12k


def test_the_example_learns_and_writes_lots(tmp_path, capsys):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/own_geotiffs.py"))["main"]
    main(Parkseg12k.standin(tmp_path).source, tmp_path / "out")
    *_, cleaned, _ = capsys.readouterr().out.splitlines()
    assert float(cleaned.removeprefix("mIoU after simplify: ")) > 0.75
    assert json.loads((tmp_path / "out/lots.geojson").read_text())["features"]
