"""One kernel with three different limits, for `bench profile` to tell apart.

bench profile --plugin examples/limits.py --variant cuda --workload streaming -p unit_threads=2048
bench profile --plugin examples/limits.py --variant cuda --workload arithmetic
bench profile --plugin examples/limits.py --variant cuda --workload arithmetic -p unit_threads=2048
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from hetbench import Accelerator, Array, Benchmark, Work

KERNEL = Path(__file__).parent / "kernels" / "limits.h"
BLOCK, PER_THREAD = 256, 4
limits = Benchmark(
    "limits",
    "the sum of several recurrences for each element",
    metric="kernel",
    rtol=1e-4,
    workloads={"arithmetic": {}, "streaming": {"count": 1 << 24, "chains": 2, "steps": 1}},
)


@limits.inputs
def inputs(
    rng: np.random.Generator, count: int = 1 << 20, chains: int = 64, steps: int = 100
) -> dict[str, Array]:
    return {"x": rng.uniform(0.1, 0.9, count).astype(np.float32)}


@limits.reference
def reference(x: Array, chains: int, steps: int) -> Any:
    """the geometric series in closed form"""
    precise = x.astype(np.float64)
    power = precise**steps
    return power * sum(range(chains)) + chains * (1 - power) / (1 - precise)


@limits.work
def work(count: int, chains: int, steps: int) -> list[Work]:
    return [Work("float32", 2 * count * chains * steps), Work("memory", 8 * count)]


@limits.variant("opencl", name="opencl")
@limits.variant("cuda", name="cuda")
def recur(
    x: Array,
    chains: int,
    steps: int,
    device: Accelerator,
    unit_threads: Literal[512, 1024, 1536, 2048] = 512,
) -> Array:
    """`unit_threads` must fit on a multiprocessor, so with more, each gets fewer registers"""
    program = device.compile(KERNEL, {"CHAINS": chains, "UNIT_THREADS": unit_threads})
    y = device.empty(x.shape, x.dtype)
    arguments = (device.upload(x), np.uint32(len(x)), np.uint32(steps), y)
    device.launch(program, "recur", *arguments, threads=-(-len(x) // PER_THREAD), block=BLOCK)
    return device.download(y)
