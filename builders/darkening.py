"""Darkening a photo as a camera would see it in low light."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from segdata.common.digests import stable_int
from segdata.errors import UsageError

# Changes whenever the same call would give other pixels.
RECIPE = "physical-v1"
EXPOSURE = (0.01, 0.03)
SHOT_NOISE = (1e-4, 5e-4)
GAINS = (0.74, 1.0, 0.4)
VIGNETTE = 0.7


def darken(
    image: Any,
    *,
    seed: int | str = 0,
    exposure: float | Sequence[float] = EXPOSURE,
    shot_noise: float | Sequence[float] = SHOT_NOISE,
    gains: Sequence[float] = GAINS,
    vignette: float = VIGNETTE,
) -> np.ndarray:
    """A low-light version of an 8-bit sRGB or grey image (an array or a PIL image), as a uint8 array.

    The image goes to linear light, is dimmed, gains noise of variance `shot * light + read`, and returns
    to sRGB. The read noise follows from the shot noise as in Brooks et al. (arXiv:1811.11127).

    Args:
        image: The photo.
        seed: a number or a text, such as the image's id. Give each image its own.
        exposure: the share of the light that is left, or a range to draw it from log-uniformly.
        shot_noise: the factor `shot`, or a range likewise. 0 turns all noise off.
        gains: the share of red, green and blue that is left. A grey image ignores it.
        vignette: the share of the light that the corners lose.

    Returns:
        The dark photo, of the same shape.

    Examples:
        >>> segdata.darken(np.full((8, 8, 3), 200, np.uint8), seed="bridge").max() < 50
        np.True_
    """
    pixels = _eight_bit(image)
    if len(gains) != 3 or not all(0 <= gain <= 1 for gain in gains):
        raise UsageError(f"gains must be three numbers from 0 to 1, not {gains!r}.")
    if not 0 <= vignette <= 1:
        raise UsageError(f"vignette must be from 0 to 1, not {vignette!r}.")
    # Unlike Generator's, RandomState's numbers are promised never to change with NumPy's version.
    random = np.random.RandomState(divmod(stable_int(RECIPE, seed), 1 << 32))
    dimming = _draw("exposure", exposure, random) * _falloff(len(pixels), pixels.shape[1], vignette)
    shot = _draw("shot_noise", shot_noise, random)
    light = _to_linear(np.arange(256) / 255)[pixels]
    light *= dimming if pixels.ndim == 2 else dimming[..., None] * np.asarray(gains)
    if shot:
        read = math.exp(2.18 * math.log(shot) + 1.20 + 0.26 * random.standard_normal())
        light += np.sqrt(shot * light + read) * random.standard_normal(light.shape)
    return np.rint(255 * _to_srgb(light.clip(0, 1))).astype(np.uint8)


def _eight_bit(image: Any) -> np.ndarray:
    if isinstance(image, Image.Image) and image.mode in ("P", "YCbCr", "HSV", "CMYK"):
        image = image.convert("RGB")
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise UsageError(
            f"darken takes a uint8 image of shape (height, width) or (height, width, 3), not {pixels.dtype} "
            f"of shape {pixels.shape}. Scale it to 0..255, put the channels last and drop any alpha."
        )
    return pixels


def _draw(name: str, setting: Any, random: np.random.RandomState) -> float:
    share = random.random_sample()
    if isinstance(setting, Real):
        if 0 <= float(setting) <= 1:
            return float(setting)
    elif np.shape(setting) == (2,) and 0 < setting[0] <= setting[1] <= 1:
        return setting[0] * (setting[1] / setting[0]) ** share
    raise UsageError(f"{name} must be from 0 to 1, or a range with 0 < low <= high <= 1, not {setting!r}.")


def _falloff(height: int, width: int, vignette: float) -> np.ndarray:
    down, across = np.ogrid[:height, :width]
    squared_radius = (2 * down + 1 - height) ** 2 + (2 * across + 1 - width) ** 2
    return 1 - vignette * squared_radius / (height**2 + width**2)


def _to_linear(levels: np.ndarray) -> np.ndarray:
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def _to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
