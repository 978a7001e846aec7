"""Schedules the worker processes for one workload's cases on one host.

Each case is sampled in several processes. They run in rounds, one process per case in a newly
shuffled order, so that drift in the machine's speed affects all cases alike. Only one process runs
at a time, so the variants never need to fit in memory together.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hetbench.measure.answers import ensure_answer, ensure_other_inputs
from hetbench.measure.checkpoint import UNVERIFIABLE, Checkpoint
from hetbench.measure.executor import Executor
from hetbench.measure.plan import Case, DeviceSlot
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import VariantError
from hetbench.measure.rows import build_row
from hetbench.measure.sanitizers import sanitize_job
from hetbench.results.row import Row
from hetbench.worker.job import Job, ProcessResult


def shuffled_rounds(count: int, wants_process: Callable[[int], bool]) -> Iterator[int]:
    """Yield, round after round, the indexes below `count` that still want a process."""
    while waiting := [index for index in range(count) if wants_process(index)]:
        yield from random.Random().sample(waiting, len(waiting))


@dataclass
class CaseState:
    case: Case
    slot: DeviceSlot
    results: list[ProcessResult] = field(default_factory=list)
    error: VariantError | None = None
    is_recorded: bool = False
    sanitized: Sequence[str] = ()  # the tools that found nothing


class RoundScheduler:
    """Measures the cases in `slots`, and records each row in the checkpoint when it is finished.

    The reference, if it is among the cases, must come first. `on_activity` is as in `Listener`.
    """

    def __init__(
        self,
        executor: Executor,
        prepared: PreparedWorkload,
        slots: Mapping[Case, DeviceSlot],
        checkpoint: Checkpoint,
        on_activity: Callable[[float, str], None],
    ) -> None:
        self.current_case: Case | None = None  # the case whose process was started last
        self._executor = executor
        self._request = executor.request
        self._prepared = prepared
        self._checkpoint = checkpoint
        self._on_activity = on_activity
        self._states = [CaseState(case, slot) for case, slot in slots.items()]

    def run(self) -> None:
        """If this is stopped, a case that wanted more processes is recorded as not `finished`."""
        for state in self._states:
            if obstacle := state.case.obstacle(self._prepared.workload):
                state.error = VariantError(*obstacle)
        try:
            if reference_error := self._run_rounds():
                for state in (state for state in self._states if not state.error):
                    state.error = VariantError("failed", UNVERIFIABLE.format(reference_error))
                    state.is_recorded = False
        finally:
            self._record([state for state in self._states if state.error or state.results])

    def _run_rounds(self) -> VariantError | None:
        """Run every case's processes. If the reference fails, stop and return its error."""
        states = self._states
        reference = states[0] if states[0].case.is_reference else None
        if reference:  # its first process also writes the answer that the others must match
            self._run_next_process(reference)
        if error := (reference.error if reference else None) or self._ensure_answer():
            return error
        for index in shuffled_rounds(len(states), lambda index: self._wants_process(states[index])):
            self._record([state for state in states if not self._wants_process(state)])
            self._run_next_process(states[index])
            if reference and reference.error:
                return reference.error
        return None

    def _wants_process(self, state: CaseState) -> bool:
        if state.error or not state.results:
            return not state.error
        first, *later = state.results
        # The first process may have compiled, so it does not count against the time budget.
        spent = sum(result.process_seconds for result in later)
        policy = self._request.policy
        return policy.wants_another_process(len(state.results), spent, first.samples[0].total)

    def _run_next_process(self, state: CaseState) -> None:
        try:
            # The reference's first process comes before any other input has an answer.
            job = self._next_job(state, is_audited=len(state.results) == state.case.is_reference)
            self._add_result(state, job, self._run_job(job, state, self._prepared))
        except VariantError as error:
            state.error = error

    def _next_job(self, state: CaseState, *, is_audited: bool) -> Job:
        prepared, pause = self._prepared, self._executor.pause_measuring
        job = self._executor.timed_job(prepared, state.case, state.slot)
        if is_audited:
            ensure_other_inputs(prepared, self._request.inputs, self._compute_answer, pause)
            job = replace(job, is_audited=True, other_seeds=prepared.other_seeds or ())
        return replace(job, is_first=not state.results)

    def _add_result(self, state: CaseState, job: Job, result: ProcessResult) -> None:
        state.results.append(result)
        self._prepared.has_answer |= job.writes_answer
        if self._request.sanitize and job.is_first:
            state.sanitized = sanitize_job(job, self._report)

    def _ensure_answer(self) -> VariantError | None:
        try:
            ensure_answer(self._prepared, self._compute_answer, self._executor.pause_measuring)
        except VariantError as error:
            return error
        if not self._prepared.is_summarized:
            with self._executor.pause_measuring():
                self._prepared.summarize_answer()
        return None

    def _compute_answer(self, prepared: PreparedWorkload) -> None:
        first = self._states[0]
        job = prepared.answer_job(first.slot.threads, self._request.timeout)
        self._run_job(replace(job, is_first=prepared is self._prepared), first, prepared)

    def _run_job(self, job: Job, state: CaseState, prepared: PreparedWorkload) -> ProcessResult:
        self.current_case = state.case
        return self._executor.run_process(job, state.slot, prepared, self._report)

    def _record(self, states: Sequence[CaseState]) -> None:
        new = [state for state in states if not state.is_recorded]
        self._checkpoint.record([self._row(state) for state in new])
        for state in new:
            state.is_recorded = True

    def _row(self, state: CaseState) -> Row:
        outcome, finished = state.error or state.results, not self._wants_process(state)
        metric = self._request.metric
        row = build_row(
            self._prepared, state.case, state.slot, outcome, metric=metric, finished=finished
        )
        return (
            replace(row, sanitizers=tuple(state.sanitized))
            if row.seconds and state.sanitized
            else row
        )

    def _report(self, activity: str) -> None:
        processes = sum(len(state.results) for state in self._states if self._wants_process(state))
        self._on_activity(processes / self._request.policy.processes, activity)
