import shutil

from segdata.builders.parkseg12k import Parkseg12k
from segdata.builders.parkseg12k.standin import TOWNS


def arrange(folder, hub, stack):
    source = Parkseg12k.standin(folder / "made").source
    for town in TOWNS:
        shutil.copytree(source / town, folder / "tiles", dirs_exist_ok=True)
    shutil.copytree(source / TOWNS[0], folder / "one_city")
    lines = [f"{town.lower().replace(' ', '_')},{town}\n" for town in TOWNS]
    (folder / "cities.csv").write_text("id,city\n" + "".join(lines))
