"""A prepared config as folders of tiles, from which `prepare` makes the same rows and split."""

from collections.abc import Iterator

import numpy as np

from segdata.builders.parkseg12k.layout import SPLIT_FILE
from segdata.commands.save_split import stored_split
from segdata.geo.geotiff import encode_geotiff
from segdata.geo.grid import Grid
from segdata.maps.rows import four_bands
from segdata.masks.photos import photo_suffix
from segdata.masks.png import encode_png
from segdata.masks.reading import read_mask
from segdata.store.reading import Prepared


def export_files(data: Prepared) -> Iterator[tuple[str, bytes]]:
    """Masks are 0 and 255, as published. Rows without coordinates keep their bytes, with NIR apart."""
    for split in data.record.splits:
        for row in data.rows(split):
            tile, mask = row["id"], read_mask(row["mask"]).values * np.uint8(255)
            if row["crs"]:
                grid = Grid.from_columns(mask.shape[1], mask.shape[0], row["crs"], row["transform"])
                yield f"{split}/images/{tile}.tif", encode_geotiff(four_bands(row), grid)
                yield f"{split}/masks/{tile}.tif", encode_geotiff(mask, grid)
                continue
            for folder, column in (("images", "image"), ("nir", "nir")):
                yield f"{split}/{folder}/{tile}{photo_suffix(row[column]['bytes'])}", row[column]["bytes"]
            yield f"{split}/masks/{tile}.png", encode_png(mask)
    if data.config != "published":
        yield SPLIT_FILE, stored_split(data).encode()
