"""The parent's handle on a fork server, whose own code is `worker/fork_server.py`."""

import contextlib
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import cache_from_source
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from hetbench.devices.compilers.build import SCRATCH_VARIABLE
from hetbench.devices.cpu.cores import thread_variables
from hetbench.results.failures import Failure, Kind
from hetbench.support.cache import checking
from hetbench.support.cache_entries import cache_folder
from hetbench.support.scratch import scratch_folder
from hetbench.support.subprocesses import python_command
from hetbench.support.system import fill_closed_streams
from hetbench.worker import fork_server, main

REPORT_SECONDS = 1.0
STANDARD_ERROR = 2

# Receives the current activity about once per second. An exception from it stops the work.
Report = Callable[[str], None]


class ForkServer:
    """A server whose libraries start with this many threads."""

    def __init__(self, threads: int, report: Report) -> None:
        self.was_interrupted = False
        self._report = report
        self._loaded: set[str] = set()
        self._is_loading, self._is_usable = False, True
        self._cleanup = contextlib.ExitStack()
        scratch = str(self._cleanup.enter_context(scratch_folder()))
        self._variables = {**thread_variables(threads), SCRATCH_VARIABLE: scratch}
        # Containers often have no bytecode, and forbid writing any beside the source. Importing
        # the libraries then takes several times as long.
        has_bytecode = Path(cache_from_source(np.__file__)).is_file()
        if not has_bytecode and os.environ.get("PYTHONDONTWRITEBYTECODE"):
            bytecode = self._cleanup.enter_context(checking(cache_folder("bytecode")))
            self._variables |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode)}
        fill_closed_streams()
        command, variables = python_command(fork_server.main)
        self._connection, far_end = multiprocessing.Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [*command, str(far_end.fileno()), scratch],
                env=variables | self._variables,
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=STANDARD_ERROR,  # keeps a plugin's prints out of our tables
                start_new_session=True,  # so that only the parent receives Ctrl-C
            )

    def preload(self, modules: Iterable[str]) -> None:
        """Start importing those of the modules that the server lacks."""
        if (new := [name for name in modules if name not in self._loaded]) and self.wait():
            self._loaded.update(new)
            self._is_loading = True
            with contextlib.suppress(ConnectionError):
                self._connection.send(("preload", new))

    def wait(self) -> bool:
        """Wait for the imports, and return whether the server can fork."""
        while self._is_loading and not self._connection.poll(REPORT_SECONDS):
            self._report("loading libraries")
        if self._is_loading:
            self._is_loading = False
            with contextlib.suppress(EOFError, ConnectionError):
                self._is_usable &= self._connection.recv()
        return self._is_usable and self._process.poll() is None

    def fork(
        self, far_end: Connection, variables: dict[str, str], launcher: Sequence[str] | None
    ) -> int:
        """Start a worker. With a `launcher`, even an empty one, it is a new interpreter."""
        command, inherited = python_command(main.main)
        variables = inherited | self._variables | variables
        command, is_fresh = [*(launcher or ()), *command], launcher is not None
        launch = fork_server.Launch(variables, sys.path, str(Path.cwd()), command, is_fresh)
        with self._exchanging():
            self._connection.send(("fork", launch))
            reduction.send_handle(self._connection, far_end.fileno(), self._process.pid)
            return int(self._connection.recv())
        raise Failure(Kind.KILLED, "the process that starts the workers was ended")

    def await_stop(self, pid: int) -> None:
        self._request("await_stop", pid)

    def reap(self, pid: int) -> int:
        """Wait for a worker's end. If the server has been killed, so has the worker."""
        status = self._request("reap", pid)
        return -signal.SIGKILL if status is None else int(status)

    def close(self) -> None:
        if self._is_loading:
            self._process.kill()
        self._is_loading = False
        self._hang_up()
        self._process.wait()
        self._cleanup.close()

    def _request(self, method: str, pid: int) -> Any:
        self.wait()
        with self._exchanging():
            self._connection.send((method, pid))
            return self._connection.recv()
        return None

    @contextlib.contextmanager
    def _exchanging(self) -> Iterator[None]:
        """A block with one request and its reply. It is left early if the server has died."""
        try:
            yield
        except (EOFError, OSError):
            self._is_usable = False
        except KeyboardInterrupt:  # the reply would be taken for that of the next request
            self.was_interrupted = True
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        """Have the server end its workers and their children, and then itself."""
        self._is_usable = False
        # Closing is not enough if a script has forked a child, which has the descriptor too.
        with (
            contextlib.suppress(OSError),
            self._connection as connection,
            socket.socket(fileno=os.dup(connection.fileno())) as end,
        ):
            end.shutdown(socket.SHUT_WR)
