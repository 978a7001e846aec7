"""The executor for this machine. It measures one workload after another."""

import contextlib
import dataclasses
import platform
from collections.abc import Callable, Mapping
from typing import Any

from hetbench.devices.cores import usable_cores
from hetbench.devices.discovery import find_devices
from hetbench.measure import plan, process
from hetbench.measure.ceilings import cached_ceilings
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.executor import Executor, Listener
from hetbench.measure.plan import Case, DeviceSlot, Request
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.reuse import ProcessKeeper
from hetbench.measure.rounds import RoundScheduler
from hetbench.plugin.declarations import Workload
from hetbench.support.cache_entries import cache_session
from hetbench.support.scratch import scratch_folder
from hetbench.worker.job import Job, ProcessResult


class LocalExecutor(Executor):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._inventory = find_devices(request.backends, for_libraries=request.has_libraries)
        self._keeper = ProcessKeeper()
        self._has_started = self._is_last_workload = False

    def plan_cases(self) -> list[Case]:
        request, inventory = self.request, self._inventory
        return plan.plan_cases(request.variants, inventory, request.devices, named=request.named)

    def describe(self) -> Mapping[str, Any]:
        return {"devices": [dataclasses.asdict(device) for device in self._inventory.devices]}

    def measure(self, checkpoint: Checkpoint, listener: Listener) -> None:
        with contextlib.closing(self._keeper):
            for workload in checkpoint.workloads:
                self._is_last_workload = workload is checkpoint.workloads[-1]
                try:
                    if checkpoint.pending(workload):
                        self._measure_workload(workload, checkpoint, listener)
                finally:
                    listener.on_workload_done(workload)

    def run_process(
        self, job: Job, slot: DeviceSlot, prepared: PreparedWorkload, report: process.Report
    ) -> ProcessResult:
        return self._keeper.run(job, report, keep=not self._is_last_workload)

    def _measure_workload(
        self, workload: Workload, checkpoint: Checkpoint, listener: Listener
    ) -> None:
        def on_activity(rows_in_progress: float, activity: str) -> None:
            listener.on_activity(rows_in_progress, f"{workload.name}: {activity}")

        on_activity(0, "preparing")
        slots = {case: self._slot(case) for case in checkpoint.pending(workload)}
        with cache_session(), scratch_folder() as folder:
            prepared = PreparedWorkload(self.request.plugin, workload, folder)
            self._schedule(prepared, slots, checkpoint, on_activity)

    def _schedule(
        self,
        prepared: PreparedWorkload,
        slots: Mapping[Case, DeviceSlot],
        checkpoint: Checkpoint,
        on_activity: Callable[[float, str], None],
    ) -> None:
        if not (self._has_started or self._is_last_workload):
            jobs = [
                self.timed_job(prepared, case, slot)
                for case, slot in slots.items()
                if not case.obstacle(prepared.workload)
            ]
            self._keeper.start_spares(jobs, lambda activity: on_activity(0, activity))
        self._has_started = True
        RoundScheduler(self, prepared, slots, checkpoint, on_activity).run()

    def _slot(self, case: Case) -> DeviceSlot:
        device = case.device or self._inventory.named("cpu")
        threads = self.request.threads or usable_cores()
        ceilings = cached_ceilings(device, case.timed_threads(threads))
        return DeviceSlot(platform.node(), device, threads, ceilings)
