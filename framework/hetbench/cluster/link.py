"""Calls to one Dask worker, which run there once or not at all."""

import contextlib
import pickle
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import distributed

from hetbench.cluster import tasks
from hetbench.support.errors import HetbenchError

LOOK_EVERY_SECONDS = 0.25
FETCH_SECONDS = 60
_T = TypeVar("_T")


class WorkerLostError(Exception):
    """The worker has gone, or cannot do our work. It is not asked again."""

    def __init__(self, link: "Link") -> None:
        super().__init__(link.fault)
        self.link = link


class StoppedError(Exception):
    """The run is over, and this thread should end."""


class _Call:
    """Unpickling this makes the call. So a scheduler needs no hetbench, and sees only bytes."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class Link:
    """Once `fault` is set, by a call or by whoever watches the scheduler, every call fails."""

    def __init__(self, client: distributed.Client, address: str, stop: threading.Event) -> None:
        self.address = address
        self.worker_id = ""
        self.fault: str | None = None
        self._client = client
        self._stop = stop

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        result: _T = self.wait(self.start(function, *arguments))
        return result

    def start(self, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self._submit(_Call(tasks.serve, self.worker_id, function, arguments))

    def ask(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call a worker that may have another hetbench, or none. Its errors are raised as such."""
        result: _T = self.wait(self._submit(_Call(function, *arguments)), ImportError)
        return result

    def lost(self, fault: str) -> WorkerLostError:
        self.fault = self.fault or fault
        return WorkerLostError(self)

    def _submit(self, call: _Call) -> distributed.Future:
        self._check()
        # A key of its own, one worker and no retries: Dask can neither merge, move nor repeat it.
        return self._client.submit(
            pickle.loads,
            pickle.dumps(call),
            key=f"hetbench-{secrets.token_hex(16)}",
            workers=[self.address],
            allow_other_workers=False,
            retries=0,
        )

    def wait(
        self,
        future: distributed.Future,
        *passed_on: type[Exception],
        on_wait: Callable[[], None] = lambda: None,
    ) -> Any:
        try:
            while True:
                on_wait()
                self._check()
                with contextlib.suppress(TimeoutError):
                    if future.status == "error":
                        raise self._fault_of(future.exception(), passed_on)
                    if future.done():
                        return future.result(FETCH_SECONDS)
                    future.exception(LOOK_EVERY_SECONDS)  # waits, and raises none of the task's
        except (CancelledError, OSError) as error:
            self._check()
            raise self.lost(f"its task was cancelled ({error})") from None
        finally:
            future.release()

    def _fault_of(self, error: Exception, passed_on: tuple[type[Exception], ...]) -> Exception:
        if isinstance(error, passed_on):
            return error
        return self.lost(str(error) if isinstance(error, HetbenchError) else repr(error))

    def _check(self) -> None:
        if self._stop.is_set() or self._client.status != "running":
            raise StoppedError
        if self.fault:
            raise WorkerLostError(self)
