"""Schedules cases of one workload on one host.

Each case is sampled in several fresh processes. The cases take turns in shuffled rounds, so that
drift falls on all alike. One process runs at a time, so variants need never fit in memory together.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hetbench.measure.ledger import UNVERIFIABLE
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError
from hetbench.measure.site import Site
from hetbench.measure.summary import Measured
from hetbench.plugin.declarations import REFERENCE
from hetbench.results.row import Row
from hetbench.worker.sampling import Policy, turns


@dataclass(frozen=True)
class Settings:
    """With no `threads`, each machine uses the cores that it may."""

    threads: int | None
    timeout: float
    policy: Policy


@dataclass
class _Standing:
    """How far a case has come."""

    case: Case
    processes: list[Measured] = field(default_factory=list)
    seconds_spent: float = 0.0
    verdict: VariantError | None = None
    is_recorded: bool = False


class Comparison:
    """`record` receives rows as they finish.

    `on_activity` receives how many rows' worth is done but not yet recorded, and what runs.
    """

    def __init__(
        self,
        site: Site,
        settings: Settings,
        record: Callable[[Sequence[Row]], None],
        on_activity: Callable[[float, str], None],
    ) -> None:
        self._site = site
        self._settings = settings
        self._record = record
        self._on_activity = on_activity
        self._standings: list[_Standing] = []

    def measure(self, cases: Sequence[Case]) -> None:
        """The reference, if it is among the cases, comes first.

        If this is stopped, a case that wanted more processes is recorded as not `finished`.
        """
        self._standings = [_Standing(case) for case in cases]
        try:
            self._take_turns(self._standings)
        finally:
            self._record_rows([one for one in self._standings if one.verdict or one.processes])

    def _take_turns(self, standings: Sequence[_Standing]) -> None:
        for standing in standings:
            if standing.case.skip_reason:
                standing.verdict = VariantError("skipped", standing.case.skip_reason)
            elif fault := standing.case.variant.fault_in(standing.case.options):
                standing.verdict = VariantError("failed", fault)
        reference = standings[0] if standings[0].case.variant.name == REFERENCE else None
        if reference:
            self._take_turn(reference)
        failure = (reference.verdict if reference else None) or self._ensure_answer()
        if not failure:
            for number in turns(len(standings), lambda number: self._wants_turn(standings[number])):
                self._record_rows([one for one in standings if not self._wants_turn(one)])
                self._take_turn(standings[number])
                if reference and (failure := reference.verdict):
                    break
        for standing in standings if failure else ():
            if not standing.verdict:
                standing.verdict = VariantError("failed", UNVERIFIABLE.format(failure))
                standing.is_recorded = False

    def _record_rows(self, standings: Sequence[_Standing]) -> None:
        new = [one for one in standings if not one.is_recorded]
        self._record([self._row(one) for one in new])
        for one in new:
            one.is_recorded = True

    def _row(self, standing: _Standing) -> Row:
        row = self._site.row(standing.case, standing.verdict or standing.processes)
        return dataclasses.replace(row, finished=not self._wants_turn(standing))

    def _wants_turn(self, standing: _Standing) -> bool:
        if standing.verdict or not standing.processes:
            return not standing.verdict
        done, spent = len(standing.processes), standing.seconds_spent
        first_run = standing.processes[0].first_run_seconds
        return self._settings.policy.wants_another_process(done, spent, first_run)

    def _take_turn(self, standing: _Standing) -> None:
        policy, timeout = self._settings.policy, self._settings.timeout
        try:
            turn = self._site.take_turn(standing.case, policy, timeout, self._report)
        except VariantError as error:
            standing.verdict = error
            return
        # A first process may compile, which the later ones will not.
        standing.seconds_spent += turn.seconds * bool(standing.processes)
        standing.processes.append(turn.measured)

    def _ensure_answer(self) -> VariantError | None:
        try:
            self._site.ensure_answer(self._settings.timeout, self._report)
        except VariantError as error:
            return error
        return None

    def _report(self, activity: str) -> None:
        under_way = sum(len(one.processes) for one in self._standings if self._wants_turn(one))
        self._on_activity(under_way / self._settings.policy.processes, activity)
