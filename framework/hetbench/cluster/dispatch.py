"""The main loop of a cluster run. It gives each idle host a batch, and handles lost workers."""

import collections
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field

from hetbench.cluster.plan import chosen_on
from hetbench.cluster.pool import Host, RemoteSlot, WorkerPool, in_background
from hetbench.cluster.remote import POLL_SECONDS, WorkerLostError
from hetbench.cluster.staging import StagedWorkload
from hetbench.cluster.work_queue import MAX_LOSSES, Batch, WorkQueue, class_of
from hetbench.devices.info import DeviceInfo, device_class
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.executor import Executor, Listener
from hetbench.measure.plan import Case, DeviceSlot
from hetbench.measure.process import VariantError
from hetbench.measure.rounds import RoundScheduler
from hetbench.measure.rows import build_row
from hetbench.plugin.sources import fingerprints_around

# How long cases wait for a device of their class: enough for Dask's nanny to restart a worker.
REPLACEMENT_SECONDS = 15.0
# How long a stopped run waits for its batches to record their rows. `prepare` may take longer.
SHUTDOWN_SECONDS = 3.0


@dataclass(eq=False)
class _RunningBatch:
    batch: Batch
    host: Host | None  # with None, no host can run these cases, and they are recorded as failed
    slots: dict[Case, RemoteSlot] = field(default_factory=dict)
    scheduler: RoundScheduler | None = None
    rows_in_progress: float = 0.0
    activity: str = "preparing"


class Dispatcher:
    """Each batch runs in a thread of its own. Only the caller's thread uses the work queue."""

    def __init__(
        self,
        executor: Executor,
        pool: WorkerPool,
        open_workloads: dict[int, StagedWorkload],
        checkpoint: Checkpoint,
    ) -> None:
        self._executor = executor
        self._pool = pool
        self._open_workloads = open_workloads
        self._checkpoint = checkpoint
        self._workloads = checkpoint.workloads
        self._fingerprints = fingerprints_around(executor.request.plugin.owner.file)
        self._queue = WorkQueue([checkpoint.pending(workload) for workload in self._workloads])
        self._running: dict[futures.Future[None], _RunningBatch] = {}
        self._uses: collections.Counter[RemoteSlot] = collections.Counter()
        self._last_slots: dict[tuple[int, Case], RemoteSlot] = {}
        self._absent_since: dict[str | None, float] = {}  # by class of device

    def run(self, listener: Listener) -> None:
        left = list(range(len(self._workloads)))
        try:
            while left:
                self._pool.refresh()
                environment = self._checkpoint.environment
                self._checkpoint.environment = {**environment, **self._executor.describe()}
                self._start_batches()
                self._report(listener)
                if self._running:
                    self._collect_batches()
                elif not any(map(self._queue.is_done, left)):
                    time.sleep(POLL_SECONDS)
                for number in list(filter(self._queue.is_done, left)):
                    left.remove(number)
                    if staged := self._open_workloads.pop(number, None):
                        staged.close()
                    listener.on_workload_done(self._workloads[number])
        finally:
            self._pool.close()
            futures.wait(self._running, SHUTDOWN_SECONDS)
            for staged in list(self._open_workloads.values()):
                staged.close()
            for number in left:
                listener.on_workload_done(self._workloads[number])

    def _start_batches(self) -> None:
        for number, staged in list(self._open_workloads.items()):
            if staged.is_summarized:
                self._queue.mark_answered(number)
        slots = {host: own for host in self._pool.hosts if (own := self._usable_slots(host))}
        classes = {h.name: {device_class(slot.device) for slot in own} for h, own in slots.items()}
        busy = {running.host for running in self._running.values()}
        for host in slots:
            if host not in busy and (batch := self._queue.claim(host.name, classes)):
                running = _RunningBatch(batch, host, self._assign_slots(batch, slots[host]))
                self._running[in_background(self._measure, running)] = running
        # A case with no device, of class None, needs only a host to name in its row.
        present = {name for own in classes.values() for name in (*own, None)}
        now = time.monotonic()
        absent = self._queue.classes_waiting() - present
        self._absent_since = {name: self._absent_since.get(name, now) for name in absent}
        overdue = [name for name in absent if now - self._absent_since[name] > REPLACEMENT_SECONDS]
        may_fail = None not in busy and not self._pool.being_admitted
        if may_fail and (batch := self._queue.claim_classes(overdue)):
            self._running[in_background(self._fail, batch)] = _RunningBatch(batch, None)

    def _usable_slots(self, host: Host) -> list[RemoteSlot]:
        chosen = chosen_on(host.name, host.inventory(), self._executor.request.devices)
        return [slot for slot in host.slots if slot.device in chosen and not slot.worker.fault]

    def _assign_slots(self, batch: Batch, slots: Sequence[RemoteSlot]) -> dict[Case, RemoteSlot]:
        """Give each case the least used slot of its class."""
        for case in batch.cases:
            suitable = [slot for slot in slots if class_of(case) in (None, slot.device_class)]
            slot = self._last_slots[batch.workload, case] = min(
                suitable, key=self._uses.__getitem__
            )
            self._uses[slot] += bool(case.device)
        return {case: self._last_slots[batch.workload, case] for case in batch.cases}

    def _report(self, listener: Listener) -> None:
        active = [running for running in self._running.values() if running.host]
        texts = [f"{self._workloads[one.batch.workload].name}: {one.activity}" for one in active]
        rows_in_progress = sum(running.rows_in_progress for running in active)
        listener.on_activity(rows_in_progress, "; ".join(texts) or "waiting")

    def _collect_batches(self) -> None:
        """Wait briefly, and release the batches that have ended. Raise any error but a loss."""
        for future in futures.wait(self._running, POLL_SECONDS, futures.FIRST_COMPLETED).done:
            running = self._running.pop(future)
            unfinished: Sequence[Case] = ()
            try:
                future.result()
            except WorkerLostError as error:
                unfinished = self._handle_loss(running, error)
            self._queue.release(running.batch, unfinished)

    def _measure(self, running: _RunningBatch) -> None:
        def on_activity(rows_in_progress: float, activity: str) -> None:
            running.rows_in_progress, running.activity = rows_in_progress, activity

        number = running.batch.workload
        if number not in self._open_workloads:
            self._open_workloads[number] = self._prepare(number)
        running.scheduler = RoundScheduler(
            self._executor,
            self._open_workloads[number],
            running.slots,
            self._checkpoint,
            on_activity,
        )
        running.scheduler.run()

    def _fail(self, batch: Batch) -> None:
        if not (staged := self._open_workloads.get(batch.workload)):
            staged = self._prepare(batch.workload)
            staged.close()  # the rows need its digest and its size, but none of its files
        self._record_lost(staged, batch, "no worker with such a device is left")

    def _prepare(self, number: int) -> StagedWorkload:
        with self._executor.pause_measuring():
            plugin = self._executor.request.plugin
            return StagedWorkload(plugin, self._workloads[number], self._fingerprints)

    def _handle_loss(self, running: _RunningBatch, error: WorkerLostError) -> list[Case]:
        """Fail the case that keeps killing workers, if any. Return the cases to try again."""
        assert running.scheduler
        number = running.batch.workload
        staged = self._open_workloads[number]
        unfinished = self._checkpoint.pending(self._workloads[number])
        suspect = running.scheduler.current_case if staged.has_answer else None
        if not (error.was_measuring and self._queue.count_loss(number, suspect)):
            return unfinished
        given_up = [suspect] if suspect else unfinished
        what = "it" if suspect else "the reference"
        cause = f"{MAX_LOSSES} workers were lost while they ran {what}"
        self._record_lost(staged, Batch(number, given_up), cause)
        return [case for case in unfinished if case not in given_up]

    def _record_lost(self, staged: StagedWorkload, batch: Batch, cause: str) -> None:
        """Record failed rows that `--resume` will measure. Each names the slot that it last had."""
        rows = []
        for case in batch.cases:
            slot, reason = self._last_slots.get((batch.workload, case)), cause
            if slot and (fault := slot.worker.fault):
                reason = f"lost worker {slot.worker.address} on {slot.host}, as {fault}; {cause}"
            error = VariantError("failed", f"{reason}; --resume tries it again")
            if case.skip_reason:
                error = VariantError("skipped", case.skip_reason)
            rows.append(
                build_row(
                    staged,
                    case,
                    slot or self._any_slot(case),
                    error,
                    metric=self._executor.request.metric,
                    finished=False,
                )
            )
        self._checkpoint.record(rows)

    def _any_slot(self, case: Case) -> DeviceSlot:
        """A device that could have run the case, for the row of a case that never had a slot."""
        return next(
            DeviceSlot(host["host"], device, 1, {}, class_of(case))
            for host in self._checkpoint.environment["hosts"]
            for device in (DeviceInfo(**fields) for fields in host["devices"])
            if class_of(case) in (None, device_class(device))
        )
