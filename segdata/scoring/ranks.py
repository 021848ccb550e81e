"""Gathering rows from the ranks of a distributed `evaluate` run, through its shared cache folder.

A rank holds a lock on its file until rank 0 has taken it. So what a crashed run left is never read, and
one experiment id serves any number of rounds.
"""

import pickle
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from segdata.errors import DataError
from segdata.files.output import write_whole


def hand_in(folder: Path, rank: int, share: Any, timeout: float) -> None:
    path = folder / f"rank{rank}-{uuid.uuid4().hex}.rows"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(f"{path}.lock"):
            write_whole(path, pickle.dumps(share))
            _wait(lambda: not path.exists(), timeout, f"Rank 0 did not take the counts of rank {rank}")
    finally:
        path.unlink(missing_ok=True)
        Path(f"{path}.lock").unlink(missing_ok=True)


def gather(folder: Path, ranks: int, timeout: float) -> list[Any]:
    found: dict[int, Path] = {}

    def all_are_in() -> bool:
        for rank in range(1, ranks):
            live = [path for path in folder.glob(f"rank{rank}-*.rows") if _is_held(path)]
            if len(live) > 1:
                raise DataError(f"Two processes claim rank {rank}. Give each run its own experiment_id.")
            if live:
                found[rank] = live[0]
        return len(found) == ranks - 1

    _wait(all_are_in, timeout, "Not every rank handed in its counts")
    shares = [pickle.loads(found[rank].read_bytes()) for rank in sorted(found)]
    for path in found.values():
        path.unlink()
    return shares


def _is_held(path: Path) -> bool:
    try:
        with FileLock(f"{path}.lock", timeout=0):
            path.unlink(missing_ok=True)
            return False
    except Timeout:
        return True


def _wait(done: Callable[[], bool], timeout: float, failure: str) -> None:
    deadline = time.monotonic() + timeout
    while not done():
        if time.monotonic() > deadline:
            raise DataError(
                f"{failure} within {timeout} s. Every rank must call compute(), with one cache_dir and "
                "experiment_id. If some are slow, raise `timeout`."
            )
        time.sleep(0.01)
