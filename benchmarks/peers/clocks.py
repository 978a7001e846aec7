"""Times the same kernels with hetbench, CUPTI, nvbench and Triton's `do_bench`, in microseconds.

It needs an NVIDIA GPU, PyCUDA, PyTorch, Triton, CuPy, `cupti-python` and `cuda-bench`. All run the
cubin of hetbench's `cuda` variant. CUPTI traces that variant's own call, so it sees the same state
of the cache. The batch is CUDA events around many launches in a row, with no tracing.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import clock_plugin
import hetbench
from clock_plugin import BLOCK, KERNELS, STEPS, WORKLOADS
from cupti_peer import trace_kernels
from hetbench import Workload
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin

BATCH_CALLS = 32
TOLERANCE_SECONDS, TOLERANCE_SHARE = 1e-6, 0.03

Launcher = Callable[[], None]


def time_with_hetbench(processes: int) -> dict[tuple[str, str], float]:
    names, variants = [workload.name for workload in WORKLOADS], ["cuda", "opencl"]
    run = hetbench.compare(
        clock_plugin.__file__, workloads=names, variants=variants, processes=processes
    )
    for row in run.results:
        for warning in (row.reason,) if row.reason else row.warnings:
            print(f"{row.workload}, {row.variant}: {warning}", file=sys.stderr)
    if not run.ok:
        sys.exit("a variant is not verified")
    return {(row.workload, row.variant): row.kernel or 0 for row in run.results}


def time_with_cupti() -> dict[str, float]:
    runner = hetbench.Runner(clock_plugin.__file__, variant="cuda")
    problems = ((workload.name, clock_plugin.prepare(workload)) for workload in WORKLOADS)
    return {name: trace_kernels(runner, problem)[0] for name, problem in problems}


def cupy_launcher(workload: Workload, cubin: Path) -> Launcher:
    """A function that launches the workload's kernels on CuPy's current stream."""
    import cupy

    params, x = workload.params, cupy.asarray(clock_plugin.prepare(workload).arrays["x"])
    kernel = cupy.RawModule(path=str(cubin)).get_function(params["kernel"])
    buffers = (x, cupy.empty_like(x), cupy.empty_like(x))

    def launch() -> None:
        for number in range(params["launches"]):
            # The input is only read, and the other two buffers take turns.
            source = buffers[2 - number % 2] if number else x
            target = buffers[1 + number % 2]
            kernel((-(-len(x) // BLOCK),), (BLOCK,), (source, np.uint32(len(x)), target))

    return launch


def time_batch(launch: Launcher) -> float:
    """Seconds per call, from a CUDA graph of many calls, so that no host time is included."""
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(BATCH_CALLS):
            launch()
        graph, times = stream.end_capture(), []
        for _ in range(9):
            graph.launch()  # keeps the stream busy while the rest is queued
            start = stream.record()
            graph.launch()
            end = stream.record()
            end.synchronize()
            times.append(cupy.cuda.get_elapsed_time(start, end) / 1000 / BATCH_CALLS)
    return float(statistics.median(times))


def time_with_nvbench(launchers: dict[str, Launcher], folder: Path) -> dict[str, float]:
    """nvbench's headline figure: the mean GPU time with a cold cache."""
    import cuda.bench
    import cupy

    def benchmark(state: Any) -> None:
        def on_its_stream(launch: Any) -> None:
            with cupy.cuda.ExternalStream(launch.get_stream().addressof()):
                launchers[state.get_string("workload")]()

        state.exec(on_its_stream, batched=False)

    cuda.bench.register(benchmark).add_string_axis("workload", list(launchers))
    output = folder / "nvbench.json"
    cuda.bench.run_all_benchmarks(["nvbench", "--timeout", "1", "--json", str(output)])
    return {
        state["axis_values"][0]["value"]: float(summary["data"][0]["value"])
        for state in json.loads(output.read_text())["benchmarks"][0]["states"]
        for summary in state["summaries"]
        if summary["tag"] == "nv/cold/time/gpu/mean"
    }


def time_with_peers(folder: Path) -> dict[str, dict[str, float]]:
    import cupy
    from triton.testing import do_bench

    cubin, architecture = folder / "kernels.cubin", f"sm_{cupy.cuda.Device().compute_capability}"
    cubin.write_bytes(compile_cubin(KernelSource(KERNELS, {"STEPS": STEPS}), architecture).image)
    launchers = {workload.name: cupy_launcher(workload, cubin) for workload in WORKLOADS}
    cupy.cuda.Device().synchronize()
    triton = {n: do_bench(launch, return_mode="median") / 1000 for n, launch in launchers.items()}
    batch = {name: time_batch(launch) for name, launch in launchers.items()}
    nvbench = time_with_nvbench(launchers, folder)
    # CUPTI is last, as it slows later launches down.
    return {"CUPTI": time_with_cupti(), "batch": batch, "nvbench": nvbench, "do_bench": triton}


def main(processes: str = "3") -> None:
    ours = time_with_hetbench(int(processes))
    with tempfile.TemporaryDirectory() as folder:
        peers = time_with_peers(Path(folder))
    print(f"| kernel | `cuda` | `opencl` | {' | '.join(peers)} | within 1 µs + 3% of |")
    for name in (workload.name for workload in WORKLOADS):
        both = [ours[name, "cuda"], ours[name, "opencl"]]
        near = [
            peer
            for peer in ("CUPTI", "batch")
            if max(abs(time - peers[peer][name]) for time in both)
            <= TOLERANCE_SECONDS + TOLERANCE_SHARE * peers[peer][name]
        ]
        theirs = [times[name] for times in peers.values()]
        cells = [f"{1e6 * time:.2f}" for time in (*both, *theirs)]
        print(f"| {name} | {' | '.join(cells)} | {next(iter(near), 'neither')} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
