"""The parent's handle on a worker process: a crash or a hang there is only an exception here."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from hetbench.devices.discovery import python_command
from hetbench.plugin.sources import numba_cache_folder
from hetbench.results.row import Status
from hetbench.worker import main as worker
from hetbench.worker.clock import Sample, StartUp

HEARTBEAT_SECONDS = 1.0
# A core that sleeps between samples wakes with cold caches, which adds 0.1 ms or more to the next.
BURST_SECONDS = 0.02
STANDARD_ERROR = 2
CRASH_HINTS: dict[int, str] = {
    signal.SIGKILL: "; the machine may be out of memory",
    signal.SIGSEGV: "; look for an index past a buffer's end, or an argument of the wrong type",
}


class VariantError(Exception):
    """The variant's row is not verified."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status, str(self))


class WorkerProcess:
    """`timeout` limits each call. `heartbeat` is called now and then while one takes long."""

    def __init__(self, job: worker.Job, timeout: float, heartbeat: Callable[[], None]) -> None:
        self._job = job
        self._timeout = timeout
        self._heartbeat = heartbeat
        self._unread: deque[Sample] = deque()
        self._connection, far_end = multiprocessing.Pipe()
        command, environment = python_command(worker.__name__, worker.serve.__name__)
        environment["NUMBA_CACHE_DIR"] = str(numba_cache_folder(job.variant_file))
        environment["NUMBA_NUM_THREADS"] = str(job.threads)
        with far_end:
            self._process = subprocess.Popen(
                [*command, str(far_end.fileno()), str(os.getpid())],
                env=environment,
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,  # a plugin's prints are not our data
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.close()

    def start(self) -> StartUp:
        start_up: StartUp = self._call("start", self._job)
        return start_up

    def sample(self) -> Sample:
        if not self._unread:
            self._unread.extend(self._call("burst", BURST_SECONDS))
        return self._unread.popleft()

    def run_once(self) -> None:
        self._call("burst", 0)

    def finish(self) -> tuple[int | None, int]:
        peak_bytes, runs = self._call("finish")
        return peak_bytes, runs

    def _call(self, method: str, *arguments: object) -> Any:
        deadline = time.monotonic() + self._timeout
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(min(HEARTBEAT_SECONDS, self._timeout)):
                if time.monotonic() >= deadline:
                    raise VariantError(
                        "failed",
                        f"timed out: no answer in {self._timeout:g} s; "
                        "if it is slow and not hung, raise --timeout",
                    )
                self._heartbeat()
            status, result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise VariantError("failed", self._cause_of_death()) from None
        if status != "ok":
            raise VariantError(status, result)
        return result

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"its process exited with status {code} before it gave an answer"
        hint = CRASH_HINTS.get(-code, "")
        return f"crashed with {signal.Signals(-code).name} ({signal.strsignal(-code)}){hint}"
