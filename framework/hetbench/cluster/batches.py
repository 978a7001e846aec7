"""A comparison on a cluster: submits one Dask task for each batch, and serves those tasks.

A task says when it begins, and is then sent its files and the cases that are still to do. So a task
that Dask starts again, after its worker was lost, goes on from the finished rows.

- If the last worker with a class of device is lost, and no other joins in 15 s, those cases fail.
- If two workers are lost while each runs the same case, that case fails, as it may be the cause. If
  it is the reference, so does its workload.
- If someone else's signal ends a measuring process, its case is tried once more, and is then left
  `unfinished`.
- If the scheduler is lost, the run stops with status 1, and the finished rows are printed and
  saved.
- If the client is lost, the workers stop measuring within seconds.
"""

import contextlib
import math
import pickle
import queue
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.hosts import Hosts, RemoteSlot
from hetbench.cluster.member import Member, WorkerLostError
from hetbench.cluster.plan import chosen_on, class_of, split_cases
from hetbench.cluster.staging import StagedTask, on_worker
from hetbench.devices.info import DeviceInfo, device_class
from hetbench.plugin.declarations import Workload
from hetbench.results.failures import Failure, Kind
from hetbench.session.candidate import Candidate
from hetbench.session.checkpoint import Checkpoint
from hetbench.session.plan import Case, DeviceSlot, Request
from hetbench.session.session import Session
from hetbench.session.trial import Rule, Trial
from hetbench.session.workers.locks import lock_host

# How long cases wait for a device of their class: enough for Dask's nanny to restart a worker.
REPLACEMENT_SECONDS = 15.0
# A case that was running on this many workers when they died may be what killed them.
MAX_LOSSES = 2


class _Call:
    """A call that runs when it is unpickled. The scheduler sees bytes, and needs no hetbench."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


@dataclass(eq=False)
class Batch:
    """Cases of one workload and one class of device, which are measured in the same rounds."""

    workload: int  # its index
    device_class: str | None
    cases: list[Case]  # those that are neither finished nor given up
    future: distributed.Future | None = None
    allowed: set[Member] = field(default_factory=set)  # the workers that `future` may run on
    deadline: float = math.inf  # by which a worker must have come, if there is none
    member: Member | None = None  # that is running it
    candidates: list[Candidate] = field(default_factory=list)  # of the latest try
    current: Case | None = None  # None while the reference computes an answer
    activity: str = ""
    losses: Counter[Case | None] = field(default_factory=Counter)


class ClusterRun:
    """A workload stays prepared, with the reference's answers, until it is released."""

    def __init__(self, session: Session, hosts: Hosts, request: Request) -> None:
        self._session, self._hosts, self._request = session, hosts, request
        self._staged: dict[int, StagedTask] = {}
        self._events: queue.Queue[tuple[float, dict[str, Any]]] = queue.Queue()
        self._beginning: list[tuple[Member, Batch, str]] = []
        self._batches: list[Batch] = []  # a task knows its batch by the index, so none is removed
        hosts.client.subscribe_topic(tasks.TOPIC, self._events.put)

    def host_counts(self) -> Counter[str | None]:
        """How many hosts have each class of device."""
        return Counter(name for _, name in {(s.host, s.device_class) for s in self._slots()})

    def release(self, workload: Workload) -> None:
        if staged := self._staged.pop(self._request.workloads.index(workload), None):
            staged.task.close()

    def run(
        self,
        checkpoint: Checkpoint,
        rule: Rule,
        on_workload_done: Callable[[Workload], None] = lambda _: None,
        *,
        splits: bool = True,
    ) -> None:
        """Measure the pending cases. Unless it `splits` them, those of a class share a host."""
        self._checkpoint, self._rule = checkpoint, rule
        left = list(map(self._request.workloads.index, checkpoint.workloads))
        pending = [list(checkpoint.pending(workload)) for workload in checkpoint.workloads]
        for index, name, cases in split_cases(pending, self.host_counts() if splits else {}):
            self._batches.append(Batch(left[index], name, cases))
        while left:
            self._receive()
            while self._beginning:
                with contextlib.suppress(WorkerLostError):
                    self._give_order(*self._beginning.pop(0))
            busy: set[int] = set()
            for number, batch in enumerate(self._batches):
                # A workload's first batch gets the reference's answer, which the others wait for.
                staged = self._staged.get(batch.workload)
                has_answer = staged and staged.inputs.answered
                if batch.cases and not batch.member and (has_answer or batch.workload not in busy):
                    self._submit(number, batch)
                if batch.cases or batch.member:
                    busy.add(batch.workload)
            for workload in [workload for workload in left if workload not in busy]:
                left.remove(workload)
                on_workload_done(self._request.workloads[workload])

    def _submit(self, number: int, batch: Batch) -> None:
        """Give Dask the batch, unless it has it already for all the workers that can run it."""
        allowed = {s.member for s in self._slots() if batch.device_class in (None, s.device_class)}
        now = time.monotonic()
        batch.deadline = math.inf if allowed else min(batch.deadline, now + REPLACEMENT_SECONDS)
        if now >= batch.deadline and not self._hosts.being_admitted:
            self._give_up(batch, batch.cases, "no worker with such a device is left")
        if allowed and (not batch.future or batch.future.done() or allowed - batch.allowed):
            batch.future = self._hosts.client.submit(
                pickle.loads,
                pickle.dumps(_Call(tasks.measure_batch, self._hosts.run, number)),
                workers=[member.address for member in allowed],
                resources={tasks.RESOURCE: 1},
                priority=-number,
                pure=False,
            )
            batch.allowed = allowed

    def _receive(self) -> None:
        """Handle what the tasks have said, and then the loss of any worker."""
        members = {slot.member.address: slot.member for slot in self._slots()}
        events = []
        with contextlib.suppress(queue.Empty):
            events.append(self._events.get(timeout=tasks.POLL_SECONDS))
        self._hosts.refresh()
        self._checkpoint.environment |= self._hosts.describe()
        events += [self._events.get() for _ in range(self._events.qsize())]
        for _, event in events:
            if event["run"] == self._hosts.run:
                address, number, name, details = pickle.loads(event["message"])
                with contextlib.suppress(WorkerLostError):
                    if address in members:
                        self._handle(members[address], self._batches[number], name, details)
        running = [batch for batch in self._batches if batch.member]
        for batch in running:
            if batch.member and batch.member.fault:
                self._count_loss(batch)
        names = [self._request.workloads[batch.workload].name for batch in running]
        texts = [f"{name}: {batch.activity}" for name, batch in zip(names, running, strict=True)]
        self._session.pool.report("; ".join(texts) or "waiting")

    def _handle(self, member: Member, batch: Batch, name: str, details: Sequence[Any]) -> None:
        match name, details:
            case "begin", [mailbox]:
                self._beginning.append((member, batch, mailbox))
            case "fault", [cause]:
                member.lose(cause)
            case _ if member is not batch.member:
                pass
            case "activity", [index, activity]:
                batch.current = None if index is None else batch.candidates[index].case
                batch.activity = f"{activity} of {batch.candidates[0].slot.host}"
            case "answer", [folder, files]:
                self._staged[batch.workload].fetch_answer(member, folder, files)
            case "trial", [index, trial, is_finished]:
                self._record(batch, batch.candidates[index], trial, is_finished=is_finished)
            case "end", []:
                # A case is left only if a signal ended its process. It gets one more try.
                batch.member = None
                batch.losses.update(batch.cases)
                batch.cases = [case for case in batch.cases if batch.losses[case] < MAX_LOSSES]

    def _give_order(self, member: Member, batch: Batch, mailbox: str) -> None:
        slots = [slot for slot in self._slots() if slot.member is member]
        if not slots or batch.member or not batch.cases:
            return member.call(tasks.deliver, mailbox, None)
        by_class = {None: slots[0], **{slot.device_class: slot for slot in reversed(slots)}}
        with lock_host(self._receive):  # a worker may be measuring on this machine
            staged = self._stage(batch.workload)
            inputs = staged.send(by_class[None])
        unfinished = self._checkpoint.pending(self._request.workloads[batch.workload])
        batch.member, batch.current, batch.candidates = member, None, []
        for case in batch.cases:
            candidate = staged.task.add_case(case, slot := by_class[class_of(case)])
            candidate.trial.opening = on_worker(candidate.trial.opening, slot)
            candidate.resume(unfinished.get(case))
            batch.candidates.append(candidate)
        request, sources = self._request, list(member.sources.values())
        trials = [candidate.trial for candidate in batch.candidates]
        order = tasks.Order(trials, inputs, self._rule, request.timeout, sources)
        return member.call(tasks.deliver, mailbox, order)

    def _stage(self, number: int) -> StagedTask:
        if number not in self._staged:
            request, workload = self._request, self._request.workloads[number]
            task = self._session.prepare(request.plugin, workload, request.inputs)
            self._staged[number] = StagedTask(task)
        return self._staged[number]

    def _record(
        self, batch: Batch, candidate: Candidate, trial: Trial, *, is_finished: bool
    ) -> None:
        candidate.trial = trial
        row = candidate.to_row(finished=is_finished, metric=self._request.metric)
        self._checkpoint.record(row, candidate.files)
        if is_finished and candidate.case in batch.cases:
            batch.cases.remove(candidate.case)

    def _count_loss(self, batch: Batch) -> None:
        """The batch's worker is lost. If cases are left, blame the one that was running."""
        batch.member, suspect = None, batch.current
        if suspect and suspect not in batch.cases:
            return  # it had finished
        if suspect and suspect.is_reference:
            suspect = None
        batch.losses[suspect] += 1
        if batch.cases and batch.losses[suspect] >= MAX_LOSSES:
            cause = f"{MAX_LOSSES} workers were lost while they ran"
            if suspect:
                self._give_up(batch, [suspect], f"{cause} it")
            else:
                for other in (other for other in self._batches if other.workload == batch.workload):
                    self._give_up(other, other.cases, f"{cause} the reference")

    def _give_up(self, batch: Batch, cases: Sequence[Case], cause: str) -> None:
        """Record failed rows that `--resume` will measure. Each names the slot that it last had."""
        last_slots = {candidate.case: candidate.slot for candidate in batch.candidates}
        for case in list(cases):
            slot, reason = last_slots.get(case) or self._any_slot(case), cause
            if isinstance(slot, RemoteSlot) and (fault := slot.member.fault):
                reason = f"lost worker {slot.member.address} on {slot.host}, as {fault}; {cause}"
            candidate = self._stage(batch.workload).task.add_case(case, slot)
            lost = Failure(Kind.LOST_WORKER, f"{reason}; --resume tries it again")
            candidate.trial.failure = candidate.trial.failure or lost
            self._record(batch, candidate, candidate.trial, is_finished=False)
            batch.cases.remove(case)

    def _slots(self) -> list[RemoteSlot]:
        """The devices to use, on the workers that are left. Each worker's CPU comes first."""
        slots = []
        for host in self._hosts.hosts:
            chosen = chosen_on(host.name, host.inventory(), self._request.devices)
            slots += [s for s in host.slots if s.device in chosen and not s.member.fault]
        return slots

    def _any_slot(self, case: Case) -> DeviceSlot:
        """A device that could have run the case, for the row of a case that never had a slot."""
        return next(
            DeviceSlot(host["host"], device, 1, {}, class_of(case))
            for host in self._checkpoint.environment["hosts"]
            for device in (DeviceInfo(**fields) for fields in host["devices"])
            if class_of(case) in (None, device_class(device))
        )
