"""A lock between processes that says when it has to wait."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from hetbench.support.files import naming_cache
from hetbench.support.progress import show_progress

WAIT_SECONDS = 1.0


@contextlib.contextmanager
def hold_lock(path: Path, waiting: str | Callable[[], None]) -> Iterator[None]:
    """Hold a lock file for the block. The system releases the lock of a process that dies.

    While another process holds it, `waiting` is shown as progress or, if it is a function, called
    each second.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=0o666)

    def acquire(seconds: float) -> bool:
        with naming_cache(Path(path)), contextlib.suppress(Timeout):
            lock.acquire(timeout=seconds)
        return lock.is_locked

    if not acquire(0):
        with contextlib.ExitStack() as stack:
            if isinstance(waiting, str):
                waiting = functools.partial(stack.enter_context(show_progress(waiting)), 0, 1)
            while not acquire(WAIT_SECONDS):
                waiting()
    try:
        yield
    finally:
        lock.release()
