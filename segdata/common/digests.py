"""Short digests of content. They catch accidents, and are not meant to stop a forger."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import xxhash


def content_digest(data: Any, *shape: int) -> int:
    """64 bits for a contiguous buffer and its shape."""
    return xxhash.xxh3_64_intdigest(data, seed=xxhash.xxh3_64_intdigest(repr(shape).encode()))


def set_digest(members: Iterable[int]) -> str:
    """One digest for many, whatever their order."""
    return f"{sum(members) % 2**64:016x}"


def json_digest(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def stable_int(*parts: str | int) -> int:
    """A uniform 64-bit number that depends on the parts alone."""
    return xxhash.xxh3_64_intdigest("\0".join(map(str, parts)).encode())


def stable_ints(*parts: str | int) -> Iterator[int]:
    """`stable_int(*parts, 0)`, `stable_int(*parts, 1)` and so on, with the parts joined only once."""
    start = "\0".join(map(str, parts)).encode()
    return (xxhash.xxh3_64_intdigest(b"%b\0%d" % (start, number)) for number in count())
