"""The executor for a Dask cluster."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from hetbench.cluster import tasks
from hetbench.cluster.dispatch import Dispatcher
from hetbench.cluster.plan import plan_cluster
from hetbench.cluster.pool import RemoteSlot, WorkerPool
from hetbench.cluster.remote import WorkerLostError
from hetbench.cluster.staging import StagedWorkload
from hetbench.devices.info import DeviceInfo, Inventory
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.executor import Executor, Listener
from hetbench.measure.plan import Case, DeviceSlot, Request
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import Report, VariantError
from hetbench.worker.job import ANSWER, Job, ProcessResult


class DaskExecutor(Executor):
    """`resumed_hosts` are the hosts in the result file of a run that is being resumed."""

    def __init__(
        self, request: Request, pool: WorkerPool, resumed_hosts: Sequence[Mapping[str, Any]]
    ) -> None:
        super().__init__(request)
        self._pool = pool
        self._resumed_hosts = resumed_hosts
        self._open_workloads: dict[int, StagedWorkload] = {}  # the dispatcher fills it

    def plan_cases(self) -> list[Case]:
        missing = {host.name: host.inventory().missing for host in self._pool.hosts}
        inventories = {
            host["host"]: Inventory(
                msgspec.convert(host["devices"], list[DeviceInfo]), missing.get(host["host"], {})
            )
            for host in self.describe()["hosts"]
        }
        return plan_cluster(self.request, inventories)

    def describe(self) -> Mapping[str, Any]:
        """Hosts and devices that have gone stay listed, since rows or pending cases name them."""
        hosts = {host.name: host.describe() for host in self._pool.hosts}
        for before in self._resumed_hosts:
            now = hosts.setdefault(before["host"], dict(before))
            gone = [device for device in before["devices"] if device not in now["devices"]]
            now["devices"] = [*now["devices"], *gone]
        return {"devices": [], "hosts": list(hosts.values()), "refused": [*self._pool.refusals]}

    def measure(self, checkpoint: Checkpoint, listener: Listener) -> None:
        Dispatcher(self, self._pool, self._open_workloads, checkpoint).run(listener)

    def run_process(
        self, job: Job, slot: DeviceSlot, prepared: PreparedWorkload, report: Report
    ) -> ProcessResult:
        assert isinstance(slot, RemoteSlot) and isinstance(prepared, StagedWorkload)
        worker, on_cpu = slot.worker, job.device.backend == "cpu"
        report(f"{job.variant} on {slot.host}/{'cpu' if on_cpu else slot.device.label}")
        if not prepared.is_on(worker.store):
            host = next(host for host in self._pool.hosts if host.name == slot.host)
            same_host = [other.store for other in host.workers if other is not worker]
            keep = {d for one in list(self._open_workloads.values()) for d in one.digests.values()}
            with self.pause_measuring():
                prepared.send(worker.call, worker.store, same_host, keep)
        plugin, provider = worker.sources[job.plugin_origin], worker.sources[job.variant_origin]
        remote_job = dataclasses.replace(
            job,
            plugin_origin=plugin.origin,
            plugin_file=plugin.file,
            variant_origin=provider.origin,
            variant_file=provider.file,
            device=worker.details.inventory.named("cpu") if on_cpu else slot.worker_device,
            problem_folder=worker.store.problem_folder,
            answer_file=worker.store.problem_folder / ANSWER,
        )
        with self._pool.lock_machine(worker.boot_id):
            try:
                result = worker.call(tasks.run_process, remote_job, list(worker.sources.values()))
            except WorkerLostError as error:
                error.was_measuring = True
                raise
        if isinstance(result, VariantError):
            raise result
        if job.writes_answer:
            with self.pause_measuring():
                prepared.fetch_answer(worker.call, worker.store)
        return result

    def pause_measuring(self) -> AbstractContextManager[None]:
        return self._pool.lock_client_machine()
