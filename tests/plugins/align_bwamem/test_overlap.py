"""The order of results and errors when several batches are under way."""

import threading

import numpy as np
import pytest

from align_bwamem.io.overlap import overlapped, read_ahead
from hetbench import InputError


def task(number, waits, log):
    for _ in range(waits):
        log.append(number)
        yield None
    yield number


def test_results_keep_their_order_and_precede_the_error_of_later_input():
    def tasks(waits):
        yield from (task(number, own, []) for number, own in enumerate(waits))
        raise InputError("late")

    for waits in np.random.default_rng(0).integers(4, size=(50, 6)):
        results = overlapped(tasks(waits))
        assert [next(results) for _ in waits] == [*range(6)]
        with pytest.raises(InputError, match="late"):
            next(results)


def test_the_next_tasks_start_before_a_result_is_awaited_but_no_further_ones():
    log = []
    assert next(overlapped(task(number, 2, log) for number in range(9))) == 0
    assert set(log) == {0, 1, 2}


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
