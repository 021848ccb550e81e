"""Train a tiny model on your own four-band GeoTIFFs, score it on unseen places, and write GeoJSON.

    python own_geotiffs.py TILES OUT

TILES holds images/ and masks/ (or labels/), in a folder for each city or from three or more places.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

import segdata


def features(row):
    """For each pixel: its four bands, their local means, a vegetation index and 1."""
    bands = segdata.four_bands(row) / 255
    ndvi = (bands[..., 3] - bands[..., 0]) / (bands[..., 3] + bands[..., 0] + 1e-6)
    return np.dstack([bands, uniform_filter(bands, (9, 9, 1)), ndvi, np.ones_like(ndvi)])


def fit(rows):
    """Least squares, summed a tile at a time so that any number of tiles fits in memory."""
    gram = moment = 0
    for row in rows:
        pixels = features(row).reshape(row["mask"].width * row["mask"].height, -1)
        gram, moment = gram + pixels.T @ pixels, moment + pixels.T @ np.ravel(row["mask"])
    return np.linalg.lstsq(gram, moment)[0]


def main(tiles, out):
    segdata.prepare("parkseg12k", source=tiles, name="my_lots")
    data = segdata.load("my_lots")
    weights = fit(data["train"])

    predictions = Path(out, "predictions")
    for row in data["test"]:
        segdata.write_geotiff(row, predictions / f"{row['id']}.tif", mask=features(row) @ weights > 0.5)

    result = segdata.score(predictions, "my_lots", postprocess="paper")
    for stage, scores in result["stages"].items():
        print(f"mIoU after {stage}: {scores['miou']:.3f}")
    lots = segdata.polygons(predictions, Path(out, "lots.geojson"), postprocess="paper")
    print(f"{lots['polygons']} lots in {lots['path']}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
