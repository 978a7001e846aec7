"""The client's handle on one Dask worker: checks its source, and calls functions there."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.store import FileStore
from hetbench.plugin.sources import Source, code_files
from hetbench.support.errors import ClusterError, HetbenchError

LEASE_SECONDS = 60
_Result = TypeVar("_Result")


class WorkerLostError(ClusterError):
    """The worker has gone, or cannot do our work."""


class Member:
    """Once `fault` is set, the worker gets no more calls or cases."""

    def __init__(self, client: distributed.Client, address: str, has_nanny: bool) -> None:
        self.address, self.has_nanny = address, has_nanny
        self.fault: str | None = None
        self.lease: dict[str, distributed.Future] = {}
        self._client = client

    def admit(
        self, run: str, sources: Sequence[Source], backends: Sequence[str], threads: int | None
    ) -> None:
        """List the worker's devices if it has the same `sources`, or raise the difference."""
        ours, *plugins = sources
        try:
            greeting = self._run(tasks.greet)
        except WorkerLostError as error:
            self.fault = f"it has no hetbench that can serve {ours.label} ({self.fault})"
            raise error from None
        host, theirs = greeting["host"], greeting["hetbench"]
        if greeting["is_stale"]:
            raise self.lose(
                f"it runs {theirs}, whose files on {host} have changed since, and the client has "
                f"{ours.label}; restart the worker"
            )
        if theirs != ours.label:
            raise self.lose(_mismatch(host, theirs, ours))
        self.boot_id: str = greeting["boot_id"]
        self.sources = {source.origin: self._copy_of(source, host) for source in plugins}
        self.details = self.call(tasks.describe_worker, backends, threads)
        self.store = FileStore(Path(greeting["folder"], f"hetbench-{run}"))
        key = tasks.lease_key(run, self.address)
        self.lease = self._client.scatter(
            {key: b""}, workers=[self.address], direct=False, timeout=LEASE_SECONDS
        )
        self._run(tasks.remove_after_run, key, self.store, wait=False)
        self._run(tasks.enlist)

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Return `function(*arguments)`, run on the worker; or raise `WorkerLostError`."""
        result: _Result = self._run(tasks.in_thread, function, *arguments)
        return result

    def lose(self, fault: str) -> WorkerLostError:
        """Mark the worker as unusable, and return the error to raise. The first fault is kept."""
        self.fault, self.lease = self.fault or fault, {}
        return WorkerLostError(f"lost worker {self.address}: {self.fault}")

    def _run(self, function: Callable[..., Any], *arguments: Any, wait: bool = True) -> Any:
        if self.fault:
            raise self.lose(self.fault)
        try:
            results = self._client.run(function, *arguments, workers=[self.address], wait=wait)
        except Exception as error:
            cause = str(error) if isinstance(error, HetbenchError) else repr(error)
            raise self.lose(cause) from None
        return results[self.address] if wait else None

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
            raise self.lose(_mismatch(host, copy.label if copy else f"no {source.name}", source))
        return copy


def _mismatch(host: str, theirs: str, ours: Source) -> str:
    return f"{host} has {theirs}, and the client has {ours.label}; install the same on both"
