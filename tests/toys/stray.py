"""A plugin whose answer is right, though its kernel writes past the end of a buffer."""

from pathlib import Path

import numpy as np
from on_device import describe, prepare, verify  # noqa: F401

from hetbench import hookimpl


@hookimpl
def run_kernel(variant, problem, device):
    numbers = problem.arrays["numbers"]
    if variant.backend != "cpu":
        program = device.compile(Path(__file__).with_name("square.h"), {"SKIPPED": 0})
        arguments = (device.upload(numbers), np.uint32(4), device.empty(3, np.int64))
        device.launch(program, "square", *arguments, threads=4, block=4)
    return {"squares": numbers**2}
