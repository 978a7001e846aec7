"""The client's handle on one Dask worker: checks its source, and calls functions there."""

import contextlib
import pickle
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.staging import FileStore
from hetbench.plugin.sources import Source, code_files
from hetbench.support.errors import HetbenchError

POLL_SECONDS = 0.25
TRANSFER_SECONDS = 60
_Result = TypeVar("_Result")


class WorkerLostError(Exception):
    """The worker has gone, or cannot do our work. It gets no more calls."""

    was_measuring = False  # whether it was running a case's process


class _Call:
    """A call that runs when it is unpickled. The scheduler sees bytes, and needs no hetbench."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class RemoteWorker:
    """`check_running` raises once the run is over. Once `fault` is set, every call fails."""

    # `admit` sets these.
    boot_id: str
    details: tasks.WorkerDetails
    sources: dict[str, Source]  # the worker's copies, by the origins that the client uses
    store: FileStore

    def __init__(
        self, client: distributed.Client, address: str, check_running: Callable[[], None]
    ) -> None:
        self.address = address
        self.fault: str | None = None
        self._client = client
        self._check_running = check_running
        self._lease: list[distributed.Future] = []

    def admit(
        self, ours: Source, sources: Sequence[Source], backends: Sequence[str], threads: int | None
    ) -> None:
        """List the worker's devices if it has the same source as we do, or raise the difference."""
        try:
            greeting = self._wait(self._submit(_Call(tasks.greet)), reraise=ImportError)
        except ImportError as error:
            raise self.lost(
                f"it has {self._older_hetbench()} ({error}), and the client has {ours.label}"
            ) from None
        host = greeting["host"]
        if greeting["is_stale"]:
            raise self.lost(
                f"it runs {greeting['hetbench']}, whose files on {host} have changed since, and "
                f"the client has {ours.label}; restart the worker"
            )
        if greeting["hetbench"] != ours.label:
            raise self.lost(_mismatch(host, greeting["hetbench"], ours))
        self.boot_id = greeting["boot_id"]
        self.store = FileStore(Path(greeting["folder"], f"hetbench-{secrets.token_hex(8)}"))
        # The lease is a scattered value. Dask drops it when we release it, when the client ends and
        # when the worker restarts, which is how the tasks there learn that they should stop.
        self._lease.append(self._scatter(b"lease"))
        self._lease.append(self._start(tasks.remove_after_run, self.store))
        self.sources = {source.origin: self._copy_of(source, host) for source in sources}
        self.details = self.call(tasks.describe_worker, backends, threads)

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Return `function(*arguments)`, run once on the worker; or raise `WorkerLostError`."""
        result: _Result = self._wait(self._start(function, *arguments))
        return result

    def lost(self, fault: str) -> WorkerLostError:
        """Mark the worker as unusable, and return the error to raise. The first fault is kept."""
        self.fault = self.fault or fault
        return WorkerLostError(self.fault)

    def close(self) -> None:
        for future in self._lease:
            future.release()

    def _older_hetbench(self) -> str:
        try:
            future = self._submit(_Call(metadata.version, "hetbench"))
            version = self._wait(future, reraise=ImportError)
        except ImportError:
            return "no hetbench"
        return f"hetbench {version}, which cannot serve a cluster"

    def _copy_of(self, source: Source, host: str) -> Source:
        """The worker's copy of a plugin. A plugin given as a file is sent if it is not there."""
        files = code_files(source.file)
        relative = next(name for name, file in files.items() if file == source.file)
        copy = self.call(tasks.find_source, source, relative)
        if not copy and source.is_file:
            contents = {name: file.read_bytes() for name, file in files.items()}
            self.call(tasks.receive_source, source.digest, contents)
            copy = self.call(tasks.find_source, source, relative)
        if not copy or copy.digest != source.digest:
            raise self.lost(_mismatch(host, copy.label if copy else f"no {source.name}", source))
        return copy

    def _start(self, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self._submit(_Call(tasks.run_leased, self._lease[0].key, function, arguments))

    def _submit(self, call: _Call) -> distributed.Future:
        # Dask cannot recompute scattered data, so it cancels the task if the worker is lost, and
        # never runs it a second time.
        data = self._scatter(pickle.dumps(call))
        return self._client.submit(pickle.loads, data, workers=[self.address], pure=False)

    def _scatter(self, data: bytes) -> distributed.Future:
        self._check()
        try:
            return self._client.scatter(
                data, workers=[self.address], direct=False, hash=False, timeout=TRANSFER_SECONDS
            )
        except (KeyError, OSError):  # the scheduler does not know the address, or cannot reach it
            self._check()
            raise self.lost("it left the cluster") from None

    def _wait(self, future: distributed.Future, reraise: type[Exception] | None = None) -> Any:
        try:
            while not future.done():
                self._check()
                with contextlib.suppress(TimeoutError):
                    future.exception(POLL_SECONDS)  # waits, without raising the task's error
            if future.status != "error":
                return future.result(TRANSFER_SECONDS)
            error = future.exception()
        except (CancelledError, OSError):
            self._check()
            raise self.lost("it left the cluster, or its task was cancelled") from None
        finally:
            future.release()
        if reraise and isinstance(error, reraise):
            raise error
        raise self.lost(str(error) if isinstance(error, HetbenchError) else repr(error))

    def _check(self) -> None:
        self._check_running()
        if self.fault:
            raise WorkerLostError(self.fault)


def _mismatch(host: str, theirs: str, ours: Source) -> str:
    return f"{host} has {theirs}, and the client has {ours.label}; install the same on both"
