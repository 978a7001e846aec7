"""Screening: verifies and briefly times many configurations of one variant, for a tuner.

A new process for each would cost more than its trial, so a few workers, the *lanes*, each take one
configuration after another. The lanes set up side by side, which is where a variant compiles. While
one lane is timed, all the others are stopped.
"""

import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from multiprocessing.connection import wait
from statistics import median

from hetbench.devices.cpu.cores import available_memory, usable_cores
from hetbench.results.failures import Failure, Kind
from hetbench.session.inputs import Inputs
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import Pool
from hetbench.session.workers.process import WorkerProcess, timed_out
from hetbench.worker.commands import ProcessResult, Summarize, TakeSamples
from hetbench.worker.sampling import Policy

BRIEF = Policy(
    long_call_seconds=0.5,
    max_warm_up_seconds=0.0,
    min_samples=3,
    min_seconds=0.02,
    max_samples=200,
    max_seconds=0.03,
    extended_call_seconds=0.2,
    extended_seconds=0.5,
    processes=1,
    watches_gpu=False,
    rechecks_inputs=False,  # the first call has, and a finalist goes through the whole gate
)
HOPELESS_FACTOR = 1.3  # over the best so far, which noise in a sample or two seldom reaches
MAX_LANES = 16  # with more, a search would choose too many trials before it has seen any result
CONTEXT_BYTES = 600 << 20  # of a GPU's memory, for each process that has it open
GATE_COPIES = 6
MEMORY_SHARE = 0.5  # that the lanes may fill, as other options may need more than the first
# Stopping a process does not stop the kernel that it has launched. One that is shorter than this
# ends before it can spoil more than the first sample of another lane.
LONG_KERNEL_SECONDS = 0.02
POLL_SECONDS = 0.25
# These failures are plainly the configuration's own, and leave its process fit for the next.
REFUSALS = (Kind.COMPILE_ERROR, Kind.UNSUPPORTED, Kind.REFUSED_INPUT)
UNREPEATABLE = (
    "wrong after other configurations in its process, and right in a new one; look for a race, or "
    "for a module that keeps what it made for other options"
)


@dataclass
class Screening:
    """The stopping rule of a tuner's trials: one brief process for each."""

    metric: str
    best_seconds: float = math.inf  # so far
    patience: float = math.inf  # seconds for a set-up or a call, which a tuner may set as it goes
    max_lanes: int = MAX_LANES
    policy = BRIEF

    def wants_process(self, trial: Trial) -> bool:
        return not trial.evidence.results


class _State(Enum):
    OPENING = auto()
    IDLE = auto()
    SETTING_UP = auto()
    READY = auto()  # to be timed


@dataclass(eq=False)
class _Lane:
    worker: WorkerProcess
    state: _State = _State.OPENING
    started: float = field(default_factory=time.monotonic)  # moves on while the lane is stopped
    trial: Trial | None = None
    is_used: bool = False
    had_company: bool = False  # another lane was open during its trial
    has_raised: bool = False  # in its last trial, which may have left the device unusable
    timed_meanwhile: list[Trial] = field(default_factory=list)  # during its set-up


class Screener:
    """`on_done` gets each trial with its result or failure; and again if it had to be repeated."""

    def __init__(
        self, pool: Pool, inputs: Inputs, rule: Screening, on_done: Callable[[Trial], None]
    ) -> None:
        self.current: Trial | None = None  # the latest to be set up or timed
        self._pool, self._inputs, self._rule, self._on_done = pool, inputs, rule, on_done
        self._lanes: list[_Lane] = []
        self._lane_limit = min(usable_cores(), rule.max_lanes)
        self._crowded_limit = self._lane_limit  # lower, while a lack of memory may be our doing
        self._waiting: deque[Trial] = deque()  # these come before any new trial
        self._suspects: dict[Trial, Failure] = {}  # failed in a used process, and get a new one
        self._has_result = False  # until then one lane works alone, to show what a trial needs
        self._knows_needs = False  # of memory, which takes a trial that has not failed
        self._overlaps = True  # a lane may be timed while others are in the middle of a set-up
        self._reuses_workers = True

    def run(self, trials: Iterator[Trial], is_over: Callable[[], bool] = lambda: False) -> None:
        """A trial is drawn when it is needed. Once it `is_over`, unfinished ones are dropped."""
        if not (first := next(trials, None)):
            return
        pool, inputs, self._opening = self._pool, self._inputs, first.opening
        self._trials, device = trials, first.opening.device
        self._waiting.append(first)
        if device.is_gpu:
            self._limit_lanes(MEMORY_SHARE * device.memory_bytes, 2 * CONTEXT_BYTES)
        pool.preload([self._opening])
        try:
            inputs.ensure_answer(pool, inputs.folder)
        except Failure as failure:
            for trial in itertools.chain([first], trials):
                self._finish(trial, failure.for_dependants())
            return
        with pool.exclusive(self._opening.devices):
            try:
                while not is_over() and self._fill():
                    self._collect_replies()
                    self._time_ready_lanes()
            finally:
                for lane in list(self._lanes):
                    self._retire(lane)

    def _fill(self) -> bool:
        """Give the idle lanes work, and open more. Return whether any work is left."""
        limit = min(self._lane_limit, self._crowded_limit)
        for lane in self._in(_State.IDLE):
            is_alone = not self._has_result and self._in(_State.SETTING_UP, _State.READY)
            must_wait = is_alone or (not self._overlaps and self._in(_State.READY))
            if len(self._lanes) > limit or (lane.is_used and not self._reuses_workers):
                self._retire(lane)
                if lane.trial:
                    self._waiting.appendleft(lane.trial)
            elif not must_wait and (lane.trial or self._draw()):
                self._set_up(lane, lane.trial or self._waiting.popleft())
        is_busy = any(lane.trial for lane in self._lanes)
        # GPU contexts open one after another, so the first trial's does not wait for the others.
        wanted = limit if is_busy or self._has_result else 1
        while len(self._lanes) < wanted and self._draw():
            self._lanes.append(_Lane(self._pool.start(self._opening)))
        for lane in self._lanes:
            lane.had_company |= len(self._lanes) > 1
        return is_busy or self._draw()

    def _draw(self) -> bool:
        """Have a trial waiting, if there is one."""
        if not self._waiting:
            self._waiting.extend(itertools.islice(self._trials, 1))
        return bool(self._waiting)

    def _set_up(self, lane: _Lane, trial: Trial) -> None:
        lane.state, lane.started, lane.timed_meanwhile = _State.SETTING_UP, time.monotonic(), []
        self.current, lane.trial, lane.had_company = trial, trial, False
        if self._crowded_limit < self._lane_limit:
            self._pool.quieten()  # until the retired lanes have given their memory back
        lane.worker.send(trial.set_up(self._inputs.folder))

    def _collect_replies(self) -> None:
        busy = self._in(_State.OPENING, _State.SETTING_UP)
        if busy:
            self._pool.report(busy[0].worker.activity)
            wait([lane.worker.fileno() for lane in busy], POLL_SECONDS)
        for lane in busy:
            try:
                has_replied, limit = lane.worker.has_replied(), self._pool.timeout
                if lane.state is _State.SETTING_UP:
                    limit = min(limit, self._rule.patience)
                if not has_replied and time.monotonic() - lane.started > limit:
                    raise timed_out(limit)
            except Failure as failure:
                self._fail(lane, failure)
                continue
            if has_replied:
                lane.worker.pause()
                lane.state = _State.IDLE if lane.state is _State.OPENING else _State.READY

    def _time_ready_lanes(self) -> None:
        for lane in self._in(_State.READY):
            if not self._overlaps and self._in(_State.SETTING_UP):
                return
            assert lane.trial
            self.current, worker, rule = lane.trial, lane.worker, self._rule
            policy = replace(BRIEF, hopeless=(rule.metric, HOPELESS_FACTOR * rule.best_seconds))
            try:
                with self._others_stopped():
                    worker.ask(TakeSamples(policy, neighbours=0), rule.patience)
                    # Where events cannot time a library's kernels, this has CUPTI do so.
                    result = worker.ask(Summarize(names_kernels=False), rule.patience)
            except Failure as failure:
                self._fail(lane, failure)
            else:
                self._succeed(lane, lane.trial, result)

    @contextlib.contextmanager
    def _others_stopped(self) -> Iterator[None]:
        self._pool.quieten()
        busy, start = self._in(_State.OPENING, _State.SETTING_UP), time.monotonic()
        with contextlib.ExitStack() as stack:
            for lane in busy:
                stack.enter_context(lane.worker.suspended())
            try:
                yield
            finally:
                for lane in busy:
                    lane.started += time.monotonic() - start

    def _succeed(self, lane: _Lane, trial: Trial, result: ProcessResult) -> None:
        device = self._opening.device
        if not self._knows_needs:
            self._knows_needs = True
            trial.files = self._pool.files_used(lane.worker)
            self._limit_lanes(MEMORY_SHARE * available_memory(), lane.worker.own_bytes())
            if device.is_gpu:
                # With the inputs on the device, the gate's arrays lie there too.
                copies = GATE_COPIES if self._opening.home else 1
                needed = CONTEXT_BYTES + copies * (result.peak_bytes or 0)
                self._limit_lanes(MEMORY_SHARE * device.memory_bytes, needed)
        lane.worker.pause()
        lane.state, lane.trial, lane.is_used, lane.has_raised = _State.IDLE, None, True, False
        if _seconds(result, "kernel") > LONG_KERNEL_SECONDS:
            self._stop_overlapping(lane)
        earlier = self._suspects.pop(trial, None)
        if earlier and earlier.kind.status == "wrong":
            self._reuses_workers = False
            self._finish(trial, earlier.after(UNREPEATABLE))
            return
        for other in self._in(_State.SETTING_UP):
            other.timed_meanwhile.append(trial)
        trial.evidence.results, rule = [result], self._rule
        rule.best_seconds = min(rule.best_seconds, _seconds(result, rule.metric))
        self._finish(trial, None)

    def _fail(self, lane: _Lane, failure: Failure) -> None:
        if lane.state is _State.OPENING:
            self._fail_to_open(lane, failure)
            return
        assert lane.trial
        trial, kind = lane.trial, failure.kind
        may_be_crowded = kind in (Kind.OUT_OF_MEMORY, Kind.KILLED) and lane.had_company
        is_own = kind in REFUSALS or (kind is Kind.EXCEPTION and not lane.has_raised)
        may_be_stale = lane.is_used and not is_own and kind is not Kind.TIMEOUT
        if is_own:
            lane.worker.pause()
            lane.state, lane.trial, lane.is_used = _State.IDLE, None, True
            lane.has_raised |= kind is Kind.EXCEPTION
        else:
            self._retire(lane)
        if kind is Kind.TIMEOUT:
            self._stop_overlapping(lane)
        if may_be_crowded:
            self._crowded_limit = max(len(self._lanes) // 2, 1)
            self._waiting.appendleft(trial)
        elif may_be_stale:
            self._suspects[trial] = failure
            self._lanes.append(_Lane(self._pool.start(self._opening), trial=trial))
        else:
            if kind in (Kind.OUT_OF_MEMORY, Kind.KILLED):  # even alone, so no lane was to blame
                self._crowded_limit = self._lane_limit
            self._finish(trial, failure)

    def _fail_to_open(self, lane: _Lane, failure: Failure) -> None:
        self._retire(lane)
        if lane.trial:
            self._waiting.appendleft(lane.trial)
        if self._lanes:  # the device takes no more processes
            self._lane_limit = min(self._lane_limit, len(self._lanes))
        elif self._draw():
            self._finish(self._waiting.popleft(), failure)

    def _stop_overlapping(self, lane: _Lane) -> None:
        """The lane's kernel is long, or hung. Repeat the trials that it may have disturbed."""
        if self._opening.device.is_gpu:
            self._overlaps = False
            underway = {*self._waiting, *(other.trial for other in self._lanes)}
            self._waiting.extend(trial for trial in lane.timed_meanwhile if trial not in underway)

    def _finish(self, trial: Trial, failure: Failure | None) -> None:
        trial.failure, self._has_result = failure, True
        self._on_done(trial)

    def _limit_lanes(self, room: float, bytes_per_lane: int) -> None:
        self._lane_limit = min(self._lane_limit, max(int(room // max(bytes_per_lane, 1)), 1))

    def _retire(self, lane: _Lane) -> None:
        self._lanes.remove(lane)
        self._pool.retire(lane.worker)

    def _in(self, *states: _State) -> list[_Lane]:
        return [lane for lane in self._lanes if lane.state in states]


def _seconds(result: ProcessResult, phase: str) -> float:
    """If `kernel` is unknown, `total` stands in."""
    return median(result.samples.get(phase) or result.samples["total"])
