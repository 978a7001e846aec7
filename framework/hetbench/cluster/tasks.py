"""What a Dask worker runs for a client. None of it imports a plugin or opens a device.

Within a host, one process is measured at a time, however many GPUs, workers and clients it has,
since a GPU's `total` includes work on the CPU. Preparing and sending inputs, and computing the
reference's answer, take the same host lock. That is a file beside the GPUs' locks; a run without
`--cluster` takes only a GPU's lock.

The variables that Dask's nanny sets, such as `MALLOC_TRIM_THRESHOLD_`, are kept from the measured
process unless the user set them. On Python 3.11, Dask's profiler can deadlock a worker, so it is
stopped until that worker restarts.
"""

import asyncio
import contextlib
import importlib.util
import os
import pickle
import platform
import queue
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import psutil

from hetbench.cluster.store import FileStore
from hetbench.devices.cpu.cores import usable_cores
from hetbench.devices.discovery import find_devices
from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.plugin.sources import Source, hetbench_source
from hetbench.results.environment import describe_machine
from hetbench.session import ceilings
from hetbench.session.inputs import Inputs
from hetbench.session.scheduler import Scheduler
from hetbench.session.screening import Screener, Screening
from hetbench.session.trial import Rule, Trial
from hetbench.session.workers.locks import lock_host
from hetbench.session.workers.pool import Pool
from hetbench.support.cache_entries import cache_folder, cache_session
from hetbench.support.errors import HetbenchError
from hetbench.support.files import write_whole

TOPIC = RESOURCE = "hetbench"  # each worker has one of the resource, and so runs one task at a time
POLL_SECONDS = 0.25
LOCK_PAUSE_SECONDS = 0.1  # in which another process that polls for the host's lock can take it
# The version of hetbench that this process loaded. The files may change later.
LOADED = hetbench_source()
_mailboxes: dict[str, "queue.Queue[Order | None]"] = {}  # of the tasks that wait for their order


class WorkerDetails(NamedTuple):
    machine: Mapping[str, Any]
    inventory: Inventory
    threads: int
    ceilings: Mapping[str, Mapping[str, float]]  # by device name


class Order(NamedTuple):
    """What is left of a batch when its task starts. All paths and devices are the worker's."""

    trials: Sequence[Trial]
    inputs: Inputs
    rule: Rule
    timeout: float
    sources: Sequence[Source]


def greet(dask_worker: distributed.Worker) -> dict[str, Any]:
    """Identify this worker. Clients of later versions call it too, so keep its name and keys."""
    # On Python 3.11, Dask's profiler can deadlock a worker whose threads start and end: a garbage
    # collection inside `sys._current_frames` gives up the GIL while the list of threads is locked.
    if sys.version_info < (3, 12) and (profiler := dask_worker.periodic_callbacks.get("profile")):
        profiler.stop()
    boot_id = Path("/proc/sys/kernel/random/boot_id")  # which all containers of a machine share
    return {
        "hetbench": LOADED.label,
        "is_stale": not LOADED.is_unchanged(),
        "host": platform.node(),
        "boot_id": boot_id.read_text().strip() if boot_id.exists() else platform.node(),
        "folder": dask_worker.local_directory,
    }


async def in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """For `Client.run`, which would otherwise block the worker's event loop."""
    return await asyncio.to_thread(function, *arguments)


async def enlist(dask_worker: distributed.Worker) -> None:
    await dask_worker.set_resources(**{RESOURCE: 1})


async def remove_after_run(lease: str, store: FileStore, dask_worker: distributed.Worker) -> None:
    while lease in dask_worker.data:
        await asyncio.sleep(POLL_SECONDS)
    await asyncio.to_thread(shutil.rmtree, store.folder, ignore_errors=True)


def describe_worker(backends: Sequence[str], threads: int | None) -> WorkerDetails:
    with lock_host(lambda: None):
        inventory = find_devices(backends, for_libraries=True)
    threads = threads or usable_cores()
    rates = {device.name: ceilings.cached_ceilings(device, threads) for device in inventory.devices}
    return WorkerDetails(describe_machine(), inventory, threads, rates)


def measure_ceilings(device: DeviceInfo, has_nanny: bool) -> Mapping[str, float]:
    with lock_host(lambda: None), _users_variables(has_nanny):
        return ceilings.measure_ceilings(device, lambda _: None)


def find_source(wanted: Source, relative: str) -> Source | None:
    """This worker's copy of a plugin. A file is sought at its own path, then among those sent."""
    if not wanted.is_file:
        file = _module_file(wanted.origin)
        return Source.of(wanted.origin, file) if file else None
    files = filter(Path.is_file, (wanted.file, cache_folder("sent", wanted.digest) / relative))
    copies = (Source.of(str(file.resolve()), file.resolve()) for file in files)
    return next((copy for copy in copies if copy.digest == wanted.digest), None)


def receive_source(digest: str, files: Mapping[str, bytes]) -> None:
    """The files stay in the cache, so that their compiled code is used again."""
    for name, content in files.items():
        path = cache_folder("sent", digest) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as stream:
            stream.write(content)


def deliver(mailbox: str, order: Order | None) -> None:
    _mailboxes.pop(mailbox).put(order)


def measure_batch(run: str, batch: int) -> None:
    """The Dask task. It gets its order from the client, which knows what an earlier try did."""
    task = _BatchTask(distributed.get_worker(), run, batch)
    try:
        if order := task.await_order():
            with cache_session(), _users_variables(bool(distributed.get_worker().nanny)):
                task.carry_out(order)
            task.tell("end")
    except Exception as error:
        task.tell("fault", str(error) if isinstance(error, HetbenchError) else repr(error))


class _BatchTask:
    def __init__(self, worker: distributed.Worker, run: str, batch: int) -> None:
        self._worker, self._run, self._batch = worker, run, batch

    def tell(self, event: str, *details: Any) -> None:
        message = pickle.dumps((self._worker.address, self._batch, event, details))
        self._worker.log_event(TOPIC, {"run": self._run, "message": message})

    def await_order(self) -> Order | None:
        mailbox = _mailboxes[name := secrets.token_hex(8)] = queue.Queue()
        self.tell("begin", name)
        while True:
            self._check_lease()
            with contextlib.suppress(queue.Empty):
                return mailbox.get(timeout=POLL_SECONDS)

    def carry_out(self, order: Order) -> None:
        inputs, trials, last_activity = order.inputs, list(order.trials), None

        def report(activity: str) -> None:
            nonlocal last_activity
            self._check_lease()
            if (current := scheduler.current, activity) != last_activity:
                last_activity = current, activity
                self.tell("activity", trials.index(current) if current else None, activity)

        def on_change(trial: Trial, is_finished: bool) -> None:
            self._check_lease()
            for source in (LOADED, *order.sources):
                if not source.is_unchanged():
                    raise HetbenchError(f"its source of {source.name} changed during the run")
            self.tell("trial", trials.index(trial), trial, is_finished)

        inputs.on_answer = lambda folder, files: self.tell("answer", folder, files)
        with contextlib.closing(Pool(order.timeout, report, self._lock_host)) as pool:
            scheduler: Scheduler | Screener
            if isinstance(order.rule, Screening):
                scheduler = Screener(pool, inputs, order.rule, lambda done: on_change(done, True))
                scheduler.run(iter(trials))
            else:
                scheduler = Scheduler(pool, inputs, order.rule, on_change)
                scheduler.run(trials)

    @contextlib.contextmanager
    def _lock_host(self) -> Iterator[None]:
        with lock_host(self._check_lease):
            yield
        time.sleep(LOCK_PAUSE_SECONDS)

    def _check_lease(self) -> None:
        """Dask cannot stop a running task, so ours poll. The error ends the measured process."""
        worker = self._worker
        is_closing = worker.status.name in ("closing", "closed", "failed")
        if is_closing or lease_key(self._run, worker.address) not in worker.data:
            raise HetbenchError("it is shutting down or was restarted, or its client has gone")


def lease_key(run: str, address: str) -> str:
    """A value that the client scatters. Dask drops it when the client ends, even by a kill."""
    return f"hetbench-lease-{run}-{address}"


@contextlib.contextmanager
def _users_variables(has_nanny: bool) -> Iterator[None]:
    """Hide the variables of Dask's nanny, which give BLAS one thread and slow malloc down."""
    added = set(dask.config.get("distributed.nanny.pre-spawn-environ") if has_nanny else ())
    added -= psutil.Process(os.getppid()).environ().keys() if added else set()
    hidden = {name: os.environ.pop(name) for name in added & os.environ.keys()}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _module_file(name: str) -> Path | None:
    """Locate a module without importing the packages above it, as `find_spec` alone would."""
    importlib.invalidate_caches()
    top, *rest = name.split(".")
    spec = importlib.util.find_spec(top)
    for part in rest:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin).resolve() if spec and spec.origin else None
