"""Two ways to work on several batches at once, which both keep the order and bound the memory."""

import atexit
import contextlib
import queue
import threading
from collections.abc import Generator, Iterator
from typing import TypeVar

from numba.core.compiler_lock import global_compiler_lock

from hetbench import InputError

_Item = TypeVar("_Item")

# Reading threads are daemons, so that one that waits on an idle pipe cannot keep a failed command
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


def overlapped(tasks: Iterator[Iterator[_Item | None]]) -> Iterator[_Item]:
    """The result of each task, which yields None whenever it would wait, and then its result.

    Each round starts a task, and then takes one step of each earlier one, all on this thread. The
    oldest comes last, so that the others have work queued while its result is awaited. If `tasks`
    meets bad input, the earlier results still come before the error.
    """
    results: dict[Iterator[_Item | None], _Item | None] = {}  # of the started tasks, in order

    def take_round(*new: Iterator[_Item | None]) -> Iterator[_Item]:
        for task in (*new, *reversed(results)):
            if results.get(task) is None:
                results[task] = next(task)
        while results and (result := results[first := next(iter(results))]) is not None:
            del results[first]
            yield result

    failure = None
    while True:
        try:
            task = next(tasks)
        except StopIteration:
            break
        except InputError as error:
            failure = error
            break
        yield from take_round(task)
    while results:
        yield from take_round()
    if failure:
        raise failure
