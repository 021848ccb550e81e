"""The small pictures of a page, as data addresses."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from segdata.masks.classes import IGNORE
from segdata.metrics.base import Outcome

SIDE = 400
# So that a page of as many pictures as any holds stays under 10 MB.
MOST_BYTES = 45_000
DARK = 50
# Okabe and Ito's colours, which readers with any common colour blindness tell apart, and which differ in lightness.
OUTCOME_COLOURS = {
    Outcome.HIT: ("hit", (86, 180, 233)),
    Outcome.MISS: ("miss", (240, 228, 66)),
    Outcome.FALSE_ALARM: ("false alarm", (213, 94, 0)),
    Outcome.WRONG_CLASS: ("wrong class", (150, 70, 160)),
    Outcome.IGNORED: ("ignored", (255, 255, 255)),
}
_CLASS_COLOURS = np.array([(86, 180, 233), (230, 159, 0), (0, 158, 115), (240, 228, 66), (204, 121, 167), (213, 94, 0)])


class Picture(NamedTuple):
    caption: str
    address: str


def photo_views(bands: np.ndarray | None) -> list[Picture]:
    """The photo, and also brightened if it is dark, or in false colour if it has near-infrared."""
    if bands is None:
        return []
    rgb = bands[..., :3]
    views = [_picture("photo", rgb)]
    if rgb.mean() < DARK:
        views.append(_picture("brightened", _stretched(rgb)))
    if bands.shape[2] == 4:
        views.append(_picture("NIR, red, green", bands[..., [3, 0, 1]]))
    return views


def outcome_view(bands: np.ndarray | None, outcomes: np.ndarray) -> Picture:
    colours = np.zeros((len(Outcome), 3), np.uint8)
    for outcome, (_, colour) in OUTCOME_COLOURS.items():
        colours[outcome] = colour
    return _overlay("result", bands, colours[outcomes], outcomes != Outcome.BACKGROUND)


def mask_view(bands: np.ndarray | None, mask: np.ndarray) -> Picture:
    ids = np.arange(IGNORE + 1)
    colours = _CLASS_COLOURS[(np.searchsorted(np.unique(mask[mask > 0]), ids)) % len(_CLASS_COLOURS)].astype(np.uint8)
    colours[IGNORE] = 255
    return _overlay("mask", bands, colours[mask], mask > 0)


def _overlay(caption: str, bands: np.ndarray | None, colours: np.ndarray, drawn: np.ndarray) -> Picture:
    """On a dim, grey copy of the photo, so that the photo's own colours cannot be taken for marks."""
    size = (drawn.shape[1], drawn.shape[0])
    ground = Image.new("L", size, 45)
    if bands is not None:
        rgb = bands[..., :3]
        ground = Image.fromarray(_stretched(rgb) if rgb.mean() < DARK else rgb).convert("L").resize(size)
        ground = ground.point(lambda value: value * 0.45)
    cover = Image.fromarray(drawn * np.uint8(255 if bands is None else 235))
    return _picture(caption, np.asarray(Image.composite(Image.fromarray(colours), ground.convert("RGB"), cover)))


def _stretched(rgb: np.ndarray) -> np.ndarray:
    top = max(float(np.percentile(rgb[::4, ::4], 99.5)), 1)
    return (np.minimum(rgb / np.float32(top), 1) * 255).astype(np.uint8)


def _picture(caption: str, rgb: np.ndarray) -> Picture:
    image, side = Image.fromarray(np.ascontiguousarray(rgb)), SIDE
    while True:
        image.thumbnail((side, side))
        file = io.BytesIO()
        image.save(file, "JPEG", quality=80, subsampling=0)
        if file.tell() <= MOST_BYTES:
            return Picture(caption, f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}")
        side = side * 7 // 8
