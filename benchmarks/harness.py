"""Timing and reporting. Each suite is a module with `run(bench)`."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
REAL_DATA = (Path(__file__).parent.parent / os.environ.get("SEGDATA_TEST_DATA", "../shared/data")).resolve()
SIZES = ("small", "real", "tenfold")
# A child of a large process starts with its parent's peak, so a small go-between starts it and measures.
_GO_BETWEEN = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak, os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int | None = None


HEADER = """\
| task | items | seconds | peak MB | peer | peer's seconds | times as fast | target |
|---|--:|--:|--:|---|--:|--:|---|"""


@dataclass
class Row:
    task: str
    size: str
    items: int
    seconds: float
    megabytes: float | None
    peer: str
    peer_seconds: float | None = None
    # Whether each target was met.
    targets: dict[str, bool] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return (self.peer_seconds or 0) / self.seconds

    def as_markdown(self) -> str:
        cells = [self.task, f"{self.items:,}", f"{self.seconds:.3g}", f"{self.megabytes:.0f}" if self.megabytes else ""]
        cells += [self.peer, f"{self.peer_seconds:.3g}", f"{self.ratio:.2f}"] if self.peer_seconds else ["", "", ""]
        cells.append(", ".join(f"{target} {'met' if met else 'MISSED'}" for target, met in self.targets.items()))
        return f"| {' | '.join(cells)} |"


@dataclass
class Bench:
    size: str
    # Empty, deleted afterwards, and the working folder. SEGDATA_HOME and HF_HOME lie elsewhere.
    folder: Path
    rows: list[Row] = field(default_factory=list)

    @property
    def data(self) -> Path:
        """The folder of real data that the tests use too."""
        return REAL_DATA

    def shared(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """A peer's loop on as many threads as segdata gets, each taking an equal part of the items."""
        todo = list(items)
        size = -(-len(todo) // (4 * CORES))
        parts = [todo[start : start + size] for start in range(0, len(todo), size)]
        with ThreadPoolExecutor(CORES) as pool:
            done = pool.map(lambda part: [function(item) for item in part], parts)
            return [result for part in done for result in part]

    def pick(self, small: Any, real: Any, tenfold: Any = None) -> Any:
        return {"small": small, "real": real, "tenfold": 10 * real if tenfold is None else tenfold}[self.size]

    def time(self, *calls: Callable[[], object], repeat: int = 3) -> list[Timing]:
        """The best time of each call. They take turns, so that a busy moment hits all alike."""
        # Never just once: the first touch of fresh memory can triple a time on a virtual machine.
        best = [float("inf")] * len(calls)
        for _ in range(min(repeat, 2) if self.size == "tenfold" else repeat):
            for at, call in enumerate(calls):
                start = time.perf_counter()
                call()
                best[at] = min(best[at], time.perf_counter() - start)
        return [Timing(seconds) for seconds in best]

    def command(self, *words: object, repeat: int = 1, status: int = 0) -> Timing:
        """A whole `segdata` process, with its peak memory."""
        return self.process("-m", "segdata", *words, repeat=repeat, status=status)

    def process(self, *words: object, repeat: int = 1, status: int = 0) -> Timing:
        """A whole Python process, with its peak memory."""
        timings = []
        for _ in range(repeat):
            call = [sys.executable, "-c", _GO_BETWEEN, sys.executable, *map(str, words)]
            done = subprocess.run(call, capture_output=True, text=True, check=True, env=os.environ)
            seconds, peak, code = done.stdout.split()
            if int(code) != status:
                raise RuntimeError(f"{words} ended with {code}:\n{done.stderr}")
            timings.append(Timing(float(seconds), int(peak)))
        return min(timings)

    def report(
        self,
        task: str,
        count: int,
        ours: Timing,
        peer: Timing | None = None,
        peer_name: str = "",
        *,
        at_least: float | None = None,
        under_seconds: float | None = None,
        under_mb: float | None = None,
    ) -> None:
        """Print and keep a row. `at_least` is the wanted ratio of the peer's time to ours."""
        row = Row(task, self.size, count, ours.seconds, ours.peak_bytes and ours.peak_bytes / 1e6, peer_name)
        row.peer_seconds = peer.seconds if peer else None
        if self.size == "real":  # the size at which targets are judged
            if at_least:
                row.targets[f"{round(at_least, 2):g}x"] = row.ratio >= at_least
            if under_seconds:
                row.targets[f"{under_seconds:g} s"] = row.seconds < under_seconds
            if under_mb:
                row.targets[f"{under_mb:g} MB"] = (row.megabytes or 0) < under_mb
        self.rows.append(row)
        print(row.as_markdown(), flush=True)

    def agreeing(
        self, ours: Callable[[], Any], peer: Callable[[], Any], tolerance: float, repeat: int = 3
    ) -> list[Timing]:
        """The two timings, once each of the peer's scores is seen to be ours too."""
        found: dict[str, float] = {}
        expected: dict[str, float] = {}
        timings = self.time(lambda: found.update(ours()), lambda: expected.update(peer()), repeat=repeat)
        if any(abs(found[key] - value) > tolerance for key, value in expected.items()):
            raise RuntimeError(f"The peer gives {expected}, and segdata {found}.")
        return timings
