"""The worker process: it receives a `Job`, runs it, and sends back a `ProcessResult`.

A kept process then waits for its variant's next workload. It keeps the device open and the
libraries loaded, and nothing else.
"""

import contextlib
import ctypes
import faulthandler
import gc
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection

import psutil

from hetbench.devices.base import Device
from hetbench.devices.discovery import open_device
from hetbench.devices.libraries import PACKAGES, Library
from hetbench.plugin.loading import describe_exception, load_origin
from hetbench.support.errors import CacheError, InputError, UnsupportedError
from hetbench.worker.clock import StartUp, time_opening
from hetbench.worker.device_arrays import open_library
from hetbench.worker.gate import WrongAnswerError
from hetbench.worker.gpu_monitor import GpuMonitor
from hetbench.worker.job import Job, ProcessResult
from hetbench.worker.measuring import Measurement
from hetbench.worker.modules import forget_modules

PR_SET_PDEATHSIG = 1  # from <sys/prctl.h>
# A message wakes the parent, which could disturb the next sample, so few are sent.
HEARTBEAT_SECONDS = 0.1


class Worker:
    """Opens the first job's device and library. Later jobs must have the same."""

    def __init__(self, job: Job) -> None:
        if job.old_tree:
            job.old_tree.enter()
        if job.threads == 1 and job.device.backend == "cpu":
            _confine_to_one_core()
        self._library: Library | None = None
        self._device, self._opening_seconds = time_opening(lambda: self._open(job))
        # Before the plugin is imported, to see any queues that it creates while it loads.
        self._device.watch_other_libraries()

    def run(
        self, job: Job, heartbeat: Callable[[int], None], await_turn: Callable[[], bool]
    ) -> ProcessResult:
        if job.only_opens:
            load_origin(job.variant_origin)  # for the libraries that it imports
            result = ProcessResult(StartUp(self._opening_seconds, 0.0), [], [])
        else:
            arguments = (self._device, self._library, self._opening_seconds, heartbeat)
            result = Measurement(job, *arguments).run(await_turn)
        # A child process would stay stopped for ever if the parent were killed.
        if not job.is_kept or psutil.Process().children():
            return result
        if not forget_modules([job.plugin_file, job.variant_file]):
            return result
        self._device.reset()
        gc.collect()
        if self._library:
            self._library.release()
        return replace(result, can_be_kept=True, gpu_used_share=GpuMonitor(job.device).used_share())

    def _open(self, job: Job) -> Device:
        if job.arrays:
            self._library = open_library(job.arrays, job.device.name)
        return open_device(job.device, job.threads, for_library=bool(job.arrays))


def main() -> None:
    """Run each job that the parent sends, and reply with (status, result or reason).

    Until then, ("running", calls verified) says that a step has ended, and restarts the timeout.
    A job that takes turns sends ("waiting", None), and is told whether it gets another, and where.
    The parent kills this process in the end, since a driver's exit handlers can hang or print.
    """
    descriptor, parent = map(int, sys.argv[1:])
    _die_with(parent)
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    connection, last_heartbeat = Connection(descriptor), time.monotonic()

    def heartbeat(calls: int) -> None:
        nonlocal last_heartbeat
        if calls == 1 or time.monotonic() - last_heartbeat >= HEARTBEAT_SECONDS:
            connection.send(("running", calls))
            last_heartbeat = time.monotonic()

    def await_turn() -> bool:
        connection.send(("waiting", None))
        has_turn, core = connection.recv()
        if core is not None:
            _move_to(core)
        return bool(has_turn)

    worker = None
    while True:
        job = connection.recv()
        try:
            worker = worker or Worker(job)
            reply: tuple[str, object] = ("verified", worker.run(job, heartbeat, await_turn))
        except CacheError as error:
            reply = "failed", error
        except Exception as error:
            reply = _verdict(error)
        sys.stdout.flush()
        connection.send(reply)


def _verdict(error: Exception) -> tuple[str, tuple[str, bool]]:
    """The status, with the reason and whether the variant refused its input."""
    if isinstance(error, ModuleNotFoundError) and error.name in PACKAGES:
        return "skipped", (f"{error.name} is not installed; {PACKAGES[error.name]}", False)
    if isinstance(error, WrongAnswerError):
        return "wrong", (str(error), False)
    status = "skipped" if isinstance(error, UnsupportedError) else "failed"
    return status, (describe_exception(error), isinstance(error, InputError))


def _confine_to_one_core() -> None:
    """Hold even the threads that a variant starts itself to the core that this process is on."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, [psutil.Process().cpu_num()])


def _move_to(core: int) -> None:
    """A process that keeps to one core stays on the new one. Any other may leave it again."""
    allowed = os.sched_getaffinity(0)
    for thread in [0] if len(allowed) > 1 else [one.id for one in psutil.Process().threads()]:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, [core])
    if len(allowed) > 1:
        os.sched_setaffinity(0, allowed)


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent and not psutil.pid_exists(parent):  # a sanitizer may be between
        sys.exit("the parent process has gone")
