import segdata
from segdata.builders.lcsd import Lcsd
from tests.making import write_tree
from tests.planted import KINDS, encode, photo


def arrange(folder, hub, stack):
    files = {f"train/{number}.png": encode(photo(number)) for number in range(6)}
    files |= {"test/road.png": encode(photo(6)), "test/wall.jpg": KINDS["flipped"](photo(0), 1)}
    write_tree(folder / "my_data", files)
    segdata.prepare("lcsd", source=Lcsd.standin(folder / "standin").source)
