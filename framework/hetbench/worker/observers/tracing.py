"""Looks into a call: CUPTI names and times a library's kernels, and a profile describes them."""

import contextlib
import gc
import math
import sys
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, cast

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.cuda import cupti, driver
from hetbench.devices.launches import Launches
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.results.statistics import TICK
from hetbench.worker.caller import Caller
from hetbench.worker.commands import ProcessResult
from hetbench.worker.observers.clock import Sample

# When events give the kernels' sum, this many calls are traced for their names and shares, or fewer
# once they add up to these seconds.
NAMING_CALLS, NAMING_SECONDS = 5, 0.02
NO_KERNEL_TIME = (
    "kernel is unknown, as events cannot enclose the work of JAX, of a call that waits for the "
    "device, or with a driver before CUDA 12.5"
)


def trace_library(
    caller: Caller, samples: Sequence[Sample], result: ProcessResult, *, names_kernels: bool
) -> None:
    """Complete the result. Tracing slows a process's later launches, so no sample may follow."""
    gpu, feed = caller.device, caller.first.feed
    if not isinstance(gpu, LibraryGpu):
        return
    untimed = sum(sample.is_late or "kernel" in sample.unknown for sample in samples)
    if needs_times := 2 * untimed >= len(samples):
        result.samples.pop("kernel", None)
        result.late = 0
        if not cupti.is_installed():
            result.warnings["cupti"] = f"{NO_KERNEL_TIME}; {cupti.advice(gpu.info.driver)}"
    if not (cupti.is_installed() and (needs_times or names_kernels)):
        return
    try:
        tracer = cupti.Tracer()
    except Exception as error:  # CUPTI's own classes, as for a driver of another version
        result.warnings["cupti"] = f"CUPTI failed: {error}"
        return
    feed.tracer, gpu.can_enclose = tracer, False
    naming_calls = min(NAMING_CALLS, math.ceil(NAMING_SECONDS / max(samples[0].total, TICK)))
    for _ in samples if needs_times else samples[:naming_calls]:
        with gpu.holding_launches(cold=caller.command.is_cold):
            caller.call(caller.first)
    feed.tracer, traces = None, tracer.traces
    for name in traces[0].kernels if traces else ():
        result.kernels[name] = median(trace.kernels.get(name, 0.0) for trace in traces)
    if needs_times and len(traces) == len(samples):
        result.samples["kernel"], result.clock = [trace.seconds for trace in traces], "CUPTI"


def describe_launches(caller: Caller) -> Launches:
    device = caller.device
    if not isinstance(device, Accelerator):
        return Launches([])
    limits = driver.multiprocessor(device.info) if device.info.backend == "cuda" else None
    if not isinstance(device, LibraryGpu):
        device.launches = []
        caller.call(caller.first)
        return Launches(device.launches, limits)
    if not cupti.is_installed():
        return Launches([], limits, cupti.advice(device.info.driver))
    try:
        tracer = cupti.Tracer(describes=True)
    except Exception as error:  # as in `trace_library`
        return Launches([], limits, f"CUPTI failed: {error}")
    _call_within(caller, tracer)
    names = cupti.kernel_names(launch.symbol for launch in tracer.launches)
    spills = _triton_spills()
    launches = [
        own._replace(
            kernel=names[own.symbol],
            local_bytes=spills.get((own.symbol, own.registers), own.local_bytes),
        )
        for own in tracer.launches
    ]
    return Launches(launches, limits)


def _triton_spills() -> dict[tuple[str, int | None], int]:
    """The local bytes of each kernel that Triton has loaded, by its name and its registers."""
    kind = getattr(sys.modules.get("triton.compiler"), "CompiledKernel", None)
    loaded = (own for own in gc.get_objects() if type(own) is kind and "n_spills" in vars(own))
    return {(kernel.name, kernel.n_regs): 4 * kernel.n_spills for kernel in loaded}


def call_for_profiler(caller: Caller) -> None:
    _call_within(caller, _ProfilerSwitch())


class _ProfilerSwitch:
    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        driver.call("cuProfilerStart")
        try:
            yield
        finally:
            driver.call("cuProfilerStop")


def _call_within(caller: Caller, observer: cupti.Tracer | _ProfilerSwitch) -> None:
    """The observer sees the variant's own work, and none of the gate's."""
    if (feed := caller.first.feed).is_for_library:
        feed.tracer = cast(Any, observer)
        caller.call(caller.first)
        feed.tracer = None
    else:
        caller.call(caller.first, observer.tracing())
