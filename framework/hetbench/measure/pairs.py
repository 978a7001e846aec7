"""`bench compare --against`: measures each case beside its base until there is a verdict."""

import random
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from hetbench.devices.cores import usable_cores
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.executor import Listener
from hetbench.measure.local import LocalExecutor
from hetbench.measure.plan import Case, DeviceSlot, Request
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import VariantError
from hetbench.measure.reuse import may_lack_resources, room_for_processes
from hetbench.measure.revision import Revision
from hetbench.measure.rounds import CaseState, RoundScheduler
from hetbench.measure.turns import Outcome, run_in_turns
from hetbench.results.diff import CONFIDENCE, Change, Judge
from hetbench.results.row import Row
from hetbench.results.statistics import paired_ratio
from hetbench.support.errors import HetbenchError, InputError, InputWarning
from hetbench.worker.job import Job

# The seconds that a row gets after its first pair of processes, which may have had to compile.
CPU_BUDGET, GPU_BUDGET = 42.0, 4.0
MIN_PAIRS = 5  # allowed even past a default budget, so that a slow kernel gets a verdict too
# With cores and memory to spare, several pairs start side by side if their calls are this short.
MAX_BATCH, CORES_PER_PAIR, SHORT_CALL_SECONDS = 4, 3, 0.05
APART = "old and new did not fit on the device together, so they took no turns"


@dataclass(frozen=True)
class Against:
    """What the user asked of a comparison with a revision."""

    plugin: str  # as `--plugin` gave it
    revision: str
    judge: Judge
    budget: float | None
    max_pairs: int | None

    def __post_init__(self) -> None:
        if self.budget is not None and not self.budget > 0:
            raise InputError(f"budget must be more than 0 seconds, not {self.budget:g}")

    def allows_more(self, pairs: int, seconds: Sequence[float], is_gpu: bool) -> bool:
        """Whether a row may go on after this many pairs, whose batches took these seconds."""
        if self.max_pairs and pairs >= self.max_pairs:
            return False
        if self.budget is None and (self.max_pairs or pairs < MIN_PAIRS):
            return True
        budget = self.budget or (GPU_BUDGET if is_gpu else CPU_BUDGET)
        later = seconds[1:]
        return not later or sum(later) + later[-1] <= budget

    def advise(self, _old: Row, new: Row) -> str:
        cure = "raise --budget"
        if new.process_count == self.max_pairs:
            cure = "allow more with --processes, and leave out --quick"
        return f"no verdict from {new.process_count} pair(s) of processes; {cure}"


class PairedExecutor(LocalExecutor):
    def __init__(self, request: Request, against: Against, revision: Revision) -> None:
        super().__init__(request)
        self.against, self.revision, self.judge = against, revision, against.judge

    def plan_cases(self) -> list[Case]:
        """Only the variants in the repository, since both sides would run one copy of any other."""
        cases, tree = [], self.revision.tree
        for case in super().plan_cases():
            file = self.request.plugin.provider(case.variant).file
            cause = f"{case.variant.name} is from {file}, outside the repository {tree.root}"
            if tree.moved(file) != file:
                cases.append(case)
            elif self.request.named:
                raise InputError(f"{cause}; name its own plugin or extension with --plugin")
            else:
                warnings.warn(f"{cause}, so it is left out", InputWarning, stacklevel=1)
        return cases

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "against": self.revision.commit}

    def measure(self, checkpoint: Checkpoint, listener: Listener) -> None:
        # The chance of a false verdict is shared among all the times of all rows.
        counts = (
            1 if self.judge.metric or case.variant.backend == "cpu" else 2
            for workload in checkpoint.workloads
            for case in checkpoint.cases
            if not case.obstacle(workload)
        )
        estimate = partial(paired_ratio, error_rate=(1 - CONFIDENCE) / max(sum(counts), 1))
        self.judge = replace(self.judge, estimate=estimate, advise=self.against.advise)
        super().measure(checkpoint, listener)
        if not self.request.named:
            self._report_lost_variants()

    def _report_lost_variants(self) -> None:
        plugin, old = self.request.plugin, self.revision.variants.result()
        kept = {variant.name for variant in plugin.description.variants}
        if isinstance(old, VariantError) or not (lost := sorted(old.keys() - kept)):
            return
        message = f"only {self.revision.name} has the variant(s) {', '.join(lost)}"
        if plugin.broken:
            causes = "".join(f"; {name} is broken: {why}" for name, why in plugin.broken.items())
            raise HetbenchError(message + causes)
        warnings.warn(message, InputWarning, stacklevel=1)

    def _schedule(
        self,
        prepared: PreparedWorkload,
        slots: Mapping[Case, DeviceSlot],
        checkpoint: Checkpoint,
        on_activity: Callable[[float, str], None],
    ) -> None:
        PairScheduler(self, prepared, slots, checkpoint, on_activity).run()


@dataclass
class _Pairing:
    """What a case has besides the state of the working tree's side."""

    base: CaseState | None = None  # None if the base lacks the variant
    job_fields: Mapping[str, Any] | None = None  # None if the base cannot run it
    seconds: list[float] = field(default_factory=list)  # of each batch
    max_batch: int = MAX_BATCH  # 0 if not even one pair fits
    is_settled: bool = False


class PairScheduler(RoundScheduler):
    """In each round, a case gets a batch of pairs: a process of the working tree and the base's."""

    _executor: PairedExecutor

    def run(self) -> None:
        self._pairings = {state.case: self._pairing(state) for state in self._states}
        try:
            super().run()
        finally:
            begun = (state for state in self._states if state.error or state.results)
            self._checkpoint.changes += map(self._change, begun)

    def _pairing(self, state: CaseState) -> _Pairing:
        found = self._executor.revision.job_fields(state.case)
        if isinstance(found, VariantError):
            return _Pairing(CaseState(state.case, state.slot, error=found))
        return _Pairing(CaseState(state.case, state.slot) if found else None, found)

    def _run_rounds(self) -> VariantError | None:
        # The reference's answer is computed first, since no job of a pair may write it.
        return self._ensure_answer() or super()._run_rounds()

    def _wants_process(self, state: CaseState) -> bool:
        return not (state.error or self._pairings[state.case].is_settled)

    def _run_next_process(self, state: CaseState) -> None:
        pairing = self._pairings[state.case]
        sides, jobs = [state], [self._next_job(state, is_audited=not state.results)]
        if pairing.base and pairing.job_fields:
            sides, jobs = [state, pairing.base], [*jobs, replace(jobs[0], **pairing.job_fields)]
        start = time.monotonic()
        for outcomes in self._run_batch(state, jobs):
            for side, job, outcome in zip(sides, jobs, outcomes, strict=True):
                try:
                    if isinstance(outcome, VariantError):
                        raise outcome
                    self._add_result(side, job, outcome)
                except VariantError as error:
                    side.error = error
        pairing.seconds.append(time.monotonic() - start)
        change, is_gpu = self._change(state), state.slot.device.is_gpu
        pairing.is_settled = (
            change.is_regression
            or not change.is_undecided
            or not self._executor.against.allows_more(len(state.results), pairing.seconds, is_gpu)
        )

    def _run_batch(self, state: CaseState, jobs: Sequence[Job]) -> list[list[Outcome]]:
        """If the processes may have failed for lack of room, try again with fewer at once."""
        pairing = self._pairings[state.case]
        while count := min(pairing.max_batch, self._batch_size(state, jobs[0])):
            batch = run_in_turns(jobs, count, self._report)
            reasons = [str(one) for pair in batch for one in pair if isinstance(one, VariantError)]
            if not (jobs[1:] and any(map(may_lack_resources, reasons))):
                return batch
            pairing.max_batch = min(count - 1, 1)
        order = random.Random().sample(range(len(jobs)), len(jobs))
        alone = {index: run_in_turns([jobs[index]], 1, self._report)[0][0] for index in order}
        return [[alone[index] for index in range(len(jobs))]]

    def _batch_size(self, state: CaseState, job: Job) -> int:
        if not state.results or state.results[0].samples[0].total > SHORT_CALL_SECONDS:
            return 1
        first, done = state.results[0], len(state.results)
        room = room_for_processes([job], max(first.peak_bytes or 0, first.host_bytes)) // 2
        allowed = (self._executor.against.max_pairs or done + MAX_BATCH) - done
        return max(min(usable_cores() // CORES_PER_PAIR, room, allowed), 1)

    def _change(self, state: CaseState) -> Change:
        new, pairing, judge = self._row(state), self._pairings[state.case], self._executor.judge
        if state.case.obstacle(self._prepared.workload):
            return judge.change(new, new)  # neither side has run
        if not pairing.base:
            return judge.change(
                None, new, f"not compared, as {self._executor.revision.name} lacks it"
            )
        if not (pairing.base.error or pairing.base.results):
            return judge.change(None, new)  # the reference failed
        options = (pairing.job_fields or {}).get("options", {})
        change = judge.change(
            replace(self._row(pairing.base), options=options, options_given=()), new
        )
        if change.times and not pairing.max_batch:
            return replace(change, note="; ".join(filter(None, (change.note, APART))))
        return change

    def _report(self, activity: str) -> None:
        self._on_activity(0, activity)  # the number of pairs is not known in advance
