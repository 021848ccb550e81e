"""HSNet's lists of each fold's images and classes. They have no licence, so only their checksums are shipped."""

import hashlib
import re
from typing import NamedTuple

from segdata.errors import DataError
from segdata.files.entries import Entry, read_entry
from segdata.files.text import parse_lines
from segdata.preparing.pairing import by_id
from segdata.preparing.plan import Job

LISTS_URL = (
    "https://raw.githubusercontent.com/juhongm999/hsnet/6b1bc12b3ff9f3950f49c55ab6f089e8d9e0d191/data/splits/pascal"
)
FOLDERS = {"train": "trn", "test": "val"}
FOLDS = 4
CLASSES_IN_A_FOLD = 5
SHA256 = {
    "trn/fold0.txt": "40fded8be6afbc4b70953277f2a178af8055cddd4e73fb4646b7bf19704b9da2",
    "trn/fold1.txt": "558167c3c6fea0cda1bb7c7a275e66d5de7bc13cbc97e00c5872ac84d5f0954e",
    "trn/fold2.txt": "d07e35f4a4ae95774c619bafb57d65d682dbd5b9f33c7f71a4f5cef8e3f99609",
    "trn/fold3.txt": "ffe09100c0c4d9c19d074a33b0f29fe5a89a730579ba39a9f9e908186298ac17",
    "val/fold0.txt": "748e2f4732ac502cb3aa1f3768936b394bd7ba4e611ac5bf959291a268e249df",
    "val/fold1.txt": "afce1929e4dacbc13c07f9a26d4ce7738d415e1b18443fe173e58303836f5c14",
    "val/fold2.txt": "50b1f5218e8f882ca65d85da5be230b978a70067e9b3e0e9fca1528f546bd7fb",
    "val/fold3.txt": "c3825d7c52d1608d4c62c5b85d6ef3f74cf5898032bc068a94c971df17bdf71a",
}
# As in the authors' repository, or as the downloads are named.
_LIST_PATH = re.compile(r"(?:^|/)(trn|val)[/_](fold[0-3]\.txt)$")
_LINE = re.compile(r"(\S+)__(\d{1,2})[,;\s]*")


class FoldList(NamedTuple):
    entry: Entry
    # Pairs of an image's id and a class, in the list's order.
    pairs: tuple[tuple[str, int], ...]
    is_the_authors: bool


def list_name(entry: Entry) -> str:
    """The key in SHA256 of a file that is one of the lists, and "" for any other file."""
    match = _LIST_PATH.search("/".join([*entry.folders[-1:], entry.name]).lower())
    return f"{match[1]}/{match[2]}" if match else ""


def read_lists(job: Job, split: str) -> list[FoldList]:
    """The split's list for each fold: from the sources, or else downloaded."""
    held = by_id(filter(list_name, job.sources.files), job.report, list_name)
    lists = []
    for fold in range(FOLDS):
        name = f"{FOLDERS[split]}/fold{fold}.txt"
        if name not in held:
            [held[name]] = job.fetch_url(
                f"{LISTS_URL}/{name}", name.replace("/", "_"), checksum=f"sha256:{SHA256[name]}"
            )
        pairs = _pairs(held[name], fold)
        # Of the lines as the authors write them, so that it does not matter how a copy was saved.
        checksum = hashlib.sha256("".join(f"{id_}__{target:02}\n" for id_, target in pairs).encode()).hexdigest()
        lists.append(FoldList(held[name], pairs, checksum == SHA256[name]))
    return lists


def _pairs(entry: Entry, fold: int) -> tuple[tuple[str, int], ...]:
    first, last = CLASSES_IN_A_FOLD * fold + 1, CLASSES_IN_A_FOLD * (fold + 1)
    pairs: dict[tuple[str, int], None] = {}
    for line in parse_lines(read_entry(entry), entry.path):
        if not line.strip(",; \t"):
            continue
        match = _LINE.fullmatch(line)
        if not match or not first <= int(match[2]) <= last:
            raise DataError(
                f"has the line {line!r}. A line is an image and a class from {first} to {last}, "
                f"as in 2007_000033__{first:02}.",
                entry.path,
            )
        if (match[1], int(match[2])) in pairs:
            raise DataError(f"has the line {line!r} twice. Keep one.", entry.path)
        pairs[match[1], int(match[2])] = None
    return tuple(pairs)
