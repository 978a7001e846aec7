"""The CPU threads that share a piece of work."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from hetbench import usable_cores


class Workers(NamedTuple):
    """`map` hands the threads their work, and does not wait."""

    threads: int
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

    def run(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list(self.map(function, items))


@contextmanager
def new_workers(threads: int | None) -> Iterator[Workers]:
    """By default, one for each core. An error or Ctrl-C does not wait for their work."""
    threads = threads or usable_cores()
    executor = ThreadPoolExecutor(threads)
    try:
        yield Workers(threads, executor.map)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
