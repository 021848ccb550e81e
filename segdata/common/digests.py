"""Short digests of content. They catch accidents, and are not meant to stop a forger."""

import hashlib
import json
from collections.abc import Iterable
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
