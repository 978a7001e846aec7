"""Has CUPTI name a library's kernels, and time them where events cannot."""

from collections.abc import Sequence
from statistics import median

from hetbench.devices.cuda import cupti
from hetbench.devices.libraries.gpu import LibraryGpu
from hetbench.worker.caller import Caller
from hetbench.worker.commands import ProcessResult
from hetbench.worker.observers.clock import Sample

NAMING_CALLS = 5  # traced for the kernels' names and shares, when events give their sum
NO_KERNEL_TIME = (
    "kernel is unknown, as events cannot enclose the work of JAX, of a call that waits for the "
    "device, or with a driver before CUDA 12.5"
)


def trace_library(
    caller: Caller, samples: Sequence[Sample], result: ProcessResult, *, names_kernels: bool
) -> None:
    """Complete the result. Tracing slows a process's later launches, so no sample may follow."""
    gpu, arrays = caller.device, caller.first.arrays
    if not (isinstance(gpu, LibraryGpu) and arrays):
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
    arrays.tracer, gpu.can_enclose = tracer, False
    for _ in samples if needs_times else samples[:NAMING_CALLS]:
        with gpu.holding_launches(cold=caller.command.is_cold):
            caller.call(caller.first)
    arrays.tracer, traces = None, tracer.traces
    for name in traces[0].kernels if traces else ():
        result.kernels[name] = median(trace.kernels.get(name, 0.0) for trace in traces)
    if needs_times and len(traces) == len(samples):
        result.samples["kernel"], result.clock = [trace.seconds for trace in traces], "CUPTI"
