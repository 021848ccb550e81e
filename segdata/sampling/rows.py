"""Decoded rows by position: of a prepared split, or of rows that a user selected."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from segdata.common.workers import Workers
from segdata.errors import UsageError, require_choice
from segdata.sampling.arrays import Pixels, decode_row, pictures_digest
from segdata.sampling.cache import PixelCache
from segdata.store.paths import dataset_folder, prepared_names
from segdata.store.reading import DamagedStore, Prepared, RowIndex, read_manifest, with_none_for_unknown


class DecodedRow(NamedTuple):
    # Every column but the pictures.
    columns: dict[str, Any]
    pixels: Pixels


class StoredRows:
    """The rows of a prepared split. It can be read from any thread, and be pickled."""

    def __init__(self, data: Prepared, split: str, cache: bool, workers: Workers) -> None:
        self._data, self._split, self._bands = data, split, data.record.columns.bands
        self._length = data.split(split).rows
        self.ignore_index: int | None = data.record.labels.ignore_index
        self._cache = PixelCache(data, split, workers) if cache else None

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_index", "_columns")}

    def read(self, position: int) -> DecodedRow:
        if self._cache:
            return DecodedRow(self._columns[position], self._cache.pixels(position))
        return _decoded(self._index.row(position), self._bands)

    @cached_property
    def _index(self) -> RowIndex:
        return self._data.index(self._split)

    @cached_property
    def _columns(self) -> list[dict[str, Any]]:
        return list(self._data.rows(self._split, _plain_columns(self._data.columns(), self._bands)))


class SelectedRows:
    """The rows of a `datasets.Dataset`, as it holds them."""

    def __init__(self, rows: Any, split: str | None, cache: bool, workers: Workers) -> None:
        import datasets

        dataset = _as_dataset(rows, split)
        pictures = [name for name, feature in dataset.features.items() if isinstance(feature, datasets.Image)]
        if "id" not in dataset.features or "image" not in pictures:
            raise UsageError("The rows need an `id` column and an `image` column of pictures, as `segdata.load` gives.")
        # As Arrow tables, the pictures stay encoded.
        self._dataset = dataset.with_format("arrow")
        self._bands: Sequence[str] = [name for name in pictures if name not in ("image", "mask")]
        self._home = self._find_home()
        self.ignore_index = None
        if self._home:
            self._bands, self.ignore_index = self._home.record.columns.bands, self._home.record.labels.ignore_index
        self._cached = self._find_in_cache(workers) if cache else None

    def __len__(self) -> int:
        return len(self._dataset)

    def read(self, position: int) -> DecodedRow:
        if self._cached is None:
            return _decoded(self._encoded(position), self._bands)
        columns, cache, cached_position = self._cached[position]
        return DecodedRow(columns, cache.pixels(cached_position))

    def _encoded(self, position: int) -> dict[str, Any]:
        return with_none_for_unknown(self._dataset[position].to_pylist()[0])

    def _find_home(self) -> Prepared | None:
        """The prepared dataset that holds the first row, as `concatenate_datasets` forgets where rows came from."""
        first = self._encoded(0)
        for data in _prepared_configs(self._dataset.info.dataset_name):
            bands = data.record.columns.bands
            for split in data.record.splits:
                ids = data.column(split, "id")
                if first["id"] in ids:
                    stored = data.index(split).row(ids.index(first["id"]))
                    if pictures_digest(stored, bands) == pictures_digest(first, bands):
                        return data
        return None

    def _find_in_cache(self, workers: Workers) -> list[tuple[dict[str, Any], PixelCache, int]]:
        """Each row's plain columns, and its place in the cache of its split, which is found by the row's content."""
        ids = set(self._dataset["id"][:].to_pylist())
        places: dict[int, tuple[PixelCache, int]] = {}
        splits = self._home.record.splits if self._home else {}
        # The small splits first, as a large one may hold their rows again.
        for split in sorted(splits, key=lambda name: splits[name].rows):
            assert self._home is not None
            if here := ids.intersection(self._home.column(split, "id")):
                cache = PixelCache(self._home, split, workers)
                places |= {digest: (cache, position) for position, digest in enumerate(cache.digests)}
                ids -= here

        def find(position: int) -> tuple[dict[str, Any], PixelCache, int]:
            row = self._encoded(position)
            place = places.get(pictures_digest(row, self._bands))
            if place is None:
                raise UsageError(
                    f"The pictures of {row['id']} are not those of a prepared dataset as it is now, so its cache does "
                    "not hold them. Select rows of `segdata.load` without changing them, or leave out `cache`."
                )
            return {name: row[name] for name in _plain_columns(row, self._bands)}, *place

        return list(workers.map(find, range(len(self))))


def _as_dataset(rows: Any, split: str | None) -> Any:
    """A fold gives one of its splits, and a list of rows is encoded again."""
    import datasets

    if isinstance(rows, Mapping):
        require_choice("split", split or "train", rows)
        rows = rows[split or "train"]
    elif split is not None:
        raise UsageError("`split` goes with a dataset's name or a fold. These rows are read as they are.")
    if not isinstance(rows, datasets.Dataset | list | tuple):
        raise UsageError("Give a dataset's name, a Dataset (not a streaming one), a DatasetDict or a list of rows.")
    if not len(rows):
        raise UsageError("There are no rows to read.")
    if isinstance(rows, datasets.Dataset):
        return rows
    if not all(isinstance(row, Mapping) for row in rows):
        raise UsageError("A list must hold rows, as `segdata.load` gives them. To choose by id, use Dataset.filter.")
    return datasets.Dataset.from_list(list(rows))


def _prepared_configs(likely_name: str | None) -> list[Prepared]:
    configs = []
    for name in sorted(prepared_names(), key=lambda name: name != likely_name):
        try:
            manifest = read_manifest(name)
        except DamagedStore:
            continue
        if manifest:
            configs += [Prepared(dataset_folder(name), manifest, config) for config in manifest.configs]
    return configs


def _plain_columns(names: Any, bands: Sequence[str]) -> list[str]:
    return [name for name in names if name not in ("image", "mask", *bands)]


def _decoded(row: dict[str, Any], bands: Sequence[str]) -> DecodedRow:
    return DecodedRow({name: row[name] for name in _plain_columns(row, bands)}, decode_row(row, bands))
