"""The functions that a Dask worker runs for a client. They import no plugin and open no device."""

import contextlib
import importlib
import importlib.util
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import psutil

from hetbench.cluster.staging import FileStore
from hetbench.devices.cores import usable_cores
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.measure import ceilings, process
from hetbench.measure.environment import describe_machine
from hetbench.measure.locks import lock_host
from hetbench.plugin.sources import Source, hetbench_source
from hetbench.support.cache_entries import cache_folder
from hetbench.support.errors import HetbenchError
from hetbench.support.files import write_whole
from hetbench.worker.job import Job, ProcessResult

POLL_SECONDS = 0.5
# The version of hetbench that this process loaded. The files may change later.
LOADED = hetbench_source()
_lease_key: ContextVar[str] = ContextVar("lease_key")  # of the client that the current task is for


class WorkerDetails(NamedTuple):
    machine: Mapping[str, Any]
    inventory: Inventory
    threads: int
    ceilings: Mapping[str, Mapping[str, float]]  # by device name


def greet() -> dict[str, Any]:
    """Identify this worker. Clients of every version call it, so keep its name and its keys."""
    worker = distributed.get_worker()
    _stop_unsafe_profiler(worker)
    return {
        "hetbench": LOADED.label,
        "is_stale": not LOADED.is_unchanged(),
        "id": worker.id,
        "host": platform.node(),
        "boot_id": boot_id(),
        "folder": worker.local_directory,
    }


def boot_id() -> str:
    """Identifies the physical machine. Unlike a host name, all containers on it share this."""
    file = Path("/proc/sys/kernel/random/boot_id")
    return file.read_text().strip() if file.exists() else platform.node()


def run_leased(lease_key: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call the function for the client that holds the lease. Every call but `greet` comes here."""
    _lease_key.set(lease_key)
    _check_lease()
    # Leave Dask's thread pool: a task that waits there for the host lock could block its holder.
    distributed.secede()
    return function(*arguments)


def remove_after_run(store: FileStore) -> None:
    while _has_lease():
        time.sleep(POLL_SECONDS)
    shutil.rmtree(store.folder, ignore_errors=True)


def describe_worker(backends: Sequence[str], threads: int | None) -> WorkerDetails:
    with _exclusive_host():
        inventory = find_devices(backends, for_libraries=True)
    threads = threads or usable_cores()
    rates = {device.name: ceilings.cached_ceilings(device, threads) for device in inventory.devices}
    return WorkerDetails(describe_machine(), inventory, threads, rates)


def find_source(wanted: Source, relative: str) -> Source | None:
    """This worker's copy of a plugin. A file is sought at its own path, then among those sent."""
    if not wanted.is_file:
        file = _module_file(wanted.origin)
        return Source.of(wanted.origin, file) if file else None
    files = filter(Path.is_file, (wanted.file, _sent_folder(wanted.digest) / relative))
    copies = (Source.of(str(file.resolve()), file.resolve()) for file in files)
    return next((copy for copy in copies if copy.digest == wanted.digest), None)


def receive_source(digest: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = _sent_folder(digest) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as stream:
            stream.write(content)


def run_process(job: Job, sources: Sequence[Source]) -> ProcessResult | process.VariantError:
    """Run the job. A `VariantError` is returned: raising it would blame the worker."""
    with _exclusive_host():
        _check_unchanged([LOADED, *sources])
        try:
            outcome: ProcessResult | process.VariantError
            outcome = process.run_process(job, lambda _: _check_lease())
        except process.VariantError as error:
            if error.status == "failed":
                # A job manager that ends a worker signals its children too. Wait to see whether
                # that is the cause, so that the variant is not blamed.
                time.sleep(POLL_SECONDS)
            _check_lease()
            outcome = error
        _check_unchanged([LOADED, *sources])
        return outcome


def measure_ceilings(device: DeviceInfo) -> Mapping[str, float]:
    with _exclusive_host():
        return ceilings.measure_ceilings(device, _check_lease)


def _stop_unsafe_profiler(worker: distributed.Worker) -> None:
    """On Python 3.11, Dask's profiler can deadlock a worker whose threads start and end.

    Each of our calls ends a thread and starts one. A garbage collection inside the profiler's
    `sys._current_frames` can give up the GIL while the list of threads is locked.
    """
    if sys.version_info < (3, 12) and (profiler := worker.periodic_callbacks.get("profile")):
        worker.loop.add_callback(profiler.stop)


@contextlib.contextmanager
def _exclusive_host() -> Iterator[None]:
    """Hold the host lock, with the environment variables that the user gave the worker.

    Dask's nanny adds variables that give BLAS one thread and slow malloc, which would change times.
    """
    with lock_host(_check_lease):
        added: set[str] = set()
        if distributed.get_worker().nanny:
            added = set(dask.config.get("distributed.nanny.pre-spawn-environ"))
            added -= psutil.Process(os.getppid()).environ().keys()
        hidden = {name: os.environ.pop(name) for name in added & os.environ.keys()}
        try:
            yield
        finally:
            os.environ.update(hidden)


def _check_unchanged(sources: Sequence[Source]) -> None:
    for source in sources:
        if not source.is_unchanged():
            raise HetbenchError(f"its source of {source.name} changed during the run")


def _has_lease() -> bool:
    worker = distributed.get_worker()
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return not is_closing and _lease_key.get() in worker.data


def _check_lease() -> None:
    """Dask cannot stop a running task, so ours poll. The error also ends the measured process."""
    if not _has_lease():
        raise HetbenchError("it is shutting down or was restarted, or its client has gone")


def _sent_folder(digest: str) -> Path:
    """The folder of a plugin that was sent as files. It is kept, so its compiled code is reused."""
    return cache_folder("sent", digest[:24])


def _module_file(name: str) -> Path | None:
    """Locate a module without importing the packages above it, as `find_spec` alone would."""
    importlib.invalidate_caches()
    top, *rest = name.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin).resolve() if spec and spec.origin else None
