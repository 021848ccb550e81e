"""Generated tiles, masks and vector files of ParkSeg12k's sizes."""

import json
from itertools import count, islice

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.ndimage import gaussian_filter

from segdata.geo.geotiff import encode_geotiff
from segdata.geo.grid import Grid, Transform

SIZE = 512
_CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def lot_masks(seed):
    """A prediction with ragged edges, specks and holes, and its reference: about a fifth parking."""
    random = np.random.default_rng(seed)
    truth = np.zeros((SIZE, SIZE), bool)
    for left, top, width, height in random.integers([-40, -40, 70, 70], [460, 460, 210, 210], (3, 4)):
        truth[max(top, 0) : top + height, max(left, 0) : left + width] = True
    noise = gaussian_filter(random.normal(size=(SIZE // 4,) * 2), 2)
    soft = gaussian_filter(truth[::4, ::4].astype(float), 1.5) + 0.19 * noise / noise.std()
    return gaussian_filter(soft.repeat(4, 0).repeat(4, 1).astype(np.float32), 1.5) > 0.5, truth


def write_town(folder, side, buildings):
    """side x side adjoining tiles, in the corner of a county's buildings (600 a square km) and roads."""
    town = Grid(SIZE, SIZE, "EPSG:32616", Transform(0.3, 0, 400_000, 0, -0.3, 4_400_000))
    for number in range(side**2):
        grid = town.window(number % side * SIZE, number // side * SIZE, SIZE, SIZE)
        for name, mask in zip(("predictions", "masks"), lot_masks(number), strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / name / f"t{number}.tif").write_bytes(encode_geotiff(mask.astype(np.uint8), grid))
    extent = (buildings / 600) ** 0.5 * 1000 / 0.3
    random = np.random.default_rng(0)
    outline = np.array([[0, 0], [1, 0], [1, 0.5], [0.6, 0.5], [0.6, 1], [0, 1], [0, 0]])
    houses = random.uniform(0, extent, (buildings, 1, 2)) + outline * random.uniform(30, 70, (buildings, 1, 2))
    streets = random.uniform(0, extent, (buildings // 20, 1, 2)) + random.uniform(-400, 400, (buildings // 20, 2, 2))
    for name, shapes in (("buildings", houses), ("roads", streets)):
        points = town.to_lonlat(shapes.reshape(-1, 2)).round(7).reshape(shapes.shape).tolist()
        kind, tags = ("LineString", {"highway": "primary", "lanes": "2"}) if name == "roads" else ("Polygon", {})
        geometries = ({"type": kind, "coordinates": each if tags else [each]} for each in points)
        features = [{"type": "Feature", "properties": tags, "geometry": each} for each in geometries]
        (folder / f"{name}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_hub_files(folder, rows, size):
    """Five files of nameless rows cut from mosaics. At 512 pixels, a row has about the published size."""
    folder.mkdir()
    names = [f"train-{number:05}-of-00004.parquet" for number in range(4)] + ["test-00000-of-00001.parquet"]
    train = rows * 9 // 40
    tiles = _mosaic_rows(size, min(14, max(2, rows // 60)))
    schema = pa.schema(dict.fromkeys(("mask", "rgb", "nir"), _CELL))
    for name, wanted in zip(names, [train] * 4 + [rows - 4 * train], strict=True):
        with pq.ParquetWriter(folder / name, schema) as writer:
            for start in range(0, wanted, 100):
                writer.write_table(pa.Table.from_pylist(list(islice(tiles, min(100, wanted - start))), schema))


def _mosaic_rows(size, widest):
    random = np.random.default_rng(0)
    # A mosaic is the sum of two repeating textures at its own offsets, so that no edge occurs twice.
    periods, textures = (1009, 1103), []
    for period in periods:
        noise = gaussian_filter(random.normal(size=(period, period, 4)), (1.2, 1.2, 0.8), mode="wrap")
        texture = (64 + 18 * noise / noise.std()).clip(0, 127).astype(np.uint8)
        texture = np.pad(texture, ((0, size), (0, size), (0, 0)), "wrap")
        textures.append((texture[..., :3].copy(), texture[..., 3].copy()))
    masks = [imagecodecs.png_encode(lot_masks(seed)[1][:size, :size] * np.uint8(255)) for seed in range(50)]
    for mosaic in count():
        offsets = random.integers(0, 1000, (2, 2))
        for number, place in enumerate(np.ndindex(*random.integers(2, 2 * widest, 2))):
            corners = (offsets + np.array(place) * size) % np.array(periods)[:, None]
            one, other = (
                [band[y : y + size, x : x + size] for band in bands]
                for bands, (y, x) in zip(textures, corners, strict=True)
            )
            rgb, nir = (imagecodecs.jpeg8_encode(a + b, level=80) for a, b in zip(one, other, strict=True))
            cells = {"mask": masks[(mosaic + number) % 50], "rgb": rgb, "nir": nir}
            yield {column: {"bytes": bytes(data), "path": None} for column, data in cells.items()}
