"""How one sample becomes one checked row."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segdata.errors import DataError
from segdata.files.entries import Entry
from segdata.masks.binary import BinaryMask, BinaryRule, binary_digest
from segdata.masks.classes import ClassRule, Runs
from segdata.masks.photos import check_photo
from segdata.masks.png import encode_png
from segdata.masks.reading import decode_mask
from segdata.preparing.findings import Report


@dataclass(frozen=True)
class Sample:
    id: str
    image: Entry | None
    mask: Entry | None
    columns: dict[str, Any] = field(default_factory=dict)
    # If the photo lies in a folder, store its path in place of its bytes.
    in_place: bool = False


@dataclass
class Converted:
    """A row in the making, with what the store records about it."""

    row: dict[str, Any]
    # Where it came from, for findings.
    file: str
    report: Report = field(default_factory=Report)
    # Digests of the row's pictures and mask, by column.
    digests: dict[str, int] = field(default_factory=dict)
    class_pixels: dict[int, int] = field(default_factory=dict)
    mark: str | None = None
    # For the builder's own use in `Plan.regroup`.
    note: Any = None

    @contextmanager
    def checking(self, kind: str, file: str) -> Iterator[None]:
        """Record a DataError as a finding, and go on."""
        try:
            yield
        except DataError as error:
            self.report.error(kind, file, str(error))

    def set_image(self, column: str, data: bytes, digest: int, name: str | None = None) -> None:
        """`digest` is of the content, not of an encoding that a library's next version may change."""
        self.row[column] = {"bytes": data, "path": name}
        self.digests[column] = digest

    def set_binary_mask(self, mask: BinaryMask) -> None:
        self.set_image("mask", encode_png(mask.foreground), binary_digest(mask))
        foreground = int(np.count_nonzero(mask.values))
        self.class_pixels, self.mark = {0: mask.values.size - foreground, 1: foreground}, mask.mark

    def set_class_mask(self, runs: Runs) -> None:
        self.set_image("mask", encode_png(runs.dense()), runs.digest())
        pixels = np.bincount(runs.labels, runs.lengths())
        self.class_pixels = {int(label): int(pixels[label]) for label in np.flatnonzero(pixels)}
        self.mark = runs.mark


@dataclass(frozen=True)
class PairConverter:
    """The usual conversion: the photo in its own bytes, and the mask read by one rule."""

    rule: BinaryRule | ClassRule
    size_mismatch: str = "error"

    def __call__(self, sample: Sample) -> Converted:
        image, mask = sample.image, sample.mask
        first = image or mask
        result = Converted(
            {"id": sample.id, "image": None, "mask": None, **sample.columns},
            first.path if first else sample.id,
        )
        shapes = []
        if image is not None:
            with result.checking("unreadable photo", image.path):
                data = image.read()
                photo = check_photo(data)
                result.set_image("image", photo.data, photo.digest)
                if sample.in_place and image.on_disk and photo.data is data:
                    result.row["image"] = {"bytes": None, "path": image.file}
                shapes.append(photo.shape)
        if mask is not None:
            with result.checking("bad mask", mask.path):
                pixels = decode_mask(mask.read())
                shapes.append(pixels.values.shape[:2])
                if isinstance(self.rule, BinaryRule):
                    result.set_binary_mask(self.rule.read(pixels))
                else:
                    result.set_class_mask(self.rule.read_reference(pixels))
            if len(set(shapes)) == 2:
                tell = result.report.error if self.size_mismatch == "error" else result.report.warning
                photo_size, mask_size = (f"{width}x{height}" for height, width in shapes)
                tell("sizes differ", mask.path, f"is {mask_size}, and its photo is {photo_size}.")
        return result
