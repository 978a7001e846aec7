"""The site of a batch: one host of a cluster, with one workload."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from hetbench.cluster import tasks
from hetbench.cluster.board import class_of
from hetbench.cluster.fleet import Fleet
from hetbench.cluster.hosts import Host, Seat
from hetbench.cluster.member import Member
from hetbench.cluster.shipment import ANSWER, Shipment
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError
from hetbench.measure.summary import Measured
from hetbench.measure.turn import Report, Turn, run_untimed, take_turn
from hetbench.plugin.declarations import REFERENCE
from hetbench.results.row import Row
from hetbench.worker.main import Job
from hetbench.worker.sampling import Policy


class Visit:
    """A case keeps its seat, so all of a row's samples are of one device and one worker.

    `running` is the case whose process is under way.
    """

    def __init__(
        self,
        fleet: Fleet,
        host: Host,
        shipment: Shipment,
        seats: Mapping[Case, Seat],
        keep: Collection[str],
        on_answer: Callable[[], None],
    ) -> None:
        self.running: Case | None = None
        self._fleet = fleet
        self._host = host
        self._shipment = shipment
        self._seats = seats
        self._keep = keep
        self._on_answer = on_answer
        self._sent: dict[Member, Mapping[str, str]] = {}

    def take_turn(self, case: Case, policy: Policy, timeout: float, report: Report) -> Turn:
        seat = self._seats[case]
        writes = case.variant.name == REFERENCE and not self._shipment.has_answer
        job = self._shipment.prepared.job(case._replace(device=seat.device), writes=writes)
        job = dataclasses.replace(job, threads=_threads(case, seat))
        report(f"{job.variant} on {self._host.name}/{seat.shown.label}")
        turn: Turn = self._run(seat.member, case, take_turn, job, policy, timeout)
        return turn

    def ensure_answer(self, timeout: float, report: Report) -> None:
        if not self._shipment.has_answer:
            with self._fleet.working_here():
                self._shipment.take_cached_answer()
        if not self._shipment.has_answer:
            case, seat = next(iter(self._seats.items()))
            survey = seat.member.survey
            job = dataclasses.replace(
                self._shipment.prepared.answer_job(),
                device=survey.inventory.named("cpu"),
                threads=survey.threads,
            )
            report(f"{REFERENCE} on {self._host.name}/cpu")
            self._run(seat.member, case, run_untimed, job, 1, timeout)
        self._on_answer()

    def row(self, case: Case, outcome: Sequence[Measured] | VariantError) -> Row:
        if not case.device:
            row = self._shipment.prepared.row(case, outcome)
            return dataclasses.replace(row, host=self._host.name)
        seat = self._seats[case]
        row = self._shipment.prepared.row(case._replace(device=seat.shown), outcome)
        return dataclasses.replace(
            row,
            host=self._host.name,
            device_class=class_of(case),
            threads=_threads(case, seat),
            ceiling_rate=seat.member.survey.ceilings[seat.device.name].get(row.ceiling or ""),
        )

    def _run(
        self, member: Member, case: Case, function: Callable[..., Any], job: Job, *arguments: Any
    ) -> Any:
        if self._sent.get(member) != self._shipment.files:
            with self._fleet.working_here():
                siblings = [other for other in self._host.members if other is not member]
                self._shipment.send(member, siblings, self._keep)
            self._sent[member] = self._shipment.files
        sources = list(member.sources.values())
        with self._fleet.quiet(member.kernel):
            self.running = case
            result = member.link.call(
                tasks.run_job, sources, function, _moved(job, member), *arguments
            )
            self.running = None
        if isinstance(result, VariantError):
            raise result
        if job.writes:
            with self._fleet.working_here():
                self._shipment.fetch_answer(member)
            self._sent[member] = self._shipment.files
        return result


def _threads(case: Case, seat: Seat) -> int:
    return 1 if case.variant.name == REFERENCE else seat.member.survey.threads


def _moved(job: Job, member: Member) -> Job:
    """With the worker's paths for the client's."""
    owner, provider = member.sources[job.origin], member.sources[job.variant_origin]
    return dataclasses.replace(
        job,
        origin=owner.origin,
        origin_file=owner.file,
        variant_origin=provider.origin,
        variant_file=provider.file,
        problem_folder=member.store.problem,
        answer_file=member.store.problem / ANSWER,
    )
