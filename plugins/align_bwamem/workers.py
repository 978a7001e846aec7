"""The CPU threads that share a piece of work."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from hetbench import usable_threads

_Result = TypeVar("_Result")


class Workers(NamedTuple):
    """`map` hands the threads their work, and does not wait."""

    threads: int
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

    def run(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list(self.map(function, items))


@contextmanager
def new_workers(threads: int | None, niceness: int = 0) -> Iterator[Workers]:
    """By default, one for each core. An error or Ctrl-C does not wait for their work."""
    threads = usable_threads(threads)
    # On Linux, each thread has its own niceness.
    executor = ThreadPoolExecutor(threads, initializer=os.nice, initargs=(niceness,))
    try:
        yield Workers(threads, executor.map)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def in_background(function: Callable[[], _Result]) -> Future[_Result]:
    """Start a daemon thread, which may wait on a pipe without keeping the process alive."""
    outcome: Future[_Result] = Future()
    threading.Thread(target=settle, args=(outcome, function), daemon=True).start()
    return outcome


def settle(outcome: Future[_Result], function: Callable[[], _Result]) -> None:
    try:
        outcome.set_result(function())
    except Exception as error:
        outcome.set_exception(error)
