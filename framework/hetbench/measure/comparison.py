"""Schedules the cases of one workload.

Each case is sampled in several fresh processes. The cases take turns in shuffled rounds, so that
drift falls on all alike. One process runs at a time, so variants need never fit in memory together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hetbench.declarations import REFERENCE, Workload
from hetbench.measure import reference_cache
from hetbench.measure.plan import Case
from hetbench.measure.prepared import Prepared
from hetbench.measure.process import VariantError
from hetbench.measure.sampling import Policy, turns
from hetbench.measure.summary import Measured
from hetbench.measure.turn import run_untimed, take_turn
from hetbench.registry import LoadedPlugin
from hetbench.results.row import Row


@dataclass(frozen=True)
class Settings:
    """`on_activity` receives the share of the workload that is done, and what runs."""

    threads: int
    timeout: float
    policy: Policy
    on_activity: Callable[[float, str], None]


@dataclass
class _Standing:
    """How far a case has come."""

    case: Case
    processes: list[Measured] = field(default_factory=list)
    seconds_spent: float = 0.0
    verdict: VariantError | None = None


class Comparison:
    """One workload. `folder` carries its problem to the workers."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, settings: Settings, folder: Path
    ) -> None:
        self._name = workload.name
        self._settings = settings
        self._standings: list[_Standing] = []
        self._report("preparing")
        self._prepared = Prepared(plugin, workload, settings.threads, folder)

    def measure(self, cases: Sequence[Case]) -> None:
        """The reference, if it is among the cases, comes first."""
        standings = self._standings = [_Standing(case) for case in cases]
        for standing in standings:
            if standing.case.skip_reason:
                standing.verdict = VariantError("skipped", standing.case.skip_reason)
            elif fault := standing.case.variant.fault_in(standing.case.options):
                standing.verdict = VariantError("failed", fault)
        reference = standings[0] if cases[0].variant.name == REFERENCE else None
        if reference:
            self._take_turn(reference)
        failure = reference.verdict if reference else self._ensure_answer()
        if not failure:
            self._prepared.describe_answer()
            for number in turns(len(standings), lambda number: self._wants_turn(standings[number])):
                self._take_turn(standings[number])
                if reference and (failure := reference.verdict):
                    break
        for standing in standings if failure else ():
            reason = f"unverifiable, as the reference failed: {failure}"
            standing.verdict = standing.verdict or VariantError("failed", reason)

    def rows(self) -> list[Row]:
        """A row for each case that has a verdict or a finished process."""
        finished = (one for one in self._standings if one.verdict or one.processes)
        return [self._prepared.row(one.case, one.verdict or one.processes) for one in finished]

    def _wants_turn(self, standing: _Standing) -> bool:
        if standing.verdict or not standing.processes:
            return not standing.verdict
        done, spent = len(standing.processes), standing.seconds_spent
        first_run = standing.processes[0].first_run_seconds
        return self._settings.policy.wants_another_process(done, spent, first_run)

    def _take_turn(self, standing: _Standing) -> None:
        writes = standing.case.variant.name == REFERENCE and not standing.processes
        job = self._prepared.job(standing.case, writes=writes)
        try:
            turn = take_turn(job, self._settings.policy, self._settings.timeout, self._report)
        except VariantError as error:
            standing.verdict = error
            return
        # A first process may compile, which the later ones will not.
        standing.seconds_spent += turn.seconds * bool(standing.processes)
        standing.processes.append(turn.measured)

    def _ensure_answer(self) -> VariantError | None:
        if not reference_cache.is_current(self._prepared.answer_file):
            try:
                run_untimed(self._prepared.answer_job(), 1, self._settings.timeout, self._report)
            except VariantError as error:
                return error
        return None

    def _report(self, activity: str) -> None:
        most = self._settings.policy.processes
        done = [
            len(one.processes) / most if self._wants_turn(one) else 1 for one in self._standings
        ]
        self._settings.on_activity(sum(done) / max(len(done), 1), f"{self._name}: {activity}")
