"""Variants whose calls are hard to time: they wait midway, launch very often, or raise."""

import itertools
from pathlib import Path

import numpy as np
from faulty import prepare, verify  # noqa: F401

from hetbench import Parameter, Plugin, Variant, Workload, hookimpl

KINDS = ("once", "waits", "many", "raises", "timed")
calls = itertools.count(1)


@hookimpl
def describe():
    variants = [Variant(f"{b}_{kind}", b) for b in ("cuda", "opencl") for kind in KINDS]
    return Plugin(
        name="awkward",
        variants=[Variant("reference", "cpu"), *variants],
        workloads=[Workload("small", {"n": 1000})],
        parameters=[Parameter("n", int)],
    )


@hookimpl
def run_kernel(variant, problem, device):
    numbers, count, kind = problem.arrays["numbers"], problem.items, variant.name.split("_")[-1]
    if kind == "reference":
        return {"squares": numbers**2}
    program = device.compile(Path(__file__).with_name("square.h"), {"SKIPPED": 0})
    arguments = (device.upload(numbers), np.uint32(count), device.empty(count, np.int64))

    def launch():
        device.launch(program, "square", *arguments, threads=count, block=64)

    if kind == "timed":
        with device.timed("block"):
            launch()
    many = 10_000 if device.info.is_gpu else 500  # only a GPU's launches are held
    for _ in range({"many": many, "timed": 0}.get(kind, 1)):
        launch()
    if kind == "waits":
        device.download(arguments[-1])
        device.synchronize()
        launch()
    if kind == "raises" and next(calls) == 3:  # on a GPU, the first call with held launches
        raise ValueError("between two launches")
    return {"squares": device.download(arguments[-1])}
