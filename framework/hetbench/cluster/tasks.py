"""What a Dask worker does for a client. It imports no plugin, and opens no device."""

import contextlib
import importlib
import importlib.util
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import psutil

from hetbench.cluster.store import Store, sent_folder
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory, usable_cores
from hetbench.measure.card import exclusive_host, exclusive_use
from hetbench.measure.ceilings import known_ceilings, measure_ceilings
from hetbench.measure.environment import describe_machine
from hetbench.measure.process import VariantError
from hetbench.measure.versions import Source, own_source
from hetbench.support.errors import HetbenchError

LOOK_EVERY_SECONDS = 0.5
# The code that this process runs, whatever becomes of the files.
LOADED = own_source()


class Survey(NamedTuple):
    machine: Mapping[str, Any]
    inventory: Inventory
    threads: int
    ceilings: Mapping[str, Mapping[str, float]]  # by device


def greet() -> dict[str, Any]:
    """Clients of every version call this, so it keeps its name and answers in plain data."""
    worker = distributed.get_worker()
    return {
        "hetbench": LOADED.label,
        "is_stale": not LOADED.is_unchanged(),
        "id": worker.id,
        "host": platform.node(),
        "kernel": running_kernel(),
        "folder": worker.local_directory,
    }


def running_kernel() -> str:
    """Tells machines apart as names cannot: the containers on one machine share it."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return boot.read_text().strip() if boot.exists() else platform.node()


def serve(worker_id: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Dask runs a lost task again on a new worker with the old address, which we do not want."""
    if distributed.get_worker().id != worker_id:
        raise HetbenchError("it was restarted")
    # Each host has its own lock. Waiting for it in one of Dask's threads could block its holder.
    distributed.secede()
    return function(*arguments)


def hold(store: Store) -> None:
    """Remove the store once this task is cancelled, which the end of its client does too."""
    while not _is_cancelled():
        time.sleep(LOOK_EVERY_SECONDS)
    shutil.rmtree(store.folder, ignore_errors=True)


def find_source(wanted: Source, relative: str) -> Source | None:
    """This worker's copy. A file is sought at its own path, then among those that were sent."""
    if not wanted.is_file:
        file = _module_file(wanted.origin)
        return Source.of(wanted.origin, file) if file else None
    files = filter(Path.is_file, (wanted.file, sent_folder(wanted.digest) / relative))
    copies = (Source.of(str(file.resolve()), file.resolve()) for file in files)
    return next((copy for copy in copies if copy.digest == wanted.digest), None)


def survey(backends: Sequence[str], threads: int | None) -> Survey:
    with _host():
        inventory = find_devices(backends)
    threads = threads or usable_cores()
    ceilings = {device.name: known_ceilings(device, threads) for device in inventory.devices}
    return Survey(describe_machine(), inventory, threads, ceilings)


def run_job(sources: Sequence[Source], function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `take_turn` or `run_untimed`. A `VariantError` is the result, and no fault of ours."""
    with _host(), _unchanged([LOADED, *sources]):
        try:
            return function(*arguments, lambda _: _check_wanted())
        except VariantError as error:
            if error.status == "failed":
                # A job manager that ends a worker signals its children too, which is no verdict.
                time.sleep(LOOK_EVERY_SECONDS)
            _check_wanted()
            return error


def ceilings_of(device: DeviceInfo) -> Mapping[str, float]:
    with _host(), exclusive_use(device, _check_wanted):
        return measure_ceilings(device, usable_cores())


@contextlib.contextmanager
def _host() -> Iterator[None]:
    """The host to ourselves, in the environment that the user started the worker in.

    Dask's nanny adds variables that give BLAS one thread and slow malloc, which would change times.
    """
    with exclusive_host(_check_wanted):
        added: set[str] = set()
        if distributed.get_worker().nanny:
            added = set(dask.config.get("distributed.nanny.pre-spawn-environ"))
            added -= psutil.Process(os.getppid()).environ().keys()
        hidden = {name: os.environ.pop(name) for name in added & os.environ.keys()}
        try:
            yield
        finally:
            os.environ.update(hidden)


@contextlib.contextmanager
def _unchanged(sources: Sequence[Source]) -> Iterator[None]:
    def check() -> None:
        for source in sources:
            if not source.is_unchanged():
                raise HetbenchError(f"its source of {source.name} changed during the run")

    check()
    yield
    check()


def _is_cancelled() -> bool:
    worker = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return is_closing or task is None or task.state == "cancelled"


def _check_wanted() -> None:
    """Dask cannot stop a running task, so ours look. The error ends the measuring process."""
    if _is_cancelled():
        raise HetbenchError("it is shutting down, or its client has gone")


def _module_file(name: str) -> Path | None:
    """Without importing the packages above it, as `find_spec` alone would."""
    importlib.invalidate_caches()
    top, *rest = name.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin).resolve() if spec and spec.origin else None
