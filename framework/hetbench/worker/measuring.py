"""Samples one variant in a worker, and sums the samples up."""

import math
import time
from dataclasses import replace
from statistics import median

from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.devices.memory.poison import POISONS
from hetbench.plugin.problem import save_answer
from hetbench.results.row import SAMPLED
from hetbench.support.errors import CacheError
from hetbench.worker.caller import Caller
from hetbench.worker.checks.audit import Auditor
from hetbench.worker.commands import ANSWER, ProcessResult
from hetbench.worker.heap import HeapShuffler
from hetbench.worker.observers.clock import (
    LONG_LAUNCH_SECONDS,
    Sample,
    clock_name,
    with_held_kernels,
)
from hetbench.worker.observers.gpu_monitor import GpuMonitor
from hetbench.worker.observers.tracing import trace_library
from hetbench.worker.sampling import Policy, Sampled, collect_samples, take_turn

# A longer call does not notice whether its code was in the cache, and so needs no `Feed.lead`.
SHORT_CALL_SECONDS = 300e-6


class Measurement:
    """Creating it makes the first call, which is no sample: it may compile unseen."""

    def __init__(self, caller: Caller, opening_seconds: float, auditor: Auditor) -> None:
        self._caller, self._device, self._auditor = caller, caller.device, auditor
        self._opening_seconds = opening_seconds
        self._sampled = Sampled([], [])
        self._heap = HeapShuffler()
        self._monitor: GpuMonitor | None = None
        self._energy = (0.0, 0, 0.0)  # the joules, calls and seconds of `take_samples`
        self._is_throttled = self._had_timely_hold = False
        self._least_seconds = math.inf  # of the calls after the first
        with auditor.diagnosing():
            self.first_call = caller.call_first()
        auditor.note_first_call()
        answer_file = caller.command.folder / ANSWER
        if not (caller.plugin.arrays or answer_file.exists()):
            try:
                save_answer(answer_file, caller.first.gate.expected)
            except OSError as error:
                raise CacheError(
                    f"{answer_file.parent}: cannot hold the reference's answer "
                    f"({error.strerror or error}); set TMPDIR to a folder that has room"
                ) from None

    @property
    def samples(self) -> list[Sample]:
        return self._sampled.samples

    def repeat(self) -> None:
        with self._auditor.diagnosing():
            for _ in POISONS[1:]:
                self._call()

    def take_samples(self, policy: Policy, neighbours: int) -> None:
        self._caller.first.feed.checks_inputs = policy.rechecks_inputs
        if not policy.watches_gpu:
            self._monitor = GpuMonitor(replace(self._device.info, is_gpu=False))
        monitor, gate = self._watch_gpu(neighbours), self._caller.first.gate
        start, calls_before = time.monotonic(), gate.calls
        with self._auditor.diagnosing():
            self._sampled = collect_samples(self._sample, policy)
        self._energy = (monitor.joules_used(), gate.calls - calls_before, time.monotonic() - start)

    def take_turn(self, neighbours: int) -> None:
        self._watch_gpu(neighbours)
        with self._auditor.diagnosing():
            self.samples.append(take_turn(self._sample, is_gpu=self._device.info.is_gpu))

    def summarize(self, names_kernels: bool) -> ProcessResult:
        caller, samples, monitor = self._caller, self.samples, self._monitor
        feed, gate = caller.first
        assert monitor
        calls = [self.first_call, *self._sampled.warm_up, *samples]
        compiling = caller.start_up.compile + sum(call.compile for call in calls)
        peak = feed.peak_bytes()
        unknown = {phase for sample in samples for phase in sample.unknown}
        joules, call_count, calling_seconds = self._energy
        result = ProcessResult(
            init=self._opening_seconds + caller.start_up.init,
            compile=compiling + feed.compile_seconds(),
            samples={p: [getattr(s, p) for s in samples] for p in SAMPLED if p not in unknown},
            kernels={k: median(s.kernels.get(k, 0.0) for s in samples) for k in samples[0].kernels},
            clock=clock_name(self._device.info),
            accuracy=gate.accuracy,
            receipt=gate.receipt,
            peak_bytes=peak and peak + caller.library_memory.pool.usage.now,
            gpu_used_share=monitor.used_share(),
            joules=joules,
            calls=call_count,
            calling_seconds=calling_seconds,
            left_out=self._sampled.left_out,
            throttled=sum(sample.is_throttled for sample in samples),
            late=sum(sample.is_late for sample in samples),
            has_settled=self._sampled.has_settled,
            warnings=monitor.warnings,
        )
        trace_library(caller, samples, result, names_kernels=names_kernels)
        caller.check_guards()
        gate.check_input()
        return result

    def _watch_gpu(self, neighbours: int) -> GpuMonitor:
        if not self._monitor:
            self._monitor = GpuMonitor(self._device.info, neighbours)
            self._is_throttled = self._monitor.poll()
        return self._monitor

    def _call(self) -> Sample:
        caller = self._caller
        is_led = not caller.command.is_cold and self._least_seconds < SHORT_CALL_SECONDS
        sample = caller.call(caller.first, is_led=is_led)
        self._least_seconds = min(self._least_seconds, sample.total)
        return sample

    def _stop_vain_holds(self, sample: Sample) -> None:
        """No hold covers a library's call that waits for the device, or fills its queue.

        The holds of a long call are longer still, so CUPTI takes over if the first were in vain.
        """
        self._had_timely_hold |= not sample.is_late
        is_vain = not self._had_timely_hold and sample.total >= LONG_LAUNCH_SECONDS
        if is_vain and isinstance(self._device, LibraryGpu):
            self._device.can_enclose = False

    def _sample(self) -> Sample:
        assert self._monitor
        self._heap.shuffle_if_due()
        is_cold = self._caller.command.is_cold
        sample = with_held_kernels(self._device, self._call(), self._call, cold=is_cold)
        self._stop_vain_holds(sample)
        was_throttled, self._is_throttled = self._is_throttled, self._monitor.poll()
        return replace(sample, is_throttled=was_throttled or self._is_throttled)
