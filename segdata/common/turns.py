"""Threads that take turns while their items are quick.

Every system call and NumPy operation passes the GIL to a waiting thread, some twenty times for a pair of masks. On
small masks that costs all that a second core would gain. So one thread at a time works on such items, and the others
wait for their turn, or make a long call that needs no GIL, `out_of_turn`. Once the items prove slow, all work at once.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

# An item is quick if it takes less than this of its thread's turn.
_QUICK_SECONDS = 0.00035
# Turns end once the items have run over by this much. Quick items make up for slow ones.
_MOST_OVERRUN = 0.01
# No item counts for more than this, as the first may load a library, and any may meet the garbage collector.
_MOST_COUNTED = 0.004
# Turns also end once a thread has waited this many seconds for one.
_LONGEST_WAIT = 2


class _Thread(threading.local):
    # Those whose turn this thread has, and since when its item has had it.
    turns: "Turns | None" = None
    since = 0.0


_thread = _Thread()


class Turns:
    """Shared by the threads of one job."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._overrun, self._have_ended = 0.0, False

    def collect(self, results: Iterator[Result]) -> list[Result]:
        """`list(results)`, in this thread's turn."""
        done = []
        self.take()
        try:
            for result in results:
                done.append(result)
                if _thread.turns is self:
                    self._judge_item()
        finally:
            self.give_up()
        return done

    def take(self) -> None:
        if not self._have_ended and self._lock.acquire(timeout=_LONGEST_WAIT):
            _thread.turns, _thread.since = self, time.perf_counter()
        else:
            self._have_ended = True
        if self._have_ended:
            self.give_up()

    def give_up(self) -> None:
        if _thread.turns is self:
            _thread.turns = None
            self._lock.release()

    def _judge_item(self) -> None:
        now = time.perf_counter()
        seconds, _thread.since = now - _thread.since, now
        self._overrun = max(0, self._overrun + min(seconds, _MOST_COUNTED) - _QUICK_SECONDS)
        if self._overrun > _MOST_OVERRUN:
            self._have_ended = True
            self.give_up()


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Around a long call that frees the GIL. If this thread has a turn, another can take one meanwhile."""
    turns, spent = _thread.turns, time.perf_counter() - _thread.since
    if turns is None:
        yield
        return
    turns.give_up()
    yield
    turns.take()
    _thread.since -= spent
