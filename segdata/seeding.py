"""Randomness that is a hash of its inputs, and so the same on every machine and version."""

import xxhash


def stable_int(*parts: str | int) -> int:
    """A uniform 64-bit number that depends on the parts alone."""
    return xxhash.xxh3_64_intdigest("\0".join(map(str, parts)).encode())
