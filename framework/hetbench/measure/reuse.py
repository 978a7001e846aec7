"""Keeps worker processes from one workload to the next, since starting one can take seconds.

A row's processes are still all different ones. An idle process has freed its data, and is stopped,
so that no thread of it runs while another is timed.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from hetbench.devices import cupti
from hetbench.devices.cores import available_memory
from hetbench.measure.process import Report, VariantError, WorkerProcess, wait_for_gpu
from hetbench.worker.job import Job, ProcessResult

MAX_IDLE_PROCESSES = 64
# A process is kept only while the idle ones take less than this share of the host's available
# memory, and less than this share of the GPU's is in use.
MAX_MEMORY_SHARE = 0.25
PROCESS_BYTES = 1 << 30  # assumed of a new process, on the host and on a GPU. PyTorch takes 0.6 GiB
TRACE_WARM_UP_SECONDS = 0.1
# The drivers' and libraries' messages for a lack of memory, or for a GPU in exclusive use.
_RESOURCE_FAILURE = re.compile(
    r"out.of.(host.)?memory|MemoryError|bytes free|ALLOCATION_FAILURE|RESOURCE_EXHAUSTED"
    r"|busy or unavailable|clCreateContext|Context failed",
    re.IGNORECASE,
)


class ProcessKeeper:
    """Runs jobs, each in an idle process of the same case, or else in a fresh one."""

    def __init__(self) -> None:
        self._idle: list[WorkerProcess] = []
        self._lacks_resources = False

    def start_spares(self, jobs: Sequence[Job], report: Report) -> None:
        """Open the processes that these jobs' rows will need, side by side, before any is timed.

        A row's first process is not among them: it starts alone, as it gives `init`.
        """
        spares = []
        for job in jobs:
            spares += [job] * (job.policy.processes - 1 if job.policy else 0)
            is_traced = job.arrays and job.device.is_gpu and cupti.is_installed()
            spares += [replace(job, traced_calls=1)] if is_traced else []
        room = room_for_processes(jobs)
        self._idle = [
            WorkerProcess(replace(job, only_opens=True, is_kept=True)) for job in spares[:room]
        ]
        with contextlib.ExitStack() as locks:
            gpus = {process.job.device.identity: process.job for process in self._idle}
            for identity in sorted(gpus):
                locks.enter_context(wait_for_gpu(gpus[identity], report))
            for process in self._idle:
                process.send(process.job)
            for process in list(self._idle):
                with contextlib.suppress(VariantError):  # the row's first process will meet it too
                    if process.receive(report).can_be_kept:
                        process.pause()
                        continue
                self._idle.remove(process)
                process.close()

    def run(self, job: Job, report: Report, *, keep: bool) -> ProcessResult:
        """With `keep`, a later workload may use the process."""
        job = replace(job, is_kept=keep and not self._lacks_resources and not _is_for_cache(job))
        result = self._run_or_retry(job, report)
        if not (result.deferred_traces and job.policy):
            return result
        brief = replace(job.policy, max_samples=1, max_warm_up_seconds=TRACE_WARM_UP_SECONDS)
        tracing = replace(job, policy=brief, traced_calls=result.deferred_traces, is_first=False)
        traced = self._run_or_retry(tracing, report)
        failure = [warning for warning in traced.warnings if warning[0] == "cupti"]
        return replace(result, traces=traced.traces, warnings=[*result.warnings, *failure])

    def close(self) -> None:
        processes, self._idle = self._idle, []
        for process in processes:
            process.kill()
        for process in processes:
            process.close()

    def _run_or_retry(self, job: Job, report: Report) -> ProcessResult:
        """Try again in a fresh process if other workloads' processes or state may be the cause."""
        process = next((one for one in self._idle if _can_serve(one.job, job)), None)
        has_served = process is not None and not process.job.only_opens
        process = process or WorkerProcess(job)
        try:
            return self._run(process, job, report)
        except VariantError as error:
            reason, status = str(error), error.status
            lacks_resources = bool(self._idle) and may_lack_resources(reason)
            may_be_stale = has_served and not process.has_answered and status != "skipped"
            if not (lacks_resources or may_be_stale) or reason.startswith("timed out"):
                raise
        if lacks_resources:
            self.close()
        result = self._run(
            WorkerProcess(job), replace(job, is_kept=job.is_kept and not lacks_resources), report
        )
        self._lacks_resources |= lacks_resources
        where = (
            "beside idle processes"
            if lacks_resources
            else "in a process that had served another workload"
        )
        warning = f"it passed in a fresh process, after this {where}: {reason}"
        return replace(result, warnings=[*result.warnings, ("reuse", warning)])

    def _run(self, process: WorkerProcess, job: Job, report: Report) -> ProcessResult:
        self._idle = [one for one in self._idle if one is not process]
        on_gpu = [one for one in self._idle if one.job.device.identity == job.device.identity]
        job = replace(job, idle_neighbours=len(on_gpu))
        with contextlib.ExitStack() as closing:
            closing.callback(process.close)
            result = process.run(job, report)
            if result.can_be_kept and self._has_room(process, result):
                process.pause()
                self._idle.append(process)
                closing.pop_all()
        return result

    def _has_room(self, process: WorkerProcess, result: ProcessResult) -> bool:
        held = sum(one.private_bytes() for one in (process, *self._idle))
        return (
            len(self._idle) < MAX_IDLE_PROCESSES
            and held < MAX_MEMORY_SHARE * available_memory()
            and (result.gpu_used_share or 0) < MAX_MEMORY_SHARE
        )


def room_for_processes(jobs: Sequence[Job], data_bytes: int = 0) -> int:
    """How many idle processes, each with this much data, the host and the jobs' devices hold."""
    memory = min([available_memory(), *(job.device.memory_bytes for job in jobs)])
    return min(int(MAX_MEMORY_SHARE * memory / (PROCESS_BYTES + data_bytes)), MAX_IDLE_PROCESSES)


def may_lack_resources(reason: str) -> bool:
    """Whether a failure's reason suggests that other processes held the memory or the GPU."""
    return bool(_RESOURCE_FAILURE.search(reason))


def _is_for_cache(job: Job) -> bool:
    """The cached answer of a workload's first input always comes from a fresh process."""
    return job.writes_answer and job.is_cached and job.is_first


def _can_serve(last: Job, job: Job) -> bool:
    """A process serves one case, once for each workload. One that traces does nothing else."""
    if _is_for_cache(job):
        return False
    is_free = not job.is_first if last.only_opens else last.problem_folder != job.problem_folder
    fields = ("variant", "options", "device", "threads", "cold_cache")
    is_same_case = all(getattr(last, name) == getattr(job, name) for name in fields)
    return is_free and is_same_case and bool(last.traced_calls) == bool(job.traced_calls)
