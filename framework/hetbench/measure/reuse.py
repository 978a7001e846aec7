"""Keeps worker processes from one workload to the next, since starting one can take seconds.

A row's processes are still all different ones. An idle process has freed its data, and is stopped,
so that no thread of it runs while another is timed.
"""

import re
from collections import defaultdict
from dataclasses import replace

from hetbench.devices.info import available_memory
from hetbench.measure.process import Report, VariantError, WorkerProcess
from hetbench.worker.job import Job, ProcessResult

MAX_IDLE_PROCESSES = 64
# A process is kept only while the idle ones take less than this share of the host's available
# memory, and less than this share of the GPU's is in use.
MAX_MEMORY_SHARE = 0.25
# What a failure says if idle processes may be its cause, by their memory or by an exclusive GPU.
_CROWDED = re.compile(r"memory|alloc|bytes free|resources|unavailable", re.IGNORECASE)


class ProcessKeeper:
    """Runs jobs, each in an idle process that has served the same case, or else in a fresh one."""

    def __init__(self) -> None:
        self._idle: dict[object, list[WorkerProcess]] = defaultdict(list)
        self._is_crowded = False

    def run(self, job: Job, report: Report, *, keep: bool) -> ProcessResult:
        """With `keep`, a later workload may use the process."""
        job = replace(job, is_kept=keep and not self._is_crowded)
        result = self._run_or_retry(job, report)
        if not (result.deferred_traces and job.policy):
            return result
        only_warm_up = replace(job.policy, min_samples=1, max_samples=1)
        tracing = replace(job, policy=only_warm_up, traced_calls=result.deferred_traces)
        traced = self._run_or_retry(tracing, report)
        failure = [warning for warning in traced.warnings if warning[0] == "cupti"]
        return replace(result, traces=traced.traces, warnings=[*result.warnings, *failure])

    def close(self) -> None:
        processes = self._all_idle()
        self._idle.clear()
        for process in processes:
            process.kill()
        for process in processes:
            process.close()

    def _run_or_retry(self, job: Job, report: Report) -> ProcessResult:
        """A failure that other workloads may have caused is not held against this row."""
        idle = self._idle[_key(job)]
        process = next((one for one in idle if one.job.problem_folder != job.problem_folder), None)
        if process:
            idle.remove(process)
        try:
            return self._run(process, job, report)
        except VariantError as error:
            reason = str(error)
            if error.status == "wrong" or reason.startswith("timed out"):
                raise
            if self._all_idle() and _CROWDED.search(reason):
                self.close()
                result = self._run(None, replace(job, is_kept=False), report)
                self._is_crowded = True
                return result
            if not process or error.status == "skipped":
                raise
        result = self._run(None, job, report)
        warning = f"a process that had served other workloads {reason}; a fresh one did not"
        return replace(result, warnings=[*result.warnings, ("reuse", warning)])

    def _run(self, process: WorkerProcess | None, job: Job, report: Report) -> ProcessResult:
        on_gpu = [one for one in self._all_idle() if one.job.device.identity == job.device.identity]
        job = replace(job, idle_neighbours=len(on_gpu))
        process = process or WorkerProcess(job)
        try:
            result = process.run(job, report)
        except BaseException:
            process.close()
            raise
        if job.is_kept and self._has_room(process, result):
            process.pause()
            self._idle[_key(job)].append(process)
        else:
            process.close()
        return result

    def _has_room(self, process: WorkerProcess, result: ProcessResult) -> bool:
        processes = [process, *self._all_idle()]
        return (
            len(processes) <= MAX_IDLE_PROCESSES
            and sum(one.private_bytes() for one in processes)
            < MAX_MEMORY_SHARE * available_memory()
            and (result.gpu_used_share or 0) < MAX_MEMORY_SHARE
        )

    def _all_idle(self) -> list[WorkerProcess]:
        return [process for own in self._idle.values() for process in own]


def _key(job: Job) -> object:
    """A process serves one case. One that has traced is slower, and serves only to trace again."""
    options = tuple(job.options.items())
    return (
        job.variant,
        options,
        job.device.name,
        job.threads,
        job.cold_cache,
        bool(job.traced_calls),
    )
