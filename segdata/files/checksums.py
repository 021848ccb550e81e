"""Checksums of files, written as `sha256:HEX` or `md5:HEX`."""

import hashlib
import re
from typing import IO

from segdata.errors import UsageError


def algorithm_of(checksum: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", checksum):
        raise UsageError(f"{checksum!r} is not a checksum. Write sha256:HEX or md5:HEX, in lower case.")
    return checksum.partition(":")[0]


def checksum_of(file: IO[bytes], algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    while block := file.read(1 << 20):
        digest.update(block)
    return f"{algorithm}:{digest.hexdigest()}"
