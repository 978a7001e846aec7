"""A plugin that squares numbers on each back end, rightly and with the last one left out."""

from pathlib import Path

import numpy as np
from faulty import prepare, verify  # noqa: F401

from hetbench import Parameter, Plugin, Variant, Workload, hookimpl


@hookimpl
def describe():
    variants = [Variant(b + suffix, b) for b in ("cuda", "opencl") for suffix in ("", "_short")]
    return Plugin(
        name="on_device",
        variants=[Variant("reference", "cpu"), *variants],
        workloads=[Workload("small", {"n": 1000})],
        parameters=[Parameter("n", int)],
    )


@hookimpl
def setup(variant, device):
    if variant.name == "reference":
        return None
    skipped = int(variant.name.endswith("_short"))
    return device.compile(Path(__file__).with_name("square.h"), {"SKIPPED": skipped})


@hookimpl
def run_kernel(problem, device, state):
    numbers, count = problem.arrays["numbers"], problem.items
    if state is None:
        return {"squares": numbers**2}
    squares = device.empty(count, np.int64)
    arguments = (device.upload(numbers), np.uint32(count), squares)
    device.launch(state, "square", *arguments, threads=count, block=64)
    return {"squares": device.download(squares)}
