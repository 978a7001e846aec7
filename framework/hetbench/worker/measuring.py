"""One job in the worker: load the plugin, set the variant up, and sample it."""

import time
from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from hetbench.devices import cupti
from hetbench.devices.base import Device
from hetbench.devices.libraries import Library
from hetbench.devices.library_gpu import LibraryGpu
from hetbench.plugin.declarations import REFERENCE
from hetbench.plugin.loading import load_origin
from hetbench.plugin.problem import Answer, Problem, load_answer, save_answer
from hetbench.plugin.sources import fingerprints_around, imported_sources
from hetbench.worker.clock import Sample, time_sample, time_setup, with_held_kernels
from hetbench.worker.device_arrays import DeviceArrays
from hetbench.worker.gate import Gate
from hetbench.worker.gpu_monitor import GpuMonitor
from hetbench.worker.job import Job, ProcessResult
from hetbench.worker.sampling import Sampled, collect_samples

NAMING_CALLS = 5  # traced for the kernels' names and shares, when events give their sum
NO_KERNEL_TIME = (
    "kernel is unknown, as events cannot enclose the work of JAX, of a call that waits for the "
    "device, or with a driver before CUDA 12.5; CUPTI can time it: run `pip install cupti-python`"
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
        self._job, self._device, self._heartbeat = job, device, heartbeat
        # Fingerprinted before the plugin is imported, so that a file edited during the run is not
        # recorded as the source of this answer.
        self._fingerprints = fingerprints_around(job.plugin_file) if job.writes_answer else {}
        plugin = load_origin(job.plugin_origin)
        is_extension = job.variant_origin != job.plugin_origin
        provider = load_origin(job.variant_origin) if is_extension else plugin
        self._hooks = provider.hooks
        self._problem = problem = Problem.load(job.problem_folder)

        def verify(expected: Answer, actual: Answer) -> Any:
            return plugin.hooks.verify(problem=problem, expected=expected, actual=actual)

        expected = None if job.writes_answer else load_answer(job.answer_file)
        tests_verify = job.is_first or job.variant == REFERENCE  # whose first has no answer yet
        self._gate = Gate(problem, expected, verify, device, tests_verify=tests_verify)
        self._arrays = arrays = DeviceArrays(library, device, problem) if library else None
        self._arguments = {
            "variant": next(v for v in provider.description.variants if v.name == job.variant),
            "device": device,
            "options": MappingProxyType(job.options),
        }

        def setup() -> Any:
            given = arrays.for_setup() if arrays and provider.implements("setup") else problem
            return self._hooks.setup(problem=given, **self._arguments)

        self._arguments["state"], self._start_up = time_setup(device, setup, opening_seconds)
        self._monitor = GpuMonitor(job.device, job.idle_neighbours)
        self._is_throttled = self._monitor.poll()
        heartbeat(0)

    def run(self) -> ProcessResult:
        job, gate, arrays = self._job, self._gate, self._arrays
        start = time.monotonic()
        # The first call may compile in ways that no clock can tell from its work: it is no sample.
        first_calls = [self._call() for _ in range(1 if job.policy else job.untimed_calls)]
        sampled = collect_samples(self._sample, job.policy) if job.policy else Sampled([], [])
        seconds, joules, calls = time.monotonic() - start, self._monitor.joules_used(), gate.calls
        compiling = self._start_up.compile + (arrays.compile_seconds() if arrays else 0)
        result = ProcessResult(
            replace(self._start_up, compile=compiling),
            warm_up=[*first_calls, *sampled.warm_up],
            samples=sampled.samples,
            peak_bytes=(arrays or self._device).peak_bytes(),
            joules=joules,
            calls=calls,
            sampling_seconds=seconds,
            warnings=list(self._monitor.warnings.items()),
            left_out=sampled.left_out,
            has_settled=sampled.has_settled,
        )
        if isinstance(self._device, LibraryGpu) and result.samples:
            result = self._with_traces(result, self._device)
        gate.check_input()
        if job.writes_answer and gate.expected is not None:
            sources = imported_sources(self._fingerprints) | self._device.c_files
            save_answer(job.answer_file, gate.expected, sources)
        return result

    def _run_kernel(self, problem: Problem) -> Any:
        return self._hooks.run_kernel(problem=problem, **self._arguments)

    def _call(self) -> Sample:
        device, arrays, poison = self._device, self._arrays, self._gate.next_poison()
        device.begin_sample(poison)
        if arrays:
            arrays.prepare()
        if self._job.cold_cache:
            device.flush_cache()
        if arrays:
            answer, sample = time_sample(device, lambda: arrays.run(self._run_kernel))
            arrays.finish(poison)
        else:
            answer, sample = time_sample(device, lambda: self._run_kernel(self._problem))
        self._gate.check_answer(answer)
        self._heartbeat(self._gate.calls)
        return sample

    def _sample(self) -> Sample:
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
            advice = [] if cupti.is_installed() else [("cupti", NO_KERNEL_TIME)]
            result = replace(result, samples=samples, warnings=[*result.warnings, *advice])
        if not (count and cupti.is_installed()) and not job.traced_calls:
            return result
        if job.is_kept and not job.traced_calls:
            return replace(result, deferred_traces=count)
        try:
            tracer = cupti.Tracer()
        except Exception as error:  # its own, such as for a driver of another version
            return replace(result, warnings=[*result.warnings, ("cupti", f"CUPTI failed: {error}")])
        assert self._arrays
        self._arrays.tracer, gpu.can_enclose = tracer, False
        for _ in range(job.traced_calls or count):
            with gpu.holding_launches(cold=job.cold_cache):
                self._call()
        return replace(result, traces=tracer.traces)
