"""The scheduler: it gives one workload's trials their processes, until a stopping rule is met.

The processes run in rounds, one for each trial in a newly shuffled order, so that drift in the
machine's speed affects all trials alike. Only one variant is set up at a time, so the variants
never need to fit in memory together.

From the second round on, a round's GPU workers open the device side by side, and are stopped until
their turn. That needs each variant to have left three quarters of the card free. No worker is
starting or ending while another is timed.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from hetbench.results.failures import Failure, Kind
from hetbench.session.checks.sanitizers import sanitize
from hetbench.session.inputs import Inputs
from hetbench.session.processes import needs_audit, run_alone, run_pair
from hetbench.session.trial import Rule, Trial, UntilSampled
from hetbench.session.workers.pool import MAX_SPARES, Pool
from hetbench.worker.commands import ANSWER, Open
from hetbench.worker.sampling import QUICK

# Spare workers open a GPU ahead only if each variant has left most of its memory free.
MAX_USED_SHARE = 0.25


class Scheduler:
    """`on_change` receives a trial after each of its processes, and whether it is finished."""

    def __init__(
        self,
        pool: Pool,
        inputs: Inputs,
        rule: Rule,
        on_change: Callable[[Trial, bool], None],
        *,
        sanitizes: bool = False,
    ) -> None:
        self.current: Trial | None = None  # the trial whose process is running
        self._trials: Sequence[Trial] = ()
        self._pool, self._inputs, self._rule = pool, inputs, rule
        self._on_change, self._sanitizes = on_change, sanitizes

    def run(self, trials: Sequence[Trial]) -> None:
        runnable = [trial for trial in trials if not trial.failure]
        try:
            self._run_rounds(runnable)
        except Failure as failure:  # only the reference's gets here
            for trial in (trial for trial in runnable if not trial.failure):
                if failure.kind.is_final or self._is_waiting(trial):
                    trial.failure = failure.for_dependants()
        finally:
            self._pool.drop_handed_over()
            for trial in (trial for trial in trials if trial.has_begun):
                self._announce(trial)

    def _run_rounds(self, trials: Sequence[Trial]) -> None:
        pool, inputs, is_timed = self._pool, self._inputs, bool(self._rule.policy)
        pool.references[inputs.folder] = inputs.reference
        pool.preload(trial.opening for trial in trials)
        self._trials = trials
        for trial in filter(self._is_waiting, trials):
            # A timed reference's first process also supplies the answer.
            if trial.is_reference and is_timed and not (trial.has_begun or trial.base):
                if inputs.folder not in inputs.answered:
                    (inputs.folder / ANSWER).unlink(missing_ok=True)
                self._run_round([trial])
        while waiting := list(filter(self._is_waiting, trials)):
            inputs.ensure_answer(pool, inputs.folder)
            if any(needs_audit(trial, is_timed=is_timed) for trial in waiting):
                inputs.ensure_other_answers(pool)
            random.Random().shuffle(waiting)
            size = MAX_SPARES // 2 if waiting[0].base else MAX_SPARES
            for start in range(0, len(waiting), size):
                self._run_round(waiting[start : start + size])

    def _run_round(self, trials: Sequence[Trial]) -> None:
        sides = [side for trial in trials for side in (trial, trial.base) if side]
        on_gpu = [side for side in sides if side.opening.device.is_gpu and not side.failure]
        with self._pool.exclusive(own for side in sides for own in side.opening.devices):
            if on_gpu[1:] and all(map(_leaves_room, on_gpu)):
                self._pool.open_spares([side.opening for side in on_gpu])
            for self.current in trials:
                self._pool.upcoming = self._upcoming(self.current, trials)
                self._advance(self.current)
        self.current = None

    def _advance(self, trial: Trial) -> None:
        pool, inputs = self._pool, self._inputs
        if self._rule.wants_process(trial):
            if trial.base and not trial.base.failure:
                run_pair(pool, inputs, trial, trial.base)
            else:
                policy = QUICK if self._rule.policy and trial.is_brief else self._rule.policy
                run_alone(pool, inputs, trial, policy, self._heir(trial))
        if self._needs_sanitizer(trial):
            sanitize(pool, inputs, trial)
        if trial.is_reference and (failure := trial.failure):
            # Work hidden in the reference's `setup` spoils its time, and not its answer.
            if failure.kind not in (Kind.KILLED, Kind.IGNORED_INPUT):
                raise failure
        elif trial.is_reference and inputs.folder not in inputs.answered:
            inputs.note_answer(inputs.folder, trial.files)
        self._announce(trial)

    def _upcoming(self, trial: Trial, this_round: Sequence[Trial]) -> Open | None:
        """The worker that will be needed next, and may open the GPU during this one's set-up."""
        if not self._inputs.leaves_room or trial.base or self._heir(trial):
            return None
        others = [own for own in (*this_round, *self._trials) if own is not trial]
        others = [own for own in others if self._is_waiting(own) and own.opening.device.is_gpu]
        if others:
            return min(others, key=lambda own: len(own.evidence.results)).opening
        wanted = self._rule.most_processes(trial) if isinstance(self._rule, UntilSampled) else 1
        return trial.opening if len(trial.evidence.results) + 1 < wanted else None

    def _heir(self, trial: Trial) -> Open | None:
        """The opening of a waiting variant that can take over this reference's process, if any.

        It must differ from the reference's in nothing but the variant's name.
        """
        opening, policy = trial.opening, self._rule.policy
        has_library = bool(opening.home and opening.code.arrays)
        if not (trial.is_reference and has_library and policy and policy.hands_over):
            return None
        for other in filter(self._is_waiting, self._trials):
            code = opening.code._replace(variant=other.opening.code.variant)
            if not other.is_reference and other.opening == replace(opening, code=code):
                return other.opening
        return None

    def _announce(self, trial: Trial) -> None:
        is_finished = trial.failure.kind.is_final if trial.failure else not self._is_waiting(trial)
        self._on_change(trial, is_finished)

    def _is_waiting(self, trial: Trial) -> bool:
        wants_process = not trial.failure and self._rule.wants_process(trial)
        return wants_process or self._needs_sanitizer(trial)

    def _needs_sanitizer(self, trial: Trial) -> bool:
        return self._sanitizes and not trial.failure and trial.evidence.sanitizers is None


def _leaves_room(trial: Trial) -> bool:
    results = trial.evidence.results
    return bool(results) and (results[0].gpu_used_share or 1) < MAX_USED_SHARE
