"""Runs jobs in a worker process. A crash or a hang there is only an exception here."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from hetbench.devices.compiler import SCRATCH_VARIABLE, opencl_cache_folders
from hetbench.devices.cores import thread_variables
from hetbench.measure.locks import lock_gpu
from hetbench.plugin.sources import numba_cache_folder
from hetbench.results.row import Status
from hetbench.support.cache import drop_damaged, note_written
from hetbench.support.cache_entries import cache_folder
from hetbench.support.errors import CacheError
from hetbench.support.scratch import scratch_folder
from hetbench.support.subprocesses import python_command
from hetbench.support.system import fill_closed_streams
from hetbench.worker.job import Job, ProcessResult
from hetbench.worker.main import main

REPORT_SECONDS = 1.0
STANDARD_ERROR = 2
CRASH_HINTS = {
    "SIGKILL": "; the machine may be out of memory",
    "SIGABRT": "; if malloc reported corruption, look for a write outside an array",
    "SIGSEGV": "; look for an index past a buffer's end, or an argument of the wrong type",
}

# Receives the current activity about once per second. An exception from it stops the process.
Report = Callable[[str], None]


class VariantError(Exception):
    """A variant is not verified. `status` and the message become its row's status and reason.

    `is_refusal` says that the variant itself turned the input down.
    """

    def __init__(self, status: Status, reason: str, is_refusal: bool = False) -> None:
        super().__init__(reason)
        self.status, self.is_refusal = status, is_refusal

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status, str(self), self.is_refusal)


class WorkerProcess:
    """A process for this job's case. It starts with its first job, and `job` is its latest."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.has_answered = False  # whether a call of that job has been verified
        fill_closed_streams()
        self._connection, self._worker_end = multiprocessing.Pipe()
        self._process: subprocess.Popen[bytes] | None = None
        self._cleanup = contextlib.ExitStack()  # of what a killed process cannot do itself

    def run(self, job: Job, report: Report) -> ProcessResult:
        """Wait for the job's GPU, run the job and return its result; or raise `VariantError`."""
        with wait_for_gpu(job, report):
            start, is_kept = time.monotonic(), False
            try:
                self.send(job)
                result = self.receive(report)
                is_kept = job.is_kept
            finally:
                if not is_kept:
                    self.close()  # before another run gets the GPU
            return dataclasses.replace(result, process_seconds=time.monotonic() - start)

    def send(self, job: Job) -> None:
        self.job, self.has_answered = job, False
        if not self._process:
            self._start()
        self._wake(job)

    def receive(self, report: Report) -> ProcessResult:
        report(self._activity)
        result = self._next_reply(report)
        assert result
        return result

    def await_turn(self, report: Report) -> None:
        """Stop the process once it has set up a job that takes turns."""
        report(self._activity)
        self._next_reply(report)
        self.pause()

    def take_turn(self, report: Report, core: int | None) -> None:
        """With a `core`, the turn starts there."""
        self._wake((True, core))
        self._next_reply(report)
        self.pause()

    def finish(self, report: Report) -> ProcessResult:
        """End the turns."""
        self._wake((False, None))
        return self.receive(report)

    @property
    def _activity(self) -> str:
        return f"{self.job.variant} on {self.job.device.label}"

    def _wake(self, message: Job | tuple[bool, int | None]) -> None:
        self._signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # the next reply says how the process ended
            self._connection.send(message)

    def _next_reply(self, report: Report) -> ProcessResult | None:
        """The job's result, or None if the process waits for a turn."""
        assert self._process
        last_message = last_report = time.monotonic()
        timeout = self.job.timeout
        while time.monotonic() - last_message < timeout or self._connection.poll():
            if self._connection.poll(min(REPORT_SECONDS, timeout)):
                try:
                    status, content = self._connection.recv()
                except (EOFError, ConnectionError):
                    raise VariantError("failed", _describe_exit(self._process.wait())) from None
                if isinstance(content, ProcessResult):
                    return content
                if isinstance(content, CacheError):
                    raise content
                if status == "waiting":
                    return None
                if status != "running":
                    raise VariantError(status, *content)
                self.has_answered, last_message = bool(content), time.monotonic()
            if time.monotonic() - last_report >= REPORT_SECONDS:
                report(self._activity)
                last_report = time.monotonic()
        advice = "if it is slow and not hung, raise --timeout"
        raise VariantError("failed", f"timed out: no answer in {timeout:g} s; {advice}")

    def pause(self) -> None:
        assert self._process
        self._signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def private_bytes(self) -> int:
        """The resident memory that is not a shared library's or a mapped file's."""
        assert self._process
        memory = psutil.Process(self._process.pid).memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def kill(self) -> None:
        """Kill the process and its children, without waiting."""
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        if self._process:
            self._process.wait()
        self._process = None
        self._connection.close()
        self._worker_end.close()
        self._cleanup.close()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self._process:
                os.killpg(self._process.pid, number)

    def _start(self) -> None:
        command, environment = python_command(main)
        environment[SCRATCH_VARIABLE] = str(self._cleanup.enter_context(scratch_folder()))
        # This is for a plugin's own `numba.njit(cache=True)`.
        plain_numba = numba_cache_folder(self.job.variant_file) / "plain"
        environment["NUMBA_CACHE_DIR"] = self._checked_cache(plain_numba)
        if self.job.device.backend == "opencl":  # the device checks these when it is opened
            for folder in opencl_cache_folders().values():
                self._cleanup.callback(note_written, folder)
        environment |= thread_variables(self.job.threads)
        # Containers often have no bytecode, and forbid writing any beside the source. Importing
        # the libraries then takes several times as long, in every process.
        has_bytecode = Path(cache_from_source(np.__file__)).is_file()
        if not has_bytecode and environment.get("PYTHONDONTWRITEBYTECODE"):
            del environment["PYTHONDONTWRITEBYTECODE"]
            environment["PYTHONPYCACHEPREFIX"] = self._checked_cache(cache_folder("bytecode"))
        with self._worker_end as end:
            self._process = subprocess.Popen(
                [*self.job.sanitizer, *command, str(end.fileno()), str(os.getpid())],
                env=environment,
                pass_fds=[end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,  # keeps a plugin's prints out of our tables
                start_new_session=True,  # so that only the parent receives Ctrl-C
            )

    def _checked_cache(self, folder: Path) -> str:
        drop_damaged(folder)
        self._cleanup.callback(note_written, folder)
        return str(folder)


def wait_for_gpu(job: Job, report: Report) -> contextlib.AbstractContextManager[None]:
    return lock_gpu(job.device, lambda: report(f"waiting for another run on {job.device.name}"))


def run_process(job: Job, report: Report) -> ProcessResult:
    """Run one job in a fresh process, or raise `VariantError`."""
    with contextlib.closing(WorkerProcess(job)) as process:
        return process.run(job, report)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code} before it gave an answer"
    name = signal.Signals(-code).name
    return f"crashed with {name} ({signal.strsignal(-code)}){CRASH_HINTS.get(name, '')}"
