"""What one worker process does for a trial: set up, sample and audit; alone, or in turns."""

import contextlib
import itertools
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

from hetbench.results.failures import Failure, Kind
from hetbench.session.checks.auditing import Auditing
from hetbench.session.inputs import Inputs
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import CROWDING, Pool
from hetbench.worker.commands import Open, Repeat, Summarize, TakeSamples, TakeTurn
from hetbench.worker.sampling import Policy

# How long a pair takes turns. A GPU's times are steady within a process; a CPU's drift.
GPU_TURNS_SECONDS, CPU_TURNS_SECONDS = 0.1, 1.0
MIN_TURNS = 2  # each, so that both orders occur, and a slow kernel's second sample too


def needs_audit(trial: Trial, *, is_timed: bool) -> bool:
    """A timed reference is audited in its second process, when the other answers are known."""
    is_too_early = trial.is_reference and is_timed and not trial.evidence.results
    return not (trial.evidence.audit or is_too_early)


class _Side:
    """One trial's process. After a failure, its further steps are left out."""

    def __init__(self, pool: Pool, inputs: Inputs, trial: Trial, *, is_timed: bool) -> None:
        self.trial = trial
        self.failure: Failure | None = None
        self._pool, self._inputs, self._is_timed = pool, inputs, is_timed
        self._is_audited = needs_audit(trial, is_timed=is_timed)
        self._is_finished = False
        self.start, self._set_up_seconds = time.monotonic(), 0.0
        try:
            self.worker = pool.take(trial.opening)
        except Failure as failure:
            self.failure = failure
        else:
            self.worker.send(trial.set_up(inputs.folder, is_audited=self._is_audited))

    @property
    def may_be_crowded(self) -> bool:
        """Whether it may have failed only because another process had the device too."""
        kinds = [Kind.OUT_OF_MEMORY] if self._set_up_seconds else CROWDING
        return bool(self.failure and self.failure.kind in kinds)

    def step(self, action: Callable[[], object]) -> None:
        try:
            if not self.failure:
                action()
        except Failure as failure:
            self.failure = failure
            self.trial.files |= self._pool.files_used(self.worker)
            self._pool.retire(self.worker)

    def await_set_up(self) -> None:
        try:
            self.worker.receive()
        finally:
            evidence = self.trial.evidence
            evidence.second_opinion = evidence.second_opinion or self.worker.second_opinion
        self._set_up_seconds = time.monotonic() - self.start
        self.worker.pause()

    def take_samples(self, policy: Policy | None) -> None:
        if policy:
            self._pool.quieten()
            self.worker.ask(TakeSamples(policy, self._pool.neighbours(self.worker)))
        else:
            self.worker.ask(Repeat())

    def take_turn(self, core: int | None) -> None:
        self.worker.ask(TakeTurn(self._pool.neighbours(self.worker), core))
        self.worker.pause()

    def finish(self, heir: Open | None = None) -> None:
        """Add to the trial's evidence, which so holds only processes that passed whole.

        The process then serves `heir`, unless CUPTI has traced it, which slows later launches.
        """
        pool, worker, evidence = self._pool, self.worker, self.trial.evidence
        names_kernels = not (evidence.results or heir)
        result = worker.ask(Summarize(names_kernels)) if self._is_timed else None
        self.trial.files = self.trial.files or pool.files_used(worker)
        if self._is_audited:
            auditing = Auditing(pool, self._inputs, self.trial, self._set_up_seconds)
            evidence.audit = auditing.run(worker)
        if heir and result and "kernel" in result.samples and result.clock != "CUPTI":
            pool.hand_over(worker, heir)
        else:
            pool.retire(worker)
        self._is_finished = True
        if result:
            evidence.results.append(result)
            evidence.seconds.append(time.monotonic() - self.start)

    def close(self) -> None:
        if not (self.failure or self._is_finished):
            self._pool.retire(self.worker)


def run_alone(
    pool: Pool, inputs: Inputs, trial: Trial, policy: Policy | None, heir: Open | None = None
) -> None:
    """With no `policy`, the variant is only verified. `heir` is as in `_Side.finish`."""
    with contextlib.closing(_Side(pool, inputs, trial, is_timed=bool(policy))) as side:
        side.step(side.await_set_up)
        side.step(partial(side.take_samples, policy))
        side.step(partial(side.finish, heir))
    trial.failure = side.failure


def run_pair(pool: Pool, inputs: Inputs, trial: Trial, base: Trial) -> None:
    """A process for each side. If they may not have fitted together, each then runs by itself."""
    order = random.Random().sample([trial, base], 2)
    if not trial.runs_apart:
        sides = _take_turns(pool, inputs, order)
        trial.runs_apart = any(side.may_be_crowded for side in sides)
    if trial.runs_apart:
        count = min(len(own.evidence.results) for own in order)
        for own in order:  # a process that passed beside a failed one has no partner
            del own.evidence.results[count:], own.evidence.seconds[count:]
        sides = [_take_turns(pool, inputs, [own])[0] for own in order]
    for side in sides:
        side.trial.failure = side.failure
        if side.failure and side.failure.kind is Kind.KILLED:
            trial.failure = side.failure


def _take_turns(pool: Pool, inputs: Inputs, trials: Sequence[Trial]) -> list[_Side]:
    """The processes set up side by side. From then on, all but one are stopped."""
    is_gpu = trials[0].opening.device.is_gpu
    # Cores differ in their load, and a process wakes on the core that it last ran on. So both
    # sides' turns are started on the same core.
    cores: Sequence[int | None] = [None]
    if sys.platform == "linux" and not is_gpu:
        cores = list(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        opened = (_Side(pool, inputs, trial, is_timed=True) for trial in trials)
        sides = [stack.enter_context(contextlib.closing(side)) for side in opened]
        for side in sides:
            side.start = sides[0].start  # the budget counts the whole pair, whichever came first
            side.step(side.await_set_up)
        pool.quieten()
        end = time.monotonic() + (GPU_TURNS_SECONDS if is_gpu else CPU_TURNS_SECONDS)
        orders = itertools.cycle([sides, sides[::-1]])  # A B, B A: a steady drift cancels
        for count, order in enumerate(orders, 1):
            core = random.Random().choice(cores)
            for side in order:
                side.step(partial(side.take_turn, core))
            has_failed = any(side.failure for side in sides)
            if has_failed or (count >= MIN_TURNS and time.monotonic() >= end):
                break
        for side in sides:
            side.step(side.finish)
    return sides
