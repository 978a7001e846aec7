"""Ways to work on several batches at once, which keep the order and bound the memory."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from numba.core.compiler_lock import global_compiler_lock

from align_bwamem.workers import in_background, settle

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Threads that read or write are daemons, so that one that waits on a pipe cannot keep a failed
# command alive. None may be compiling, though, while the process takes LLVM down.
atexit.register(global_compiler_lock.acquire)


def read_ahead(items: Generator[_Item, None, None], depth: int = 1) -> Generator[_Item, None, None]:
    """Yield each item while another thread, which starts now, computes the next `depth`."""
    ready: queue.SimpleQueue[_Item | BaseException | None] = queue.SimpleQueue()
    room, is_abandoned = threading.Semaphore(depth), threading.Event()

    def produce() -> None:
        try:
            with contextlib.closing(items):  # which frees a process that is writing to its pipe
                while room.acquire() and not is_abandoned.is_set():
                    ready.put(next(items))
        except BaseException as error:
            ready.put(None if isinstance(error, StopIteration) else error)

    def results() -> Generator[_Item, None, None]:
        try:
            while (item := ready.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                room.release()
                yield item
        finally:
            is_abandoned.set()
            room.release()

    threading.Thread(target=produce, daemon=True).start()
    return results()


def map_ahead(
    function: Callable[[_Item], _Result], items: Iterator[_Item], depth: int
) -> Generator[_Result, None, None]:
    """Yield each result, while threads compute the next `depth`.

    If `items` raises, the earlier results still come before the error.
    """
    with (
        ThreadPoolExecutor(depth + 1) as executor,
        contextlib.closing(
            read_ahead((executor.submit(function, item) for item in items), depth)
        ) as futures,
    ):
        for future in futures:
            yield future.result()


class DeviceThread:
    """Runs other threads' calls, one at a time, on the thread that owns the CUDA context."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._calls, self._lock, self._is_open = queue.SimpleQueue(), threading.Lock(), True

    def call(self, function: Callable[[], _Result]) -> _Result:
        outcome: Future[_Result] = Future()
        with self._lock:
            if self._is_open:
                self._calls.put((outcome, function))
            else:
                outcome.cancel()
        return outcome.result()

    def serve_during(self, work: Callable[[], None]) -> None:
        """Run `work` on another thread, and the calls on this one until it ends, or Ctrl-C."""
        done = in_background(work)
        done.add_done_callback(lambda _: self._calls.put(None))
        call = None
        try:
            while call := self._calls.get():
                settle(*call)
        finally:
            with self._lock:
                self._is_open = False
            for left in (call, *(self._calls.get() for _ in range(self._calls.qsize()))):
                if left:
                    left[0].cancel()
        done.result()
