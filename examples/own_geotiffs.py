"""From a folder of GeoTIFFs, through training, to a GeoPackage and a table of area by city.

    python own_geotiffs.py SCENES OUT [BOUNDARIES]

SCENES has a folder for each of three or more cities, with images/ and masks/ (or labels/) of one class. BOUNDARIES is
a vector file of cities or districts. Without it, a city is the ground of its scenes.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

import segdata


def features(batch):
    """For each pixel of a BxHxWxbands batch: its bands, their local means and 1."""
    bands = batch.astype(np.float32) / 255
    return np.concatenate([bands, uniform_filter(bands, (1, 9, 9, 1)), np.ones_like(bands[..., :1])], axis=-1)


def train(rows):
    """Least squares, summed a tile at a time so that any number of tiles fits in memory. Put your network here."""
    gram = moment = 0
    for row in rows:
        bands = segdata.four_bands(row) if "nir" in row else np.asarray(row["image"])
        mask = np.asarray(row["mask"])
        labelled = mask != 255
        pixels = features(bands[None])[0, labelled].astype(float)
        gram, moment = gram + pixels.T @ pixels, moment + pixels.T @ mask[labelled]
    weights = np.linalg.lstsq(gram, moment)[0]
    return lambda batch: (features(batch) @ weights).clip(0, 1)


def main(scenes, out, boundaries="my_scenes"):
    segdata.prepare("folder", source=scenes, name="my_scenes", replace=True)
    model = train(segdata.load("my_scenes", split="train"))

    predictions = Path(out, "predictions")
    files = [path for path in sorted(Path(scenes).rglob("images/*")) if path.suffix.lower() in (".tif", ".tiff")]
    names_differ = len({scene.stem for scene in files}) == len(files)
    for scene in files:
        name = scene.name if names_differ else f"{scene.parents[1].name}-{scene.name}"
        segdata.predict_scene(model, scene, predictions / name)

    # The whole scenes are laid on the tiles of the test split by their coordinates.
    result = segdata.score(predictions, "my_scenes", scores="objects", postprocess="paper")
    print(f"On the tiles of {result['split']}: IoU {result['iou']:.3f}, and {result['objects_missed']} objects missed")

    found = segdata.polygons(predictions, Path(out, "lots.gpkg"), zones=boundaries, postprocess="paper")
    print(f"{found['polygons']} polygons are in {found['path']}")
    print(f"{'City':<24}{'Polygons':>10}{'Square metres':>16}")
    for city, zone in found["area_by_zone"].items():
        print(f"{city:<24}{zone['polygons']:>10,}{zone['area_m2']:>16,.0f}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
