"""The files that docs/parkseg12k.md names."""

import shutil

from segdata.builders.parkseg12k import Parkseg12k
from segdata.builders.parkseg12k.standin import TOWNS
from tests.builders.parkseg12k.test_parquet import TRAIN, town_rows
from tests.geo_files import hub_parquet


def arrange(folder, hub, stack):
    hub.repos["UTEL-UIUC/parkseg12k"] = {TRAIN: hub_parquet(town_rows())}
    standin = Parkseg12k.standin(folder / "generated")
    for town in TOWNS:
        shutil.copytree(standin.source / town, folder / "tiles", dirs_exist_ok=True)
    (folder / "cities.csv").write_text("id,city\n" + "".join(f"{t.replace(' ', '_')},{t}\n" for t in TOWNS))
