import numpy as np

import segdata
from segdata.builders.lcsd import Lcsd
from tests.making import write_tree
from tests.planted import encode, wall


def arrange(folder, hub, stack):
    files = {f"my_data/train/{number}.png": encode(wall(number, 240)) for number in range(6)}
    files["my_data/test/road.png"] = encode(wall(6))
    files["my_data/test/wall.jpg"] = encode(wall(0, 240)[:, ::-1], "JPEG", quality=90)
    files["my_data/test/detail.png"] = encode(wall(1, 240)[40:160, 90:210])
    for name in ("road", "wall", "detail"):
        files[f"my_data/test_masks/{name}.png"] = files[f"predictions/{name}.png"] = encode(np.eye(8, dtype=bool))
    write_tree(folder, files | {"my_photos/mine.png": encode(wall(7))})
    segdata.prepare("lcsd", source=Lcsd.standin(folder / "standin").source)
