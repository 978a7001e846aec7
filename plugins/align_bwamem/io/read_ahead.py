"""Runs a generator on a thread of its own, a bounded number of items ahead of its consumer."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Generator
from typing import TypeVar

from numba.core.compiler_lock import global_compiler_lock

_Item = TypeVar("_Item")

# The threads are daemons, so that one that waits on an idle pipe cannot keep a failed command
# alive. None may be compiling, though, while the process takes LLVM down.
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
