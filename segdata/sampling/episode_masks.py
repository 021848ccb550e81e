"""From a stored mask to an episode's: one class against the rest, perhaps at another size."""

from dataclasses import dataclass

import msgspec
import numpy as np

from segdata.masks.mask import Mask
from segdata.sampling.resizing import Size, resize_mask_by_floor

# What an episode's masks hold on ignored pixels, whatever the dataset stores there.
IGNORED = 255
# The target of a binary dataset's episodes.
FOREGROUND = 1


@dataclass(frozen=True)
class EpisodeMasks:
    """The one rule for the masks that a model is shown and for those that it is scored against."""

    ignore_index: int
    size: Size | None = None

    def shown(self, stored: np.ndarray, target: int | None) -> np.ndarray:
        """A new array with 1 on the target, 255 on ignored pixels, and 0 elsewhere."""
        if self.size:
            stored = resize_mask_by_floor(stored, self.size)
        mask = (stored == (FOREGROUND if target is None else target)).view(np.uint8)
        if int(stored.max()) >= self.ignore_index:
            mask[stored == self.ignore_index] = IGNORED
        return mask

    def reference(self, stored: np.ndarray, target: int | None) -> Mask:
        """The same mask, as metrics take it."""
        return unpack_reference(pack_reference(self.shown(stored, target)))


def pack_reference(shown: np.ndarray) -> bytes:
    """As bytes, which nothing can change in place and which a DataLoader passes on as they are."""
    ignored_bits = np.packbits(shown == IGNORED).data if shown.max() == IGNORED else None
    return msgspec.msgpack.encode([shown.shape, np.packbits(shown == 1).data, ignored_bits])


def unpack_reference(packed: bytes) -> Mask:
    (height, width), foreground, ignored = msgspec.msgpack.decode(packed)

    def unpacked(bits: bytes) -> np.ndarray:
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=height * width).reshape(height, width)

    return Mask(unpacked(foreground), invalid=None if ignored is None else unpacked(ignored).view(bool))
