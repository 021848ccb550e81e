"""Georeferenced test files, made with rasterio alone so that they do not depend on the code under test."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import shapely
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.warp import transform

from segdata.files.tree import Sources
from segdata.geo.grid import Grid, Transform

UTM = Grid(64, 64, "EPSG:32612", Transform(0.5, 0, 415_000, 0, -0.5, 3_698_000))
RGBN = ("red", "green", "blue", "undefined")


def grid_at(lon, lat, crs, step, size=64):
    (x,), (y,) = transform("EPSG:4326", crs, [lon], [lat])
    return Grid(size, size, crs, Transform(step, 0, x, 0, -step, y))


def write_tiff(path, pixels, grid=UTM, colours=None, descriptions=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    count, height, width = bands.shape
    if grid.crs:
        profile |= {"crs": grid.crs, "transform": rasterio.Affine(*grid.transform)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file:
        if colours:
            file.colorinterp = [ColorInterp[colour] for colour in colours]
        if descriptions:
            file.descriptions = descriptions
        file.write(bands)
    return path


def entry_of(path):
    return Sources(path).files[0]


def read_tiff(path):
    with rasterio.open(path) as file:
        return np.moveaxis(file.read(), 0, -1)


def from_pixels(shape, grid, crs="EPSG:4326"):
    """A shape drawn in a grid's pixels, in map coordinates."""

    def move(points):
        xs, ys = rasterio.transform.xy(rasterio.Affine(*grid.transform), points[:, 1], points[:, 0], offset="ul")
        return np.stack(transform(grid.crs, crs, xs, ys), axis=1)

    return shapely.transform(shape, move)


def write_geojson(path, shapes, properties=None, **members):
    features = [
        {"type": "Feature", "properties": about, "geometry": shapely.geometry.mapping(shape)}
        for shape, about in zip(shapes, properties or [{}] * len(shapes), strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}))
    return path


def jpeg(pixels):
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer, "JPEG")
    return buffer.getvalue()


def naip_pieces(real_data, zoom):
    """Each real chip, enlarged and cut 4 by 4, shuffled: ((chip, row, column), RGB JPEG, NIR JPEG)."""
    pieces = []
    for chip, path in enumerate(sorted((real_data / "geo/naip_cities").glob("*.tif"))):
        bands = [Image.fromarray(band) for band in np.moveaxis(read_tiff(path), -1, 0)]
        pixels = np.dstack([band.resize((256 * zoom,) * 2, Image.Resampling.BILINEAR) for band in bands])
        for row, strip in enumerate(np.vsplit(pixels, 4)):
            for column, tile in enumerate(np.hsplit(strip, 4)):
                pieces.append(((chip, row, column), jpeg(tile[..., :3]), jpeg(tile[..., 3])))
    return [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]


def true_neighbours(places):
    """Index pairs of the pieces that were side by side, the left or upper one first."""
    index = {place: n for n, place in enumerate(places)}
    steps = [(n, (chip, row + down, column + 1 - down)) for (chip, row, column), n in index.items() for down in (0, 1)]
    return [(n, index[other]) for n, other in steps if other in index]


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def hub_parquet(rows, names=None):
    """A file as on the Hub, from (rgb, nir, mask) bytes."""
    columns = {
        column: [{"bytes": row[n], "path": name} for row, name in zip(rows, names or [None] * len(rows), strict=True)]
        for n, column in enumerate(("rgb", "nir", "mask"))
    }
    cell = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns, pa.schema(dict.fromkeys(columns, cell))), buffer, row_group_size=100)
    return buffer.getvalue()
