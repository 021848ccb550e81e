"""Generated photos, and the kinds of copy that an audit must see through."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from segdata.builders.darkening import darken
from tests.making import image_bytes


def photo(seed, side=96):
    grain = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side, 1)), (1.5, 1.5, 0))
    return (np.array([140, 130, 120]) + 150 * grain).clip(0, 255).astype(np.uint8)


def encode(pixels, kind="PNG", **options):
    return image_bytes(pixels, kind, compress_level=0, **options)


def resized(pixels, across, down):
    height, width = pixels.shape[:2]
    return np.asarray(Image.fromarray(pixels).resize((round(width * across), round(height * down))))


# Each takes the pixels and a number that varies the change.
KINDS = {
    "re-encoded": lambda pixels, n: encode(pixels, "JPEG", quality=(50, 75, 90)[n % 3]),
    "resized": lambda pixels, n: encode(resized(pixels, *[(0.5, 0.5), (0.7, 0.45), (1.3, 1.3)][n % 3])),
    "flipped": lambda pixels, n: encode(np.flip(pixels, n % 2), "JPEG", quality=90),
    "turned": lambda pixels, n: encode(np.rot90(pixels, 1 + n % 3), "JPEG", quality=90),
    "darkened": lambda pixels, n: encode(darken(pixels, seed=n)),
    "all at once": lambda pixels, n: encode(
        darken(resized(np.rot90(pixels[::-1], n), 0.8, 0.8), seed=n), "JPEG", quality=90
    ),
}


def cropped(pixels, random, share=0.25, enlarge=False):
    """A square of this share of the area, at any angle and place, and perhaps enlarged to the photo's size."""
    height, width = pixels.shape[:2]
    side, angle = np.sqrt(share * height * width), random.uniform(0, 2 * np.pi)
    reach = side / 2 * (abs(np.cos(angle)) + abs(np.sin(angle)))
    x, y = (random.uniform(min(reach, length / 2), max(length - reach, length / 2)) for length in (width, height))
    size = round(np.sqrt(height * width) if enlarge else side)
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) * side / size
    matrix = cos, -sin, x - (cos - sin) * size / 2, sin, cos, y - (sin + cos) * size / 2
    image = Image.fromarray(pixels).transform((size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return np.asarray(image)


def wall(seed, side=160):
    """A grey surface with detail at several scales, as concrete has."""
    noise = np.random.default_rng(seed).normal(size=(3, side, side))
    levels = sum(30 * sigma * gaussian_filter(layer, sigma) for layer, sigma in zip(noise, (1, 2, 4), strict=True))
    return (128 + 2 * levels).clip(0, 255).astype(np.uint8)


def linked(result, kind=None, across=True):
    """The pairs or groups of ids in an audit's findings. `across` None gives those within a split too."""
    return {
        frozenset(image["id"] for image in finding["images"])
        for finding in result["findings"]
        if across in (None, finding["across"]) and kind in (None, finding["kind"])
    }
