"""The audit, as the parent leads it: the variant is tried on other inputs than the timed one.

Nothing watches what `setup` reads. The state for the first input is simply given the next. If
that fails, the state may rightly hold part of its input, such as an index or packed weights. Or the
variant has kept something from an earlier call. A second process tells the two apart.
"""

import contextlib
from pathlib import Path

from hetbench.results.failures import Failure, Kind
from hetbench.session.checks.other_values import try_values
from hetbench.session.inputs import Inputs
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import Pool
from hetbench.session.workers.process import WorkerProcess
from hetbench.verification.comparisons import Accuracy
from hetbench.worker.checks.audit import LEFT_OVER
from hetbench.worker.commands import Audit, AuditResult, TryAltered, TryInput

# A right variant may never end on an input that its state does not fit. So such a call gets only
# this many times as long as the set-up and the first call took, and these seconds more.
PATIENCE_FACTOR, PATIENCE_SECONDS = 3, 5.0
STATE_IS_BOUND = "its state serves only the input that it was set up for, so setup was repeated"


class Auditing:
    def __init__(self, pool: Pool, inputs: Inputs, trial: Trial, set_up_seconds: float) -> None:
        self._pool, self._inputs, self._trial = pool, inputs, trial
        self._patience = PATIENCE_FACTOR * set_up_seconds + PATIENCE_SECONDS

    def run(self, worker: WorkerProcess) -> AuditResult:
        """Audit the variant that this worker has sampled, or raise its `Failure`."""
        inputs, is_sound = self._inputs, True
        self._result = worker.ask(Audit(next(iter(inputs.others.values()), None)))
        if inputs.shortfall and not self._trial.is_reference:
            self._result.unchecked.insert(0, inputs.shortfall)
            if not inputs.others:
                self._try_altered_input(worker)
        for seed, folder in inputs.others.items():
            try:
                self._add(worker.ask(TryInput(folder), self._patience))
            except Failure as failure:
                if failure.kind is Kind.IGNORED_INPUT:
                    raise
                self._pool.retire(worker)  # whose device may be unusable by now
                is_sound = False
                self._try_with_new_states(seed, failure)
                break
            try:
                worker.ask(TryInput(inputs.folder))  # a running minimum fails in one of two orders
            except Failure as failure:
                cause = f"wrong on an earlier input after another one; {LEFT_OVER}"
                raise failure.after(cause) if failure.kind.is_final else failure from None
        if inputs.tries_all_values:
            self._try_other_values(worker if is_sound and inputs.others else None)
        elif self._result.shortcuts:
            self._pool.retire(worker)
            self._try_other_values(None)
        return self._result

    def _try_other_values(self, worker: WorkerProcess | None) -> None:
        """Try them all, or only until each answer that takes no work, and passed, has failed."""
        result, inputs, trial = self._result, self._inputs, self._trial
        tries_all = inputs.tries_all_values and not trial.is_reference
        if not (tries_all or result.shortcuts):
            return
        tries = try_values(
            self._pool,
            inputs,
            trial,
            inputs.variations,
            result.precision,
            used=worker,
            on_refusal=result.unchecked.append,
            has_shortcuts=lambda: bool(result.shortcuts),
        )
        with contextlib.closing(tries):
            for _, found in tries:
                if isinstance(found, Failure):
                    raise found
                result.inputs += 1
                passing = {(own.output, own.source) for own in found.shortcuts}
                result.shortcuts = [s for s in result.shortcuts if (s.output, s.source) in passing]
                if not (tries_all or result.shortcuts):
                    break
        result.unchecked = list(dict.fromkeys(result.unchecked))
        if warning := next((own.warning for own in result.shortcuts if own.warning), None):
            result.warnings["tolerance"] = warning

    def _add(self, found: AuditResult) -> None:
        self._result.inputs += 1
        self._result.accuracy = Accuracy.worst([self._result.accuracy, found.accuracy])
        self._result.warnings |= found.warnings

    def _try_with_new_states(self, first_seed: int, lead: Failure) -> None:
        """The old state failed on `first_seed` with `lead`. Verify the inputs from there on."""
        inputs = self._inputs
        with self._pool.worker(self._trial.opening) as worker:
            for seed in (seed for seed in inputs.others if seed >= first_seed):
                try:
                    worker.ask(self._trial.set_up(inputs.others[seed]))
                    self._add(worker.ask(TryInput(inputs.others[seed])))
                except Failure as failure:
                    if inputs.is_reference_at_fault(self._pool, inputs.others[seed], failure):
                        self._result.unchecked.append(f"the reference fails on seed {seed}")
                        return
                    if failure.kind is not Kind.UNSUPPORTED:
                        raise failure.after(f"on the input of seed {seed}") from None
                    self._result.unchecked.append(f"it declines seed {seed}: {failure}")
                    return
            if lead.kind is Kind.KILLED:
                return
            # If an unused state for the first input does serve this one, the calls did the harm.
            # That is not tried after a hang, which may only have been a slow call.
            folder = inputs.others[first_seed]
            if lead.kind is Kind.TIMEOUT or self._fails(worker, folder, set_up_for=inputs.folder):
                self._result.unchecked.append(STATE_IS_BOUND)
                return
        advice = f"{LEFT_OVER} (only setup may build what is kept, such as an index)"
        raise lead.after(f"right on one input, but not on the next in its process; {advice}")

    def _try_altered_input(self, worker: WorkerProcess) -> None:
        """With no second input, the answer must still change where the reference's does."""
        try:
            follows_input = worker.ask(TryAltered(), self._patience)
        except Failure:
            follows_input = True  # or the altered values could not have harmed it
        if not follows_input and (folder := self._inputs.altered(self._pool)):
            failure = self._fails(worker, folder)
            if failure and failure.kind is Kind.IGNORED_INPUT:
                raise failure

    def _fails(
        self, worker: WorkerProcess, folder: Path, set_up_for: Path | None = None
    ) -> Failure | None:
        try:
            worker.ask(TryInput(folder, set_up_for), self._patience)
        except Failure as failure:
            return failure
        return None
