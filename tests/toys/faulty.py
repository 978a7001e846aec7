"""A plugin that squares numbers, with a variant for each way to get that wrong."""

import ctypes
import itertools
import os
import time
from pathlib import Path

import numpy as np

from hetbench import Parameter, Plugin, Problem, Variant, Workload, hookimpl

calls = itertools.count(1)
kept = []


def reference(numbers, device):
    if os.environ.get("FAULTY_REFERENCE"):
        raise RuntimeError("no reference today")
    return numbers**2


def right(numbers, device):
    print("a plugin's own chatter")
    return np.multiply(numbers, numbers, out=device.host_array(numbers.shape, numbers.dtype))


def one_wrong(numbers, device):
    return numbers**2 + (np.arange(len(numbers)) == 37)


def unwritten(numbers, device):
    squares = device.host_array(numbers.shape, numbers.dtype)
    squares[:-3] = numbers[:-3] ** 2
    return squares


def written_once(numbers, device):
    squares = device.host_array(numbers.shape, numbers.dtype)
    if next(calls) == 1:
        squares[:] = numbers**2
    return squares


def keeps_answer(numbers, device):
    kept.append(numbers**2)
    return kept[0]


def fifth_call(numbers, device):
    return numbers**2 + (next(calls) == 5)


def writes_input(numbers, device):
    numbers *= numbers
    return numbers


def forces_input(numbers, device):
    if next(calls) == 3:
        ctypes.c_int64.from_address(numbers.ctypes.data).value *= -1  # the squares stay right
    return numbers**2


def raises(numbers, device):
    raise ValueError("[bold]out of luck")


def segfaults(numbers, device):
    return ctypes.string_at(0)


def exits(numbers, device):
    os._exit(0)


def hangs(numbers, device):
    if marker := os.environ.get("FAULTY_PID_FILE"):
        Path(marker).write_text(f"{os.getpid()}\n")
    time.sleep(1000)


def returns_list(numbers, device):
    return (numbers**2).tolist()


KERNELS = [
    reference, one_wrong, unwritten, written_once, keeps_answer, fifth_call, writes_input,
    forces_input, raises, segfaults, exits, hangs, returns_list, right,
]  # fmt: skip


@hookimpl
def describe():
    return Plugin(
        name="faulty",
        variants=[Variant(kernel.__name__, "cpu") for kernel in KERNELS],
        workloads=[Workload("small", {"n": 100, "label": "plain"})],
        parameters=[Parameter("n", int, minimum=50), Parameter("label", str)],
    )


@hookimpl
def prepare(workload):
    numbers = np.random.default_rng(workload.seed).integers(1, 1000, workload.params["n"])
    return Problem({"numbers": numbers}, items=len(numbers))


@hookimpl
def run_kernel(variant, problem, device):
    return {"squares": globals()[variant.name](problem.arrays["numbers"], device)}


@hookimpl
def verify(expected, actual):
    wrong = np.flatnonzero(expected["squares"] != actual["squares"])
    return f"element {wrong[0]} differs" if wrong.size else None
