"""The fork server: it imports the libraries once, opens no device, and forks each worker.

It also outlives a parent that is killed, and then ends all that the workers have started.
`multiprocessing`'s fork server cannot do that. It also re-runs a script's `__main__`, and there is
only one, while BLAS and OpenMP need one for each number of threads.

There is a server for each array library and number of threads, and it also imports the well-known
libraries that its first workers loaded. The plugin's own modules are imported anew in every worker.
If a library starts a thread or the CUDA driver when it is imported, the workers import it
themselves.

Forked processes would all have the same addresses. So each worker shifts its stack, heap and
mappings at random, and seeds NumPy's and PyTorch's generators anew.
"""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from hetbench.devices.cuda import driver
from hetbench.plugin.sources import is_installed
from hetbench.worker import main as worker
from hetbench.worker.heap import call_in_new_layout

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36  # from <sys/prctl.h>


class Launch(NamedTuple):
    """The surroundings of a worker, which are the parent's at that moment."""

    variables: Mapping[str, str]
    path: Sequence[str]
    folder: str
    command: Sequence[str]  # that starts a worker in a new interpreter
    is_fresh: bool  # the worker must be started that way, and not merely forked


class Server:
    """The parent calls these methods by name, through the connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._first_variables = connection, dict(os.environ)
        self._groups: set[int] = set()  # of ended workers, whose children have become ours

    def preload(self, modules: Sequence[str]) -> bool:
        """Import these, and return whether it is still safe to fork."""
        for name in modules:
            # A module that fails here fails in the worker too, where that gives a row its reason.
            with contextlib.suppress(Exception):
                spec = importlib.util.find_spec(name.partition(".")[0])
                # A library that is being edited may differ between the two sides of `--against`.
                if spec and spec.origin and is_installed(Path(spec.origin)):
                    importlib.import_module(name)
        # Triton hashes its own compiler once in each process, which takes half a second.
        with contextlib.suppress(KeyError, AttributeError):
            sys.modules["triton.runtime.cache"].triton_key()
        gc.freeze()  # or each worker's first collection would copy the libraries' pages
        return not driver.is_initialized() and threading.active_count() == 1

    def fork(self, launch: Launch) -> int:
        """Start a worker, with the descriptor that follows the request as its connection."""
        descriptor = reduction.recv_handle(self._connection)
        if pid := os.fork():
            os.close(descriptor)
            return pid
        status: object = 1
        try:
            self._become_worker(launch, descriptor)
        except SystemExit as end:
            status = end.code or 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status if isinstance(status, int) else 1)

    def await_stop(self, pid: int) -> None:
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def reap(self, pid: int) -> int:
        """Wait for a worker's end, and return its exit status, or minus its signal."""
        status = os.waitpid(pid, 0)[1]
        for group in [*self._groups, pid]:
            try:
                while os.waitpid(-group, os.WNOHANG)[0]:
                    pass
                self._groups.add(group)  # some have yet to end
            except ChildProcessError:
                self._groups.discard(group)
        return os.waitstatus_to_exitcode(status)

    def _become_worker(self, launch: Launch, descriptor: int) -> None:
        self._connection.close()
        os.setsid()  # so that one signal reaches the worker and its children
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.chdir(launch.folder)
        if launch.is_fresh or sys.platform != "linux":
            os.set_inheritable(descriptor, True)
            os.execvpe(launch.command[0], [*launch.command, str(descriptor)], launch.variables)
        set_by_libraries = dict(os.environ.items() - self._first_variables.items())
        os.environ.clear()
        os.environ.update({**launch.variables, **set_by_libraries})
        sys.path[:] = launch.path
        importlib.invalidate_caches()
        _renew_libraries()
        call_in_new_layout(lambda: worker.serve(descriptor))


def main() -> NoReturn:
    descriptor, scratch = sys.argv[1:]
    connection = Connection(int(descriptor))
    server = Server(connection)
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # a worker's orphans then become our children
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, argument = connection.recv()
            connection.send(getattr(server, method)(argument))
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        os.wait()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _renew_libraries() -> None:
    """Redo what libraries do on import: seed their generators, and read their settings."""
    if random := sys.modules.get("numpy.random"):
        random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)
