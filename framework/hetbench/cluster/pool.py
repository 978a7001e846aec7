"""The usable workers of a cluster, grouped into hosts, as they join and leave."""

import collections
import contextlib
import dataclasses
import itertools
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.remote import POLL_SECONDS, RemoteWorker, WorkerLostError
from hetbench.devices.info import DeviceInfo, Inventory, device_class
from hetbench.measure.locks import lock_host
from hetbench.measure.plan import DeviceSlot
from hetbench.plugin.sources import Source, hetbench_source
from hetbench.support.errors import ClusterError, InputError, InputWarning

FIRST_WORKER_SECONDS = 5.0
SCHEDULER_SECONDS = 15.0


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteSlot(DeviceSlot):
    """A device reached through one worker. The name of `device` is unique within the host."""

    worker: RemoteWorker
    worker_device: DeviceInfo  # the same device, under the name that the worker gives it


@dataclass(eq=False)
class Host:
    name: str
    boot_id: str
    workers: list[RemoteWorker] = field(default_factory=list)
    slots: list[RemoteSlot] = field(default_factory=list)

    def add(self, worker: RemoteWorker) -> None:
        """Add a worker. Workers that each see one GPU all call it cuda:0, so we renumber them."""
        self.workers.append(worker)
        for device in worker.details.inventory.devices:
            known = {(one.backend, one.identity): one.name for one in self.inventory().devices}
            numbered = (f"{device.backend}:{number}" for number in itertools.count())
            free = (n for n in itertools.chain([device.name], numbered) if n not in known.values())
            name = known.get((device.backend, device.identity)) or next(free)
            slot = RemoteSlot(
                host=self.name,
                device=dataclasses.replace(device, name=name),
                threads=worker.details.threads,
                ceilings=worker.details.ceilings[device.name],
                device_class=device_class(device),
                worker=worker,
                worker_device=device,
            )
            self.slots.append(slot)

    def inventory(self) -> Inventory:
        devices = list(dict.fromkeys(slot.device for slot in self.slots))
        present = {device.backend for device in devices if not device.is_library_only}
        reasons = (pair for one in self.workers for pair in one.details.inventory.missing.items())
        return Inventory(devices, {name: reason for name, reason in reasons if name not in present})

    def describe(self) -> dict[str, Any]:
        return {
            **self.workers[0].details.machine,
            "host": self.name,
            "workers": [worker.address for worker in self.workers],
            "devices": [dataclasses.asdict(device) for device in self.inventory().devices],
        }

    def measure_ceilings(self, device: DeviceInfo, _on_wait: object = None) -> Mapping[str, float]:
        """Like `ceilings.measure_ceilings`, through each worker, since each has its own cache."""
        for slot in (slot for slot in self.slots if slot.device == device):
            try:
                rates = slot.worker.call(tasks.measure_ceilings, slot.worker_device)
            except WorkerLostError as error:
                raise ClusterError(f"lost worker {slot.worker.address}: {error}") from None
        return rates


class WorkerPool:
    """Admits the workers that have the client's `sources`, and lists their devices of `backends`.

    Only `wait_for_workers` and `refresh` change `hosts`, and one thread calls both.
    """

    def __init__(
        self,
        client: distributed.Client,
        sources: Sequence[Source],
        backends: Sequence[str],
        threads: int | None,
    ) -> None:
        self.hosts: list[Host] = []
        self.refusals: list[str] = []
        self.being_admitted: dict[RemoteWorker, futures.Future[None]] = {}
        self._client = client
        self._address = client.scheduler.address
        self._admit_arguments = (hetbench_source(), sources, backends, threads)
        # By address and scratch folder: a restarted worker may have the old address.
        self._workers: dict[tuple[str, str], RemoteWorker] = {}
        self._machine_locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._warned: set[RemoteWorker] = set()
        self._is_closed = False

    def wait_for_workers(self, report: Callable[[str], None]) -> None:
        """Admit the workers that are present, or raise `InputError` if none can be used."""
        deadline = time.monotonic() + FIRST_WORKER_SECONDS
        self._update()
        while self.being_admitted or (not self._workers and time.monotonic() < deadline):
            report("asking the workers for their devices")
            time.sleep(POLL_SECONDS / 5)
            self._update()
        if not self._workers:
            raise InputError(
                f"the scheduler at {self._address} has no workers; start one on each host with "
                f"`dask worker {self._address}`"
            )
        if not self.hosts:
            raise InputError("\n".join(["no worker can be used:", *self.refusals]))
        self.hosts.sort(key=lambda host: host.name)
        self.refresh()

    def refresh(self) -> None:
        """Admit new workers, and warn once of each that was refused or lost."""
        self._update()
        admitted = {worker for host in self.hosts for worker in host.workers}
        for worker in self._workers.values():
            if worker.fault and worker not in self._warned and worker not in self.being_admitted:
                self._warned.add(worker)
                message = _describe_fault("lost" if worker in admitted else "refused", worker)
                warnings.warn(message, InputWarning, stacklevel=1)

    @contextlib.contextmanager
    def lock_machine(self, boot_id: str) -> Iterator[None]:
        """Keep this run's other work off a machine, even if its workers share no lock file."""
        lock = self._machine_locks[boot_id]
        while not lock.acquire(timeout=POLL_SECONDS):
            self._check_running()
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def lock_client_machine(self) -> Iterator[None]:
        """For the client's own heavy work, since a worker may be measuring on the same machine."""
        with self.lock_machine(tasks.boot_id()), lock_host(self._check_running):
            self._check_running()
            yield

    def close(self) -> None:
        """Make every call and every wait for a lock fail, and let the workers clean up."""
        self._is_closed = True
        futures.wait(self.being_admitted.values(), 2 * POLL_SECONDS)
        for worker in self._workers.values():
            worker.close()

    def _check_running(self) -> None:
        if self._is_closed:
            raise ClusterError("the run has stopped")
        if self._client.status != "running":
            raise self._scheduler_lost()

    def _scheduler_lost(self) -> ClusterError:
        advice = "--resume continues from the result file"
        return ClusterError(f"lost the scheduler at {self._address}; {advice}")

    def _update(self) -> None:
        self._check_running()
        try:  # in a thread, since Dask would wait for ever on a scheduler that hangs
            info = in_background(lambda: self._client.scheduler_info(-1)).result(SCHEDULER_SECONDS)
        except (OSError, RuntimeError):
            raise self._scheduler_lost() from None
        self._check_running()  # `scheduler_info` hides a broken connection
        present = {(address, one["local_directory"]) for address, one in info["workers"].items()}
        for key in self._workers.keys() - present:
            self._workers[key].lost("it left the cluster")
        for key in sorted(present - self._workers.keys()):
            worker = self._workers[key] = RemoteWorker(self._client, key[0], self._check_running)
            self.being_admitted[worker] = in_background(worker.admit, *self._admit_arguments)
        for worker in [one for one, future in self.being_admitted.items() if future.done()]:
            if error := self.being_admitted.pop(worker).exception():
                worker.lost(repr(error))
                self.refusals.append(_describe_fault("refused", worker))
            else:
                self._host_of(worker).add(worker)

    def _host_of(self, worker: RemoteWorker) -> Host:
        name = worker.details.machine["host"]
        if any(host.name == name and host.boot_id != worker.boot_id for host in self.hosts):
            name += f"-{worker.boot_id[:8]}"  # two machines have the same name
        if all(host.name != name for host in self.hosts):
            self.hosts.append(Host(name, worker.boot_id))
        return next(host for host in self.hosts if host.name == name)


def in_background(function: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
    """Call the function in a daemon thread. Python waits at exit for a `ThreadPoolExecutor`."""
    future = futures.Future[Any]()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def _describe_fault(verb: str, worker: RemoteWorker) -> str:
    return f"{verb} worker {worker.address}: {worker.fault}"
