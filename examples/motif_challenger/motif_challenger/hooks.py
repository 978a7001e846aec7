"""Adds `my_cuda` and `my_opencl` to motif_pb, which prepares the input and verifies the answer.

    pip install ./examples/motif_challenger
    bench compare --plugin motif_pb --workload 9.2

docs/motif_pb.md lists the input arrays. The answer has, for each start, the best pattern as a
uint64 of two bits per base, the first base highest, and its score as an int32.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hetbench import Accelerator, Answer, Extension, Option, Problem, Program, Variant, hookimpl
from motif_pb.problem import window_positions

BLOCK = Option("block", 64, "threads that share a start's neighbours", minimum=1, maximum=1024)


@hookimpl
def describe() -> Extension:
    variants = [
        Variant("my_cuda", "cuda", "a block per start, a thread per neighbour", [BLOCK]),
        Variant("my_opencl", "opencl", "the same kernels as my_cuda", [BLOCK]),
    ]
    return Extension("motif_challenger", "motif_pb", variants)


@hookimpl
def setup(problem: Problem, device: Accelerator, options: Mapping[str, Any]) -> Program:
    defines = {"LENGTH": problem.params["l"], "BLOCK": options["block"]}
    return device.compile(Path(__file__).with_name("neighbours.h"), defines)


@hookimpl
def run_kernel(
    problem: Problem, device: Accelerator, state: Program, options: Mapping[str, Any]
) -> Answer:
    arrays, count, block = problem.arrays, problem.items, options["block"]
    positions = window_positions(arrays["text"], problem.params["l"]).astype(np.uint32)
    text, windows = device.upload(arrays["text"]), device.empty(len(positions), np.uint64)
    packing = (text, device.upload(positions), np.uint32(len(positions)), windows)
    device.launch(state, "pack", *packing, threads=len(positions), block=block)

    bounds = device.upload(np.searchsorted(positions, arrays["bounds"]).astype(np.uint32))
    patterns, scores = device.empty(count, np.uint64), device.empty(count, np.int32)
    numbers = np.uint32(len(arrays["records"])), np.uint32(problem.params["k"])
    arguments = (text, device.upload(arrays["starts"]), windows, bounds, *numbers, patterns, scores)
    device.launch(state, "branch", *arguments, threads=count * block, block=block)
    return {"patterns": device.download(patterns), "scores": device.download(scores)}
