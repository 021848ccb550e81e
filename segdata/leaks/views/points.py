"""What the search keeps of one picture, and of many. This file alone needs no OpenCV."""

from functools import cached_property
from typing import NamedTuple

import imagecodecs
import numpy as np


class Features(NamedTuple):
    """One row for each SIFT point, in the pixels of `preview`.

    Positions are complex, x + iy, and a frame is a point's size times e^(i angle). Turning and zooming a picture
    then multiplies both by one complex number, and mirroring it conjugates them.
    """

    positions: np.ndarray
    frames: np.ndarray
    descriptors: np.ndarray
    # A small grey copy to check matches on. As a JPEG it takes a third of the memory.
    preview: bytes

    def pixels(self) -> np.ndarray:
        return imagecodecs.jpeg8_decode(self.preview)


class FeatureTable:
    """The points of all pictures in a row. Append every picture before reading any."""

    def __init__(self) -> None:
        # These grow in place. Joining arrays at the end would hold every point twice.
        self._positions, self._frames, self._descriptors = bytearray(), bytearray(), bytearray()
        self._previews: list[bytes] = []
        self._starts = [0]

    def append(self, features: Features) -> None:
        self._positions += features.positions.tobytes()
        self._frames += features.frames.tobytes()
        self._descriptors += features.descriptors.tobytes()
        self._previews.append(features.preview)
        self._starts.append(self._starts[-1] + len(features.positions))

    def __len__(self) -> int:
        return len(self._previews)

    def __getitem__(self, picture: int) -> Features:
        own = self.points_of(picture)
        return Features(self.positions[own], self.frames[own], self.descriptors[own], self._previews[picture])

    def points_of(self, picture: int) -> slice:
        return slice(self._starts[picture], self._starts[picture + 1])

    @cached_property
    def pictures(self) -> np.ndarray:
        """The picture that each point belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self._starts))

    @property
    def positions(self) -> np.ndarray:
        return np.frombuffer(self._positions, np.complex64)

    @property
    def frames(self) -> np.ndarray:
        return np.frombuffer(self._frames, np.complex64)

    @property
    def descriptors(self) -> np.ndarray:
        return np.frombuffer(self._descriptors, np.int8).reshape(self._starts[-1], -1)
