"""One job in the worker: set the variant up, sample it, and audit it."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

import psutil

from hetbench.devices import cupti
from hetbench.devices.base import Device
from hetbench.devices.libraries import Library
from hetbench.devices.library_gpu import LibraryGpu
from hetbench.plugin.declarations import REFERENCE
from hetbench.plugin.problem import load_answer, save_answer
from hetbench.plugin.verifiers import Accuracy
from hetbench.worker.audit import Audit
from hetbench.worker.caller import Caller
from hetbench.worker.clock import Sample, with_held_kernels
from hetbench.worker.dependencies import Dependencies
from hetbench.worker.gpu_monitor import GpuMonitor
from hetbench.worker.heap import HeapShuffler
from hetbench.worker.job import Job, ProcessResult
from hetbench.worker.sampling import Sampled, collect_samples, take_turn

NAMING_CALLS = 5  # traced for the kernels' names and shares, when events give their sum
NO_KERNEL_TIME = (
    "kernel is unknown, as events cannot enclose the work of JAX, of a call that waits for the "
    "device, or with a driver before CUDA 12.5"
)


class Measurement:
    """Creating it sets the variant up. `heartbeat` then gets the count of verified calls."""

    def __init__(
        self,
        job: Job,
        device: Device,
        library: Library | None,
        opening_seconds: float,
        heartbeat: Callable[[int], None],
    ) -> None:
        self._job, self._device, self._dependencies = job, device, None
        if job.writes_answer and (job.is_cached or job.is_first):
            self._dependencies = Dependencies(job.plugin_file, job.problem_folder)
        self._caller = caller = Caller(job, device, library, heartbeat)
        expected = None if job.writes_answer else load_answer(job.answer_file)
        # The reference's first process has no answer to test `verify` with, so its later ones do.
        tests_verify = job.is_first or job.variant == REFERENCE
        self._input = caller.open_input(job.problem_folder, expected, tests_verify=tests_verify)
        self._start_up = caller.set_up(self._input, opening_seconds)
        self._monitor = GpuMonitor(job.device, job.idle_neighbours)
        self._is_throttled = self._monitor.poll()
        self._heap = HeapShuffler()

    def run(self, await_turn: Callable[[], bool]) -> ProcessResult:
        audit = Audit(self._caller, self._input) if self._job.is_audited else None
        with audit.diagnosing() if audit else contextlib.nullcontext():
            result = self._measure(audit, await_turn)
        if audit:
            audit.run(result.warm_up[0], result.samples)
            warnings = [*result.warnings, *audit.warnings]
            result = replace(result, warnings=warnings, unchecked=audit.unchecked)
        gates = [one.gate for one in (audit.inputs if audit else [self._input])]
        for gate in gates:
            gate.check_input()
        if self._job.writes_answer and gates[0].expected is not None:
            save_answer(self._job.answer_file, gates[0].expected, self._sources)
        accuracy = Accuracy.worst(gate.accuracy for gate in gates)
        return replace(result, inputs=len(gates), accuracy=accuracy)

    def _measure(self, audit: Audit | None, await_turn: Callable[[], bool]) -> ProcessResult:
        job, caller, (_, gate, arrays) = self._job, self._caller, self._input
        start = time.monotonic()
        # The first call may compile in ways that no clock can tell from its work: it is no sample.
        with caller.inspecting():
            first_call = self._call()
        self._sources = self._dependencies.stop(self._device.c_files) if self._dependencies else {}
        if audit:
            audit.note_first_call()
        for _ in range(0 if job.policy else job.untimed_calls - 1):
            self._call()
        sampled = Sampled([], [])
        if job.takes_turns:
            turns, is_gpu = iter(await_turn, False), job.device.is_gpu
            sampled = Sampled([], [take_turn(self._sample, is_gpu=is_gpu) for _ in turns])
        elif job.policy:
            sampled = collect_samples(self._sample, job.policy)
        seconds, joules, calls = time.monotonic() - start, self._monitor.joules_used(), gate.calls
        compiling = self._start_up.compile + (arrays.compile_seconds() if arrays else 0)
        peak = (arrays or self._device).peak_bytes()
        result = ProcessResult(
            replace(self._start_up, compile=compiling),
            warm_up=[first_call, *sampled.warm_up],
            samples=sampled.samples,
            peak_bytes=peak and peak + caller.library_memory.pool.usage.now,
            host_bytes=psutil.Process().memory_info().rss,
            joules=None if job.takes_turns else joules,  # the other process used some
            calls=calls,
            sampling_seconds=seconds,
            warnings=list(self._monitor.warnings.items()),
            left_out=sampled.left_out,
            has_settled=sampled.has_settled,
        )
        if isinstance(self._device, LibraryGpu) and result.samples:
            result = self._with_traces(result, self._device)
        caller.check_guards()
        return result

    def _call(self) -> Sample:
        return self._caller.call(self._input)

    def _sample(self) -> Sample:
        self._heap.shuffle_if_due()
        sample = with_held_kernels(
            self._device, self._call(), self._call, cold=self._job.cold_cache
        )
        was_throttled, self._is_throttled = self._is_throttled, self._monitor.poll()
        return replace(sample, is_throttled=was_throttled or self._is_throttled)

    def _with_traces(self, result: ProcessResult, gpu: LibraryGpu) -> ProcessResult:
        """Have CUPTI name a library's kernels, and time every sample if events could not."""
        job, samples = self._job, result.samples
        count = min(NAMING_CALLS, len(samples)) * job.is_first
        if 2 * sum(one.is_late or "kernel" in one.unknown for one in samples) >= len(samples):
            count = len(samples)
            samples = [replace(one, unknown=("kernel",), is_late=False) for one in samples]
            warning = f"{NO_KERNEL_TIME}; {cupti.advice(job.device.driver)}"
            advice = [] if cupti.is_installed() else [("cupti", warning)]
            result = replace(result, samples=samples, warnings=[*result.warnings, *advice])
        if not (count and cupti.is_installed()) and not job.traced_calls:
            return result
        if job.is_kept and not job.traced_calls:
            return replace(result, deferred_traces=count)
        try:
            tracer = cupti.Tracer()
        except Exception as error:  # CUPTI's own classes, as for a driver of another version
            return replace(result, warnings=[*result.warnings, ("cupti", f"CUPTI failed: {error}")])
        arrays = self._input.arrays
        assert arrays
        arrays.tracer, gpu.can_enclose = tracer, False
        for _ in range(job.traced_calls or count):
            with gpu.holding_launches(cold=job.cold_cache):
                self._call()
        arrays.tracer = None
        return replace(result, traces=tracer.traces)
