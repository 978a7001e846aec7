"""A plugin whose variants do exactly `EXTRA_WORK` more than their answer needs."""

from pathlib import Path
from typing import Any

import numpy as np

from hetbench import (
    Accelerator,
    Answer,
    Array,
    Device,
    Parameter,
    Plugin,
    Problem,
    Variant,
    Workload,
    hookimpl,
)
from hetbench.jit import bare

KERNELS = Path(__file__).with_name("spin.h")
THREADS = 256
EXTRA_WORK = 0.0  # a share, which `calibrate.py` edits in its copy


@hookimpl
def describe() -> Plugin:
    variants = [Variant("reference", "cpu"), Variant("cpu", "cpu")]
    variants += [Variant("cuda", "cuda"), Variant("opencl", "opencl")]
    workloads = [Workload("spin", {"steps": 200_000}), Workload("empty", {"steps": 0})]
    return Plugin("spin", variants, workloads, parameters=[Parameter("steps", int)])


@hookimpl
def prepare(workload: Workload) -> Problem:
    return Problem({"seeds": np.arange(THREADS, dtype=np.uint32)}, THREADS, workload.params)


@hookimpl
def setup(device: Device) -> Any:
    return device.compile(KERNELS) if isinstance(device, Accelerator) else None


@hookimpl
def run_kernel(problem: Problem, device: Device, state: Any) -> Answer:
    seeds, steps = problem.arrays["seeds"], problem.params["steps"]
    all_steps = round(steps * (1 + EXTRA_WORK))
    if not isinstance(device, Accelerator):
        states = seeds.copy()
        spin(states, steps)
        spin(states.copy(), all_steps - steps)
        return {"states": states}
    if not steps:
        device.launch(state, "nothing", np.uint32(0), threads=1, block=1)
        return {"states": seeds}
    answer, waste = device.empty(THREADS, np.uint32), device.empty(THREADS, np.uint32)
    inputs = (device.upload(seeds), np.uint32(steps), np.uint32(all_steps))
    device.launch(state, "spin", *inputs, answer, waste, threads=THREADS, block=32)
    return {"states": device.download(answer)}


@hookimpl
def verify(expected: Answer, actual: Answer) -> str | None:
    return None if np.array_equal(expected["states"], actual["states"]) else "the states differ"


@bare
def spin(states: Array, steps: int) -> None:
    for _ in range(steps):
        for thread in range(len(states)):
            states[thread] = (states[thread] ^ states[thread] >> 15) * 0x2C1B3C6D
