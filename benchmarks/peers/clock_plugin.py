"""The plugin that `clocks.py` times: one source for both back ends, alone or in a chain."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import hetbench
from hetbench import Answer, Parameter, Plugin, Problem, Variant, Work, Workload, hookimpl

KERNELS = Path(__file__).with_name("clock_kernels.h")
BLOCK, STEPS = 256, 1024


def _workload(name: str, kernel: str, size: int, launches: int = 1) -> Workload:
    return Workload(name, {"kernel": kernel, "n": size, "launches": launches})


WORKLOADS = [
    *(_workload(f"2^{power}", "elementwise", 2**power) for power in (10, 14, 18, 20, 22, 24, 26)),
    _workload("compute", "compute", 2**20),
    _workload("chain", "elementwise", 2**14, launches=10),
]


@hookimpl
def describe() -> Plugin:
    variants = [Variant("reference", "cpu"), Variant("cuda", "cuda"), Variant("opencl", "opencl")]
    parameters = [Parameter("n", int, minimum=1), Parameter("launches", int, minimum=1)]
    parameters.append(Parameter("kernel", str, choices=("elementwise", "compute")))
    return Plugin("clocks", variants, WORKLOADS, parameters=parameters, metric="kernel")


@hookimpl
def prepare(workload: Workload) -> Problem:
    x = np.random.default_rng(workload.seed).random(workload.params["n"], np.float32) / 2
    return Problem({"x": x}, len(x), workload.params)


@hookimpl
def run_kernel(variant: Variant, problem: Problem, device: hetbench.Accelerator) -> Answer:
    x, params = problem.arrays["x"], problem.params
    if variant.name == "reference":
        return {"y": _reference(x, params)}
    program = device.compile(KERNELS, {"STEPS": STEPS})
    source, target = device.upload(x), device.empty(len(x), np.float32)
    for _ in range(params["launches"]):
        arguments = (source, np.uint32(len(x)), target)
        device.launch(program, params["kernel"], *arguments, threads=len(x), block=BLOCK)
        source, target = target, source
    return {"y": device.download(source)}


def _reference(x: hetbench.Array, params: Mapping[str, Any]) -> hetbench.Array:
    for _ in range(params["launches"]):
        if params["kernel"] == "elementwise":
            x = 2 * x + 1
            continue
        offset = x / 8
        for _ in range(STEPS):
            x = x * x + offset
    return x


@hookimpl
def verify(expected: Answer, actual: Answer) -> str | None:
    return hetbench.verify_close(expected, actual)


@hookimpl
def work(problem: Problem) -> list[Work]:
    elements = problem.items * problem.params["launches"]
    steps = STEPS if problem.params["kernel"] == "compute" else 1
    return [Work("float32", 2 * steps * elements), Work("memory", 8 * elements)]
