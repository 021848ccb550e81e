"""The queries and supports of episodes, read by id."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from segdata.common.workers import Workers
from segdata.errors import DataError
from segdata.sampling.arrays import Pixels
from segdata.sampling.candidates import Candidates, Part
from segdata.sampling.episode import Example
from segdata.sampling.episode_masks import FOREGROUND, EpisodeMasks
from segdata.sampling.resizing import Size, resize_mask_by_floor, resize_photo
from segdata.sampling.rows import DecodedRow, StoredRows

# What a process keeps of decoded rows, where there is no cache on disk or the rows are resized.
MEMORY_BYTES = 2**29
# At most four bands and a mask.
_BYTES_PER_PIXEL = 5


class Examples:
    """An example's mask is new, and its image is shared: copy it before a user gets it."""

    def __init__(self, candidates: Candidates, cache: bool) -> None:
        self._candidates = candidates
        size, queries_in, supports_in = candidates.settings.size, candidates.queries_in, candidates.supports_in
        if supports_in.data is queries_in.data and supports_in.split == queries_in.split:
            self._queries = self._supports = _PartReader(queries_in, size, cache, MEMORY_BYTES)
        else:
            # A query comes round once for each seed and count of shots, and a support far more often.
            self._queries = _PartReader(queries_in, size, cache, MEMORY_BYTES // 4)
            self._supports = _PartReader(supports_in, size, cache, MEMORY_BYTES * 3 // 4)

    def query(self, id_: str, target: int | None) -> Example:
        return self._queries.example(id_, target, target)

    def support(self, id_: str, target: int | None) -> Example:
        return self._supports.example(id_, target, self._candidates.support_class(target))


class _PartReader:
    def __init__(self, part: Part, size: Size | None, cache: bool, memory_bytes: int) -> None:
        data, split = part
        held = data.split(split)
        if not held.photos:
            raise DataError(f"The split {split} of {data.name} has no photos. Prepare it again with them.")
        self._rows = StoredRows(data, split, cache, Workers())
        self._positions = {id_: position for position, id_ in enumerate(data.column(split, "id"))}
        self._masks = EpisodeMasks(data.record.labels.ignore_index)
        self._scoring, self._size = data.record.scoring, size
        pixels = size[0] * size[1] if size else sum(held.class_pixels.values()) / held.masks
        self._rows_kept = 0 if cache and not size else int(memory_bytes / (_BYTES_PER_PIXEL * pixels))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_read_or_recall"}

    def example(self, id_: str, target: int | None, stored_class: int | None) -> Example:
        columns, (image, mask) = self._read_or_recall(id_)
        return Example(
            id=id_,
            image=image,
            mask=self._masks.shown(mask, stored_class),
            group=_text(columns, self._scoring.group),
            unit=_text(columns, self._scoring.unit),
            target=FOREGROUND if target is None else target,
        )

    @cached_property
    def _read_or_recall(self) -> Callable[[str], DecodedRow]:
        return lru_cache(self._rows_kept)(self._read)

    def _read(self, id_: str) -> DecodedRow:
        if id_ not in self._positions:
            raise DataError(f"The episodes name {id_}, which is not in the prepared data. Make new episodes.")
        columns, (image, mask) = self._rows.read(self._positions[id_])
        if image is None:
            raise DataError(f"{id_} has no photo. Prepare the dataset again with all of them.")
        if self._size:
            image, mask = resize_photo(image, self._size), resize_mask_by_floor(mask, self._size)
        return DecodedRow(columns, Pixels(image, mask))


def _text(columns: dict[str, Any], name: str | None) -> str:
    value = columns.get(name) if name else None
    return "" if value is None else str(value)
