"""Runs one job in a fresh worker process. A crash or a hang there is only an exception here."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from hetbench.devices.cores import thread_variables
from hetbench.measure.locks import lock_gpu
from hetbench.plugin.sources import numba_cache_folder
from hetbench.results.row import Status
from hetbench.support.subprocesses import python_command
from hetbench.worker.main import Job, ProcessResult, main

REPORT_SECONDS = 1.0
STANDARD_ERROR = 2
CRASH_HINTS: dict[int, str] = {
    signal.SIGKILL: "; the machine may be out of memory",
    signal.SIGSEGV: "; look for an index past a buffer's end, or an argument of the wrong type",
}

# Receives the current activity about once per second. An exception from it stops the process.
Report = Callable[[str], None]


class VariantError(Exception):
    """A variant is not verified. `status` and the message become its row's status and reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status, str(self))


def run_process(job: Job, report: Report) -> ProcessResult:
    """Wait for the job's GPU, run the job and return its result; or raise `VariantError`."""
    with lock_gpu(job.device, lambda: report(f"waiting for another run on {job.device.name}")):
        start, activity = time.monotonic(), f"{job.variant} on {job.device.label}"
        report(activity)
        with _start_worker(job) as (process, connection):
            try:
                connection.send(job)
                result = _await_result(connection, job.timeout, lambda: report(activity))
            except (EOFError, ConnectionError):
                raise VariantError("failed", _describe_exit(process.wait())) from None
        return dataclasses.replace(result, process_seconds=time.monotonic() - start)


@contextlib.contextmanager
def _start_worker(job: Job) -> Iterator[tuple[subprocess.Popen[bytes], Connection]]:
    """Start a worker process, and kill it and its children when the block ends."""
    connection, worker_end = multiprocessing.Pipe()
    command, environment = python_command(main)
    environment["NUMBA_CACHE_DIR"] = str(numba_cache_folder(job.variant_file))
    environment |= thread_variables(job.threads)
    with worker_end:
        process = subprocess.Popen(
            [*command, str(worker_end.fileno()), str(os.getpid())],
            env=environment,
            pass_fds=[worker_end.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=STANDARD_ERROR,  # keeps a plugin's prints out of our tables
            start_new_session=True,  # so that only the parent receives Ctrl-C
        )
    try:
        yield process, connection
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        connection.close()


def _await_result(
    connection: Connection, timeout: float, on_wait: Callable[[], None]
) -> ProcessResult:
    last_message = last_report = time.monotonic()
    while True:
        if connection.poll(min(REPORT_SECONDS, timeout)):
            status, content = connection.recv()
            if isinstance(content, ProcessResult):
                return content
            if status != "running":
                raise VariantError(status, content)
            last_message = time.monotonic()
        elif time.monotonic() - last_message >= timeout:
            advice = "if it is slow and not hung, raise --timeout"
            raise VariantError("failed", f"timed out: no answer in {timeout:g} s; {advice}")
        if time.monotonic() - last_report >= REPORT_SECONDS:
            on_wait()
            last_report = time.monotonic()


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code} before it gave an answer"
    hint = CRASH_HINTS.get(-code, "")
    return f"crashed with {signal.Signals(-code).name} ({signal.strsignal(-code)}){hint}"
