"""The Hub's Parquet files as tiles."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from segdata.builders.parkseg12k.options import GEOTIFF_OPTIONS
from segdata.builders.parkseg12k.tiles import Inventory, Part, Tile
from segdata.errors import DataError
from segdata.files.entries import ARCHIVE_ERRORS, Entry
from segdata.masks.binary import BinaryRule
from segdata.preparing.pairing import by_id
from segdata.preparing.plan import Job

COLUMNS = ("rgb", "nir", "mask")
_SHARD = re.compile(r"(train|test)(?:-(\d+)-of-\d+)?(?:-\w+)?\.parquet", re.IGNORECASE)
_BATCH_ROWS = 16
_MASKS_TO_LOOK_AT = 64


def is_shard(entry: Entry) -> bool:
    return _SHARD.fullmatch(entry.name) is not None


def parquet_inventory(job: Job, entries: Sequence[Entry]) -> Inventory:
    job.options.refuse(GEOTIFF_OPTIONS, "on the Hub's Parquet files")
    shards = dict(sorted(by_id(entries, job.report, _place).items()))
    ids = _ids(shards)
    by_split = defaultdict(list)
    for place, entry in shards.items():
        by_split[place.partition("-")[0]].append((entry, ids[place]))
    rule = BinaryRule(job.options.threshold, job.options.background)
    if rule == BinaryRule() and _masks_are_jpeg(entries[0]):
        rule = BinaryRule(threshold=0.5)
    tiles = {split: _tiles(by_split[split]) for split in ("train", "test") if split in by_split}
    return Inventory(dict(tiles), {tile: None for found in ids.values() for tile in found}, rule, "hub-1")


def _place(entry: Entry) -> str:
    """The split and the shard's number, such as "train-00002"."""
    split, number = _SHARD.findall(entry.name)[0]
    return f"{split.lower()}-{int(number or 0):05}"


def _ids(shards: dict[str, Entry]) -> dict[str, list[str]]:
    """The pictures' own names if every row has one of its own, and otherwise the rows' places."""
    stems = {}
    for place, entry in shards.items():
        with _opened(entry) as file:
            stems[place] = [
                PurePosixPath(_name(cell) or "").stem for cell in file.read(["rgb.path"])["rgb"].to_pylist()
            ]
    every = [stem for found in stems.values() for stem in found]
    if all(every) and len({stem.casefold() for stem in every}) == len(every):
        return stems
    return {place: [f"{place}-{row:05}" for row in range(len(found))] for place, found in stems.items()}


def _name(cell: dict[str, str] | None) -> str | None:
    return re.split(r"[/\\]", (cell or {}).get("path") or "")[-1] or None


def _tiles(shards: list[tuple[Entry, list[str]]]) -> Iterator[Tile]:
    for entry, ids in shards:
        with _opened(entry) as file:
            # A row group at a time: over a whole file, iter_batches keeps all that it has read.
            rows = (
                row
                for group in range(file.num_row_groups)
                for batch in file.iter_batches(_BATCH_ROWS, [group], COLUMNS, use_threads=False)
                for row in batch.to_pylist()
            )
            for tile, row in zip(ids, rows, strict=True):
                cells = {column: row[column] or {} for column in COLUMNS}
                image, nir, mask = (
                    Part(f"The {column} of {tile} in {entry.path}", cell.get("bytes") or b"", _name(cell))
                    for column, cell in cells.items()
                )
                yield Tile(tile, image, nir, mask)


def _masks_are_jpeg(shard: Entry) -> bool:
    """How the masks are coded is not published. One rule is chosen for all, from the first few."""
    with _opened(shard) as file:
        first = islice(file.iter_batches(_MASKS_TO_LOOK_AT, columns=["mask"]), 1)
        cells = [cell or {} for batch in first for cell in batch["mask"].to_pylist()]
    return any((cell.get("bytes") or b"").startswith(b"\xff\xd8") for cell in cells)


@contextmanager
def _opened(entry: Entry) -> Iterator[pq.ParquetFile]:
    try:
        with entry.open() as source:
            file = pq.ParquetFile(source, pre_buffer=False, buffer_size=2**20)
            held = {file.schema.column(number).path for number in range(len(file.schema))}
            if not held >= {f"{column}.{part}" for column in COLUMNS for part in ("bytes", "path")}:
                raise DataError(
                    f"{entry.path} has the columns {', '.join(file.schema_arrow.names)}, and ParkSeg12k's "
                    f"files have the pictures {', '.join(COLUMNS)}."
                )
            yield file
    except (pa.ArrowException, *ARCHIVE_ERRORS) as error:
        raise DataError(f"{entry.path} is not a whole Parquet file ({error}). Fetch it again.") from None
