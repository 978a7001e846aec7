"""One turn of one case: a fresh process on its device.

The arguments and results are plain data, and nothing here knows of rounds or rows.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from hetbench.measure.card import CardWatch, exclusive_use
from hetbench.measure.process import WorkerProcess
from hetbench.measure.summary import Measured
from hetbench.worker.clock import Sample
from hetbench.worker.main import Job
from hetbench.worker.sampling import Policy, collect

Report = Callable[[str], None]  # is told what is going on, now and then


class Turn(NamedTuple):
    measured: Measured
    seconds: float  # from the process's start to its end, without any wait for the card


def take_turn(job: Job, policy: Policy, timeout: float, report: Report) -> Turn:
    """Sample a job in one process, or raise `VariantError`."""
    with _card(job, report):
        start = time.monotonic()
        with _worker(job, timeout, report) as worker:
            measured = _sample(worker, CardWatch(job.device), policy)
        return Turn(measured, time.monotonic() - start)


def run_untimed(job: Job, runs: int, timeout: float, report: Report) -> None:
    """Put a job through the gate so many times, or raise `VariantError`."""
    with _card(job, report), _worker(job, timeout, report) as worker:
        worker.start()
        for _ in range(runs):
            worker.run_once()
        worker.finish()


def _card(job: Job, report: Report) -> AbstractContextManager[None]:
    waiting = f"waiting for another run to leave {job.device.name}"
    return exclusive_use(job.device, lambda: report(waiting))


def _worker(job: Job, timeout: float, report: Report) -> WorkerProcess:
    activity = f"{job.variant} on {job.device.label}"
    report(activity)
    return WorkerProcess(job, timeout, lambda: report(activity))


def _sample(worker: WorkerProcess, watch: CardWatch, policy: Policy) -> Measured:
    def take() -> Sample:
        sample = worker.sample()
        watch.look()
        return sample

    start_up = worker.start()
    start, joules_before = time.monotonic(), watch.joules()
    warm_up, samples = collect(take, policy)
    seconds, joules_after = time.monotonic() - start, watch.joules()
    joules = joules_after - joules_before if joules_after and joules_before else None
    peak_bytes, runs = worker.finish()
    warnings = list(watch.warnings.items())
    return Measured(start_up, warm_up, samples, peak_bytes, joules, runs, seconds, warnings)
