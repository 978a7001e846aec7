"""A plugin whose variants have options. Some values make one wrong, or make it raise."""

import numpy as np
from faulty import prepare, verify  # noqa: F401

from hetbench import Option, Parameter, Plugin, Variant, Workload, hookimpl

STEP = Option("step", 10, minimum=1, maximum=50)
ORDER = Option("order", "up", choices=("up", "down"))


@hookimpl
def describe():
    return Plugin(
        name="tunable",
        variants=[Variant("reference", "cpu"), Variant("sliced", "cpu", options=[STEP, ORDER])],
        workloads=[Workload("small", {"n": 100})],
        parameters=[Parameter("n", int)],
    )


@hookimpl
def setup(options):
    if options.get("step") == 13:
        raise ValueError("unlucky")


@hookimpl
def run_kernel(problem, options):
    numbers, step = problem.arrays["numbers"], options.get("step", 1)
    squares = np.zeros_like(numbers)
    for first in range(0, len(numbers) - step + 1, step):  # wrong unless step divides the length
        squares[first : first + step] = numbers[first : first + step] ** 2
    return {"squares": squares}
