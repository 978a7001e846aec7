"""The parent's handle on one worker process. A crash or a hang there is a `Failure` here."""

import contextlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import psutil

from hetbench.devices.compilers.build import opencl_cache_folders
from hetbench.plugin.sources import numba_cache_folder
from hetbench.results.failures import Failure, Kind
from hetbench.session.workers.server import REPORT_SECONDS, ForkServer, Report
from hetbench.support.cache import checking, note_written
from hetbench.worker.commands import HEARTBEAT, Command, NeedsCalibration, Open, Opinion, Reply

# What a process brings on itself: by a fault, a timer, a closed pipe or a limit of its resources.
OWN_SIGNALS = {"SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP"}
OWN_SIGNALS |= {"SIGALRM", "SIGPROF", "SIGVTALRM", "SIGPIPE", "SIGXCPU", "SIGXFSZ"}
EXIT_POLL_SECONDS = 0.05
CRASH_HINTS = {
    "SIGABRT": "; if malloc reported corruption, look for a write outside an array",
    "SIGSEGV": "; look for an index past a buffer's end, or an argument of the wrong type",
}


class WorkerProcess:
    """Creating it starts the process and sends it `opening`, whose reply is still to come."""

    def __init__(
        self,
        server: ForkServer,
        opening: Open,
        launcher: Sequence[str] | None,
        timeout: float,
        report: Report,
        calibrate: Callable[[Path], None],
    ) -> None:
        self.second_opinion: str | None = None
        self._server, self._report, self._calibrate = server, report, calibrate
        self._timeout = min(timeout, opening.patience)
        self._exit_status: int | None = None
        self._cleanup = contextlib.ExitStack()  # of what a killed process cannot do itself
        # This folder is for a plugin's own `numba.njit(cache=True)`.
        plain_numba = numba_cache_folder(opening.code.variant_file) / "plain"
        variables = {"NUMBA_CACHE_DIR": str(self._cleanup.enter_context(checking(plain_numba)))}
        if opening.device.backend == "opencl":  # the device checks these when it is opened
            for folder in opencl_cache_folders().values():
                self._cleanup.callback(note_written, folder)
        self._connection, far_end = multiprocessing.Pipe()
        self._cleanup.callback(self._connection.close)
        with far_end:
            self._pid = server.fork(far_end, variables, launcher)
        self.open(opening)

    def open(self, opening: Open) -> None:
        self.opening = opening
        self.activity = f"{opening.code.variant} on {opening.device.label}"
        self.send(opening)

    def ask(self, command: Command[Reply], timeout: float | None = None) -> Reply:
        """Have the worker obey a command. `timeout` can only shorten the session's own."""
        self.send(command)
        return cast(Reply, self.receive(timeout))

    def send(self, command: Command[Any]) -> None:
        self.is_idle = False
        self._signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # `receive` says how the process ended
            self._connection.send(command)

    def receive(self, timeout: float | None = None) -> object:
        timeout = min(timeout or self._timeout, self._timeout)
        last_message = last_report = time.monotonic()
        while time.monotonic() - last_message < timeout or self._connection.poll():
            if self._connection.poll(min(REPORT_SECONDS, timeout)):
                reply, last_message = self._take_message(), time.monotonic()
                if self.is_idle:
                    return reply
            elif self._has_died():  # while a child of its own keeps the connection open
                raise _failure_at_exit(self.close())
            if time.monotonic() - last_report >= REPORT_SECONDS:
                self._report(self.activity)
                last_report = time.monotonic()
        self.kill()
        raise timed_out(timeout)

    def has_replied(self) -> bool:
        """`receive` without the wait, for a reply that is not needed. Wait on `fileno` instead."""
        while not self.is_idle and self._connection.poll():
            self._take_message()
        if not self.is_idle and self._has_died():
            raise _failure_at_exit(self.close())
        return self.is_idle

    def fileno(self) -> int:
        return self._connection.fileno()

    def pause(self) -> None:
        """Stop the process until its next command, so that no thread of it disturbs another's."""
        self._signal(signal.SIGSTOP)
        self._server.await_stop(self._pid)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop a busy process, and its compiler, for this block.

        The stop is not awaited: a process in `vfork` cannot stop while its child is stopped.
        """
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def own_bytes(self) -> int:
        """The host memory that it shares with no other process."""
        with contextlib.suppress(psutil.Error):
            return int(psutil.Process(self._pid).memory_full_info().uss)
        return 0

    def dismiss(self) -> None:
        """Let the process end by itself, so that its launcher can finish a report."""
        self._connection.close()
        deadline = time.monotonic() + self._timeout
        while not self._has_died() and time.monotonic() < deadline:
            self._report(self.activity)
            time.sleep(EXIT_POLL_SECONDS)

    def kill(self) -> None:
        """Kill the process and its children, without waiting."""
        self.is_idle = False
        self._signal(signal.SIGKILL)

    def close(self) -> int:
        """Kill the process, wait for its end, and return its exit status."""
        if self._exit_status is None:
            self.kill()
            self._exit_status = self._server.reap(self._pid)
            self._cleanup.close()
        return self._exit_status

    def _take_message(self) -> object:
        try:
            reply = self._connection.recv()
        except (EOFError, ConnectionError):
            raise _failure_at_exit(self.close()) from None
        if isinstance(reply, NeedsCalibration):
            self._calibrate(reply.folder)
            with contextlib.suppress(ConnectionError):
                self._connection.send(None)
            reply = HEARTBEAT
        if isinstance(reply, Opinion):
            self.second_opinion, reply = reply.text, HEARTBEAT
        self.is_idle = reply != HEARTBEAT
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _signal(self, number: int) -> None:
        # Just after its start, the process has no group yet.
        for send in (os.kill, os.killpg) if self._exit_status is None else ():
            with contextlib.suppress(ProcessLookupError):
                send(self._pid, number)

    def _has_died(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return bool(psutil.Process(self._pid).status() == psutil.STATUS_ZOMBIE)
        return True


def timed_out(seconds: float) -> Failure:
    advice = "if it is slow and not hung, raise --timeout"
    return Failure(Kind.TIMEOUT, f"timed out: no answer in {seconds:g} s; {advice}")


def _failure_at_exit(status: int) -> Failure:
    if status >= 0:
        reason = f"its process exited with status {status} before it gave an answer"
        return Failure(Kind.CRASH, reason)
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    if name not in OWN_SIGNALS:
        hint = ", as when the machine is out of memory" if name == "SIGKILL" else ""
        return Failure(Kind.KILLED, f"its process was ended by {name}{hint}; --resume continues it")
    hint = CRASH_HINTS.get(name, "")
    return Failure(Kind.CRASH, f"crashed with {name} ({signal.strsignal(-status)}){hint}")
