"""The order of results and errors when several batches are under way."""

import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from align_bwamem.io.overlap import DeviceThread, map_ahead, read_ahead
from hetbench import InputError


def test_results_keep_their_order_and_precede_the_error_of_later_input():
    def items():
        yield from range(40)
        raise InputError("late")

    waits = np.random.default_rng(0).random(40) / 500
    results = map_ahead(lambda number: time.sleep(waits[number]) or number, items(), 4)
    assert [next(results) for _ in waits] == [*range(40)]
    with pytest.raises(InputError, match="late"):
        next(results)


def test_a_slow_reader_of_results_holds_the_next_items_back():
    started, together = [], threading.Barrier(4)
    results = map_ahead(lambda number: (started.append(number), together.wait(60)), range(99), 3)
    next(results)
    time.sleep(0.05)
    assert sorted(started) == [0, 1, 2, 3]
    results.close()


def test_calls_run_on_the_device_thread_and_none_waits_once_it_has_left():
    device_thread, seen = DeviceThread(), []

    def work():
        seen.extend([threading.get_ident(), device_thread.call(threading.get_ident)])
        device_thread.call(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        device_thread.serve_during(work)
    assert seen[0] != seen[1] == threading.get_ident()
    with pytest.raises(CancelledError):
        device_thread.call(print)


def test_an_abandoned_reader_stays_within_its_depth_and_is_closed():
    made, is_closed = [], threading.Event()

    def items():
        try:
            for number in range(99):
                made.append(number)
                yield number
        finally:
            is_closed.set()

    ahead = read_ahead(items(), 3)
    assert next(ahead) == 0
    ahead.close()
    assert is_closed.wait(60)
    assert len(made) <= 4
