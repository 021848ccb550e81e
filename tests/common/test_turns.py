import threading
import time
from types import SimpleNamespace

import pytest

from segdata.common import turns
from segdata.common.turns import out_of_turn
from segdata.common.workers import Workers


@pytest.fixture
def clock(monkeypatch):
    """Items say how long they took, so that a busy machine changes nothing."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(turns, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 60)
    return clock


def run(work, items):
    return list(Workers(2).map(work, items, chunk=8, may_be_quick=True))


def test_quick_items_are_worked_on_one_at_a_time_despite_a_slow_first_one(clock):
    busy = threading.Lock()

    def work(seconds):
        assert busy.acquire(blocking=False)
        time.sleep(0.0005)
        clock.now += seconds
        busy.release()
        return seconds

    durations = [1.0] + [1e-4, 5e-4] * 40
    assert run(work, durations) == durations


def test_slow_items_are_soon_worked_on_at_once(clock):
    both = threading.Barrier(2, timeout=30)

    def work(number):
        clock.now += 0.1
        if number in (4, 12):
            both.wait()
        return number

    assert run(work, range(16)) == list(range(16))


def test_another_thread_has_its_turn_during_a_long_call_which_does_not_count_as_slow(clock):
    both, busy = threading.Barrier(2, timeout=30), threading.Lock()

    def work(number):
        with out_of_turn():
            both.wait()
            clock.now += 0.1 * (number < 8)
            both.wait()
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()
        return number

    assert run(work, range(16)) == list(range(16))


def test_no_thread_waits_long_for_one_very_slow_item(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 0.01)
    both = threading.Barrier(2, timeout=30)
    assert run(lambda number: number % 8 or both.wait() * 0, range(16)) == 2 * list(range(8))


@pytest.mark.parametrize("in_turn", [True, False])
def test_an_error_reaches_the_caller_and_leaves_no_thread_waiting(clock, in_turn):
    def work(number):
        with out_of_turn():
            quotient = 1 / (number + in_turn)
        return quotient / number

    start = time.monotonic()
    with pytest.raises(ZeroDivisionError):
        run(work, range(64))
    assert time.monotonic() - start < turns._LONGEST_WAIT
