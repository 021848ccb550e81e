"""Laying one picture over another by their points, and checking the result on their pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from segdata.leaks.agreement import Agreement, agreement
from segdata.leaks.outlines import MOST_ZOOM, shared_areas
from segdata.leaks.views.features import Features
from segdata.leaks.views.voting import Matches

# Lowe's test: a match must be this much nearer than the runner-up.
_RATIO = 0.88
_LEAST_MATCHES = 5
# With fewer matches than this, an affine map is fitted first, as a homography would bend to fit them.
_MANY_MATCHES = 20
_MOST_TRIED = 120
_PIXEL_TOLERANCE = 3
# The shared part is compared at about this side, and not at all if it has less than the least.
_COMPARED_SIDE, _LEAST_SIDE = 128, 20
_MIRROR = np.diag([1.0, -1.0, 1.0])


class Alignment(NamedTuple):
    """`homography` takes the second picture onto the first, each measured from 0 to 1 across and down."""

    homography: np.ndarray
    matches: int
    agreement: Agreement

    @property
    def upright(self) -> bool:
        """Whether it has no turn, mirror or tilt, as between two prints of one logo."""
        (wide, lean, _), (slope, high, _), (tilt_across, tilt_down, _) = self.homography
        return bool(max(map(abs, (lean, slope, tilt_across, tilt_down))) < 0.15 * min(wide, high))

    @property
    def in_place(self) -> bool:
        """Whether it moves nothing, as between two pictures with one watermark or border."""
        return bool(np.abs(self.homography - np.eye(3)).max() < 0.03)

    def describe(self) -> str:
        """How much the two share, and whether one is mirrored."""
        first, second = shared_areas(self.homography)
        mirrored = np.linalg.det(self.homography) < 0
        return f"{first:.0%} of the first is {second:.0%} of the second{', mirrored' if mirrored else ''}"


def alignments(first: Features, second: Features, mirrored: bool) -> Iterator[Alignment]:
    """The ways in which the points of two pictures fit together, likeliest first. Strangers mostly have none."""
    pixels = None
    for homography, count in _homographies(_match(second.mirrored() if mirrored else second, first)):
        pixels = pixels or (first.pixels(), second.pixels())
        if mirrored:
            homography = homography @ _MIRROR
        found = _to_unit(pixels[0].shape) @ homography @ np.linalg.inv(_to_unit(pixels[1].shape))
        if agreed := _compare(*pixels, found):
            yield Alignment(found / found[2, 2], count, agreed)


def _match(source: Features, target: Features) -> Matches:
    """Points that are each other's nearest, by a clear margin."""
    likeness = source.descriptors.astype(np.float32) @ target.descriptors.T.astype(np.float32)
    rows = np.arange(len(likeness))
    best = likeness.argmax(axis=1)
    highest = likeness[rows, best]
    mutual = highest == likeness.max(axis=0)[best]
    likeness[rows, best] = -np.inf
    # Between vectors of length 127, the squared distance is in proportion to 127 squared less their product.
    distances, runners_up = 127**2 - highest, 127**2 - likeness.max(axis=1)
    kept = np.flatnonzero(mutual & (distances < _RATIO**2 * runners_up))
    kept = kept[np.argsort(distances[kept], kind="stable")]
    return Matches(
        source.positions[kept], target.positions[best[kept]], target.frames[best[kept]] / source.frames[kept]
    )


def _homographies(matches: Matches) -> Iterator[tuple[np.ndarray, int]]:
    """Maps that fit many matches, with their number. The best may be a watermark's, so the rest get a turn too."""
    for _ in range(2):
        tried = np.arange(min(len(matches.here), _MOST_TRIED))
        allies = matches.agree(tried[:, None], tried).sum(axis=1)
        if (allies >= _LEAST_MATCHES - 2).sum() < _LEAST_MATCHES:
            return
        leader = allies.argmax(keepdims=True)
        chosen = matches.agree(leader, np.arange(len(matches.here)))
        chosen[leader] = True
        here, there = _xy(matches.here[chosen]), _xy(matches.there[chosen])
        yield from _fits(here, there)
        matches = Matches(*(column[~chosen] for column in matches))


def _fits(here: np.ndarray, there: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    if len(here) < _LEAST_MATCHES:
        return
    fits = []
    affine, inliers = cv2.estimateAffine2D(here, there, ransacReprojThreshold=_PIXEL_TOLERANCE, maxIters=200)
    if affine is not None:
        fits.append((np.vstack([affine, [0, 0, 1]]), len(np.unique(here[inliers.ravel() > 0], axis=0))))
    if len(here) >= 2 * _LEAST_MATCHES:
        homography, inliers = cv2.findHomography(here, there, cv2.RANSAC, _PIXEL_TOLERANCE, maxIters=200)
        if homography is not None:
            place = 0 if len(here) >= _MANY_MATCHES else len(fits)
            fits.insert(place, (homography, len(np.unique(here[inliers.ravel() > 0], axis=0))))
    for homography, count in fits:
        if count >= _LEAST_MATCHES and abs(np.linalg.det(homography)) > 1e-6:
            yield homography, count


def _compare(first: np.ndarray, second: np.ndarray, homography: np.ndarray) -> Agreement | None:
    """The agreement of the shared part, at a resolution that both pictures have. None if there is too little of it."""
    areas = np.array(shared_areas(homography)) * [first.size, second.size]
    if areas.min() < _LEAST_SIDE**2 or areas.max() > MOST_ZOOM**2 * areas.min():
        return None
    scales = np.sqrt(min(areas.min(), _COMPARED_SIDE**2) / areas)
    first, second = _shrunk(first, scales[0]), _shrunk(second, scales[1])
    warp = np.linalg.inv(_to_unit(first.shape)) @ homography @ _to_unit(second.shape)
    size = first.shape[::-1]
    laid = cv2.warpPerspective(second, warp, size, borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpPerspective(np.ones(second.shape, np.uint8), warp, size, flags=cv2.INTER_NEAREST) > 0
    return agreement(first, laid, shared) if shared.any() else None


def _shrunk(pixels: np.ndarray, scale: float) -> np.ndarray:
    width, height = (max(1, round(length * scale)) for length in pixels.shape[::-1])
    return cv2.resize(pixels.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)


def _to_unit(shape: tuple[int, ...]) -> np.ndarray:
    """From the pixels of a picture, whose centres are whole numbers, to shares of its width and height."""
    height, width = shape
    return np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]])


def _xy(positions: np.ndarray) -> np.ndarray:
    return np.stack([positions.real, positions.imag], axis=1)
