"""One search, from its first trial to its winner."""

import itertools
import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hetbench.plugin.declarations import Workload
from hetbench.results.failures import Kind
from hetbench.results.row import Row
from hetbench.results.statistics import ratio_interval
from hetbench.results.tuning import Outcome, Search
from hetbench.session.plan import Case
from hetbench.session.screening import BRIEF, HOPELESS_FACTOR, MAX_LANES, Screening
from hetbench.session.trial import UntilSampled
from hetbench.support.errors import InputError
from hetbench.tools.tune.chooser import Chooser
from hetbench.tools.tune.places import Place
from hetbench.tools.tune.space import Space, no_valid_point
from hetbench.worker.sampling import THOROUGH

FINALISTS = 3
# Unless a timeout is given, a set-up or a call may take this many times as long as the first
# verified trial did. Until there is one, it may take the budget, or five minutes at most.
PATIENCE_FACTOR, MIN_PATIENCE_SECONDS, FIRST_PATIENCE_SECONDS = 10, 30.0, 300.0
MAX_FINAL_SHARE = 0.5  # of a budget
# If a search begins with one of these, every other configuration would fail in the same way.
GENERAL_FAILURES = (Kind.MISSING_LIBRARY, Kind.REFERENCE_FAILED)
TRIED_AGAIN = (Kind.KILLED, Kind.LOST_WORKER)  # when a run is resumed


class Limits(NamedTuple):
    trials: int | None
    budget: float | None  # seconds
    timeout: float | None


class Final(NamedTuple):
    """How the finalists are measured, and then the best of them beside the default."""

    playoff: UntilSampled
    duel: UntilSampled
    process_seconds: float  # roughly, for a kernel that is short
    calls: int  # in a process, for one that is long

    def seconds(self, call_seconds: float) -> float:
        count = FINALISTS * (self.playoff.processes or 1) + 2 * (self.duel.processes or 1)
        return count * (self.process_seconds + self.calls * call_seconds)


PLAYOFF = replace(THOROUGH, max_warm_up_seconds=0.0, min_samples=10)  # the search has warmed up
# A GPU's times vary less between processes than a CPU's, and its processes cost more.
ON_GPU = Final(UntilSampled(PLAYOFF, 1), UntilSampled(THOROUGH, 3), 1.0, 50)
ON_CPU = Final(UntilSampled(PLAYOFF, 2), UntilSampled(THOROUGH, 5), 0.35, 25)
HURRIED = Final(UntilSampled(BRIEF, 1), UntilSampled(BRIEF, 3), 0.2, 10)


class Study:
    """Continues `search`, and calls `on_change` after each change to it."""

    def __init__(
        self,
        search: Search,
        case: Case,
        workload: Workload,
        space: Space,
        place: Place,
        limits: Limits,
        on_change: Callable[[], None],
    ) -> None:
        self.search, self.is_in_final = search, False
        self.rows: list[Row] = []  # the default's and the winner's
        self.case, self.workload, self._space, self._place = case, workload, space, place
        self._limits, self._on_change = limits, on_change
        self._final = self._full_final = ON_GPU if case.device and case.device.is_gpu else ON_CPU
        self._best_seconds = math.inf
        self._search_budget = math.inf  # until the first trial has shown what the final will cost
        self._start, self._is_futile = time.monotonic(), False
        search.trials = [trial for trial in search.trials if trial.failure not in TRIED_AGAIN]
        # Each configuration's index in the trials.
        self._numbers = {_key(trial.options): number for number, trial in enumerate(search.trials)}

    @property
    def share_done(self) -> float:
        by_time = (time.monotonic() - self._start) / (self._limits.budget or math.inf)
        return min(max(len(self.search.trials) / max(self._planned, 1), by_time), 1.0)

    def run(self, hints: Sequence[Mapping[str, Any]]) -> None:
        """`hints` are configurations to try first, such as the winners of other workloads."""
        self._start = time.monotonic() - self.search.search_seconds
        self._screen(hints)
        if not self.search.trials:
            raise no_valid_point(self.search.variant)
        if not self.search.finished:
            self.is_in_final = True
            self._on_change()
            self._find_winner()

    def _screen(self, hints: Sequence[Mapping[str, Any]]) -> None:
        search, space, (trials, budget, _) = self.search, self._space, self._limits
        left = self._planned - len(search.trials)
        rule = Screening(
            search.metric, patience=self._patience, max_lanes=int(min(left, MAX_LANES))
        )
        for best in search.ranked[:1]:
            self._best_seconds = rule.best_seconds = best.time or math.inf
            self._plan_final(self._best_seconds)
        if left <= 0 or self._is_over():
            return
        first = filter(None, map(space.point, [search.defaults, *hints]))
        is_exhaustive = self._planned == search.combinations and not budget
        chooser = Chooser(space, self.workload.seed, first, is_exhaustive=is_exhaustive)

        def tell(outcome: Outcome) -> None:
            if point := space.point(outcome.options):
                chooser.tell(point, outcome.time)

        def on_row(row: Row) -> None:
            tell(outcome := self._record(row))
            self._learn_from(row, outcome)
            rule.patience = self._patience
            rule.best_seconds = min(rule.best_seconds, self._best_seconds)
            self._on_change()

        for trial in search.trials:
            tell(trial)
        points = itertools.islice(chooser, int(left) if trials else None)
        wanted = itertools.takewhile(lambda _: not self._is_futile, points)
        cases = (self._case_for(space.options(point)) for point in wanted)
        self._place.screen(self.workload, cases, rule, on_row, self._is_over)

    def _learn_from(self, row: Row, outcome: Outcome) -> None:
        """Adjust the search's limits to a trial that has ended."""
        search, seconds = self.search, outcome.time or math.inf
        if outcome.time and not search.patience:  # a failure does not show what a set-up takes
            search.patience = _patience_after(row)
        if seconds <= self._best_seconds:
            self._best_seconds = seconds
            self._plan_final(row.total or 0.0)
        if row.failure in GENERAL_FAILURES and not search.ranked:
            self._is_futile = True
        search.finished, search.search_seconds = False, time.monotonic() - self._start

    @property
    def _planned(self) -> float:
        count = self.search.combinations
        return min(self._limits.trials or math.inf, math.inf if count is None else count)

    @property
    def _patience(self) -> float:
        budget = max(self._limits.budget or math.inf, MIN_PATIENCE_SECONDS)
        return self._limits.timeout or self.search.patience or min(budget, FIRST_PATIENCE_SECONDS)

    def _is_over(self) -> bool:
        return self._is_futile or time.monotonic() - self._start >= self._search_budget

    def _plan_final(self, call_seconds: float) -> None:
        """Leave the final its part of the budget, and hurry it if that would be too much."""
        if budget := self._limits.budget:
            is_affordable = self._full_final.seconds(call_seconds) <= MAX_FINAL_SHARE * budget
            self._final = self._full_final if is_affordable else HURRIED
            reserved = min(self._final.seconds(call_seconds), MAX_FINAL_SHARE * budget)
            self._search_budget = budget - reserved

    def _find_winner(self) -> None:
        """Choose a leader among the finalists, until one passes its duel with the default."""
        search = self.search
        search.finalists, search.default, search.winner, self.rows = [], None, None, []
        search.gain = search.gain_interval = None
        while not search.winner and (ranked := search.ranked):
            limit = HOPELESS_FACTOR * (ranked[0].time or 0)
            finalists = [trial for trial in ranked[:FINALISTS] if (trial.time or 0) <= limit]
            if len(finalists) > 1:
                rows = self._measure([trial.options for trial in finalists], self._final.playoff)
                finalists = [outcome for outcome in map(_outcome_of, rows) if outcome.time]
                search.finalists = finalists = sorted(finalists, key=lambda trial: trial.time or 0)
            if finalists:
                self._duel(finalists[0].options)
        search.finished = True

    def _duel(self, leader: Mapping[str, Any]) -> None:
        """Measure the leader and the default anew, so that the gain has no winner's luck."""
        search, number = self.search, self._numbers.get(_key(self.search.defaults))
        if number is not None and search.trials[number].failure:
            search.default = search.trials[number]
        is_default = _key(leader) == _key(search.defaults)
        is_alone = is_default or bool(search.default and search.default.failure)
        rows = self._measure([leader] if is_alone else [search.defaults, leader], self._final.duel)
        if any(row.total and not row.time for row in rows):  # `kernel` is unknown
            search.metric = "total"
        default, challenger = (_outcome_of(row, search.metric) for row in (rows[0], rows[-1]))
        if is_default or not is_alone:
            search.default = default
        if not challenger.time:
            return
        search.winner, self.rows = challenger, rows
        if is_alone or not default.time:
            return
        if default.time <= challenger.time and self._space.point(search.defaults):
            search.winner = default
        else:
            before, after = ((row.samples or {})[search.metric] for row in rows)
            search.gain = default.time / challenger.time
            search.gain_interval = ratio_interval(before, after)

    def _measure(self, options: Sequence[Mapping[str, Any]], rule: UntilSampled) -> list[Row]:
        """A trial that fails here gets that as its outcome, so it cannot come up again."""
        cases = [self._case_for(own)._replace(patience=self._patience) for own in options]
        rows = self._place.measure(self.workload, cases, rule)
        for row in rows:
            self._check_input(row)
            if not row.total and _key(row.options) in self._numbers:
                self._record(row)
        return rows

    def _record(self, row: Row) -> Outcome:
        self._check_input(row)
        outcome, trials = _outcome_of(row), self.search.trials
        number = self._numbers.setdefault(_key(outcome.options), len(trials))
        trials[number : number + 1] = [outcome]
        return outcome

    def _check_input(self, row: Row) -> None:
        self.search.input_digest = self.search.input_digest or row.input_digest
        if row.input_digest != self.search.input_digest:
            raise InputError(
                f"the input of workload {row.workload} has changed since the first trials; start "
                "again without --resume"
            )

    def _case_for(self, options: Mapping[str, Any]) -> Case:
        is_default = _key(options) == _key(self.search.defaults)
        return self.case._replace(given=() if is_default else tuple(options.items()))


def _outcome_of(row: Row, metric: str | None = None) -> Outcome:
    seconds = row.seconds and (row.seconds[metric or row.metric] or row.total)
    return Outcome(dict(row.options), seconds or None, row.failure, row.reason)


def _patience_after(row: Row) -> float:
    seconds = sum((row.seconds or {}).get(phase) or 0 for phase in ("init", "compile", "total"))
    return max(math.ceil(PATIENCE_FACTOR * seconds), MIN_PATIENCE_SECONDS)


def _key(options: Mapping[str, Any]) -> str:
    return json.dumps(dict(options), sort_keys=True)
