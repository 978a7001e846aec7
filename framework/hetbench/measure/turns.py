"""Has worker processes take short turns at one device, so that drift affects them alike."""

import contextlib
import itertools
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hetbench.measure.process import Report, VariantError, WorkerProcess, wait_for_gpu
from hetbench.worker.job import Job, ProcessResult

# A GPU's times are steady within a process, so its turns last the least. On a CPU, they last this
# many times as long as the start-up, which grows with the machine's load.
MIN_SECONDS, MAX_SECONDS, START_UP_FACTOR = 0.1, 3.0, 1.5

Outcome = ProcessResult | VariantError


class _Side:
    """One job's process. Once it has an `outcome`, further steps are ignored."""

    def __init__(self, job: Job, report: Report) -> None:
        self.process, self._report = WorkerProcess(job), report
        self.outcome: Outcome | None = None

    def advance(self, step: Callable[[WorkerProcess, Report], ProcessResult | None]) -> None:
        try:
            self.outcome = self.outcome or step(self.process, self._report)
        except VariantError as error:
            self.outcome = error
        if self.outcome:
            self.process.kill()


def run_in_turns(jobs: Sequence[Job], copies: int, report: Report) -> list[list[Outcome]]:
    """Run the jobs in fresh processes, with a sample for each turn; `copies` times over.

    All the processes set up side by side. From then on, all but one are stopped. A failure ends
    only its own process.
    """
    neighbours = copies * len(jobs) - 1
    jobs = [replace(job, takes_turns=True, idle_neighbours=neighbours) for job in jobs]
    groups = [[_Side(job, report) for job in jobs] for _ in range(copies)]
    shuffled = [random.Random().sample(group, len(group)) for group in groups]
    with wait_for_gpu(jobs[0], report), contextlib.ExitStack() as stack:
        start = time.monotonic()
        for side in itertools.chain(*shuffled):
            stack.callback(side.process.close)
            side.process.send(side.process.job)
        for side in itertools.chain(*shuffled):
            side.advance(WorkerProcess.await_turn)
        share = START_UP_FACTOR * (time.monotonic() - start) / copies
        seconds = (
            MIN_SECONDS if jobs[0].device.is_gpu else min(max(share, MIN_SECONDS), MAX_SECONDS)
        )
        for group in shuffled:
            _alternate(group, time.monotonic() + seconds)
        for side in itertools.chain(*shuffled):
            side.advance(WorkerProcess.finish)
    return [[side.outcome for side in group if side.outcome] for group in groups]


def _alternate(sides: Sequence[_Side], end: float) -> None:
    # Cores differ in their load, and a process wakes on the core that it last ran on. So both
    # sides' turns are started on the same core.
    is_placed = sys.platform == "linux" and not sides[0].process.job.device.is_gpu
    cores = list(os.sched_getaffinity(0)) if is_placed else []
    for order in itertools.cycle([sides, sides[::-1]]):  # A B, B A: a steady drift cancels
        turn = partial(WorkerProcess.take_turn, core=random.choice(cores) if cores else None)
        for side in order:
            side.advance(turn)
        if time.monotonic() >= end or any(side.outcome for side in sides):
            return
