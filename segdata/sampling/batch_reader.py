"""`BatchReader`: a prepared split as batches of arrays, for training loops."""

import operator
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from segdata.common.digests import stable_int
from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.opening import open_prepared
from segdata.options import as_list, positive
from segdata.sampling.arrays import image_array, mask_array


class BatchReader:
    """Each batch is a dict: `image` (BxHxWx3, or x4 with near-infrared), `mask` (BxHxW), and lists for the rest.

    The order depends on `seed` and the epoch alone. Of `world_size` readers, each `rank` gets its own rows, and no
    row twice. With `drop_last`, every rank gets the same number of full batches, as distributed training needs.
    `size` (a side, or height and width) resizes, which rows of different sizes need unless `batch_size` is 1.
    """

    def __init__(
        self,
        dataset: str,
        config: str | None = None,
        split: str = "train",
        *,
        batch_size: int = 16,
        shuffle: bool = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        size: Any = None,
        workers: int | None = None,
    ) -> None:
        if not 0 <= rank < positive("world_size", world_size):
            raise UsageError(f"rank must be from 0 to {world_size - 1}, not {rank}.")
        if len(as_list(size)) > 2:
            raise UsageError(f"size is a side, or a height and a width, and not {size!r}.")
        self._data, self._split = open_prepared(dataset, config), split
        self._rows = self._data.split(split).rows
        self._batch_size, self._seed = (
            positive("batch_size", batch_size),
            operator.index(seed) if shuffle else None,
        )
        self._rank, self._world_size, self._drop_last = rank, world_size, drop_last
        self._size = ([positive("size", side) for side in as_list(size)] * 2)[:2]
        self._workers, self.epoch = Workers(workers), 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = operator.index(epoch)

    def __len__(self) -> int:
        return -(-len(self._share()) // self._batch_size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        order = np.arange(self._rows)
        if self._seed is not None:
            order = np.random.PCG64(stable_int(self._seed, self.epoch)).random_raw(self._rows).argsort(kind="stable")
        index, positions = self._data.index(self._split), order[self._share()].tolist()
        rows = self._workers.map(lambda position: self._decoded(index.row(position)), positions)
        while batch := list(islice(rows, self._batch_size)):
            yield {column: _gathered(column, batch) for column in batch[0]}

    def _share(self) -> range:
        step = self._world_size * self._batch_size
        return range(self._rank, self._rows // step * step if self._drop_last else self._rows, self._world_size)

    def _decoded(self, row: dict[str, Any]) -> dict[str, Any]:
        image, mask = image_array(row), mask_array(row)
        if self._size and image is not None:
            # Band by band, or Pillow would take near-infrared for alpha.
            image = np.dstack([self._resized(band, Image.Resampling.BILINEAR) for band in np.moveaxis(image, 2, 0)])
        if self._size and mask is not None:
            mask = self._resized(mask, Image.Resampling.NEAREST)
        return {column: cell for column, cell in row.items() if column != "nir"} | {
            "image": image,
            "mask": mask,
        }

    def _resized(self, band: np.ndarray, method: Image.Resampling) -> np.ndarray:
        return np.asarray(Image.fromarray(band).resize((self._size[1], self._size[0]), method))


def _gathered(column: str, batch: list[dict[str, Any]]) -> Any:
    cells = [row[column] for row in batch]
    if column not in ("image", "mask"):
        return cells
    if cells[0] is None:
        return None
    for row in batch:
        if row[column].shape != cells[0].shape:
            raise UsageError(f"{batch[0]['id']} and {row['id']} differ in size. Give `size`, or a batch_size of 1.")
    return np.stack(cells)
