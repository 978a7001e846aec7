"""The interface between a comparison and the machines that it runs on.

`local.LocalExecutor` implements it for this machine, and `cluster.executor.DaskExecutor` for the
workers of a Dask cluster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.plan import Case, DeviceSlot, Request
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import Report
from hetbench.plugin.declarations import Workload
from hetbench.worker.job import Job, ProcessResult


class Listener(NamedTuple):
    """The callbacks through which an executor reports progress."""

    # Receives the rows in progress, as a sum of the fractions done, and what is running now.
    on_activity: Callable[[float, str], None]
    # Receives each workload once it gets no more rows, even if the run was stopped.
    on_workload_done: Callable[[Workload], None]


class Executor(ABC):
    """Decides which device runs each case of a request, and runs worker processes there."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def plan_cases(self) -> list[Case]:
        """Pair the requested variants with the executor's devices."""

    @abstractmethod
    def describe(self) -> Mapping[str, Any]:
        """The devices and hosts, for the result file's `environment`."""

    @abstractmethod
    def measure(self, checkpoint: Checkpoint, listener: Listener) -> None:
        """Prepare each workload, give its pending cases slots, and run a `RoundScheduler`."""

    @abstractmethod
    def run_process(
        self, job: Job, slot: DeviceSlot, prepared: PreparedWorkload, report: Report
    ) -> ProcessResult:
        """Run one worker process on the slot's host, or raise `VariantError`."""

    def timed_job(self, prepared: PreparedWorkload, case: Case, slot: DeviceSlot) -> Job:
        threads = case.timed_threads(slot.threads)
        return prepared.job(case, threads, self.request.timeout, self.request.policy)

    def pause_measuring(self) -> AbstractContextManager[None]:
        """A block in which this process can do heavy work without disturbing a measurement."""
        return nullcontext()
