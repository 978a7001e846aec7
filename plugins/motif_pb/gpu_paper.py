"""The host side of `cuda_paper` and `opencl_paper`. `kernels/paper.h` has the mapping."""

import functools

import numpy as np

from hetbench import Accelerator, Answer, Problem, Program
from motif_pb import tuning
from motif_pb.launches import KERNELS, Mapping, branch_in_launches
from motif_pb.problem import Search, window_positions

BLOCK: int = tuning.PAPER_BLOCK.default
PAIRS_A_UNIT = 2e9  # about a fifth of a second


def setup(problem: Problem, device: Accelerator, block: int = BLOCK) -> Search:
    _compile(problem, device)
    return functools.partial(search, block=block)


def _compile(problem: Problem, device: Accelerator) -> Program:
    return device.compile(f"{KERNELS}/paper{device.suffix}", {"LENGTH": problem.params["l"]})


def search(problem: Problem, device: Accelerator, block: int = BLOCK) -> Answer:
    program = _compile(problem, device)
    length, mutations = problem.params["l"], problem.params["k"]
    positions = window_positions(problem.arrays["text"], length).astype(np.uint32)
    count = len(positions)
    text = device.upload(problem.arrays["text"])
    bounds = device.upload(np.searchsorted(positions, problem.arrays["bounds"]).astype(np.uint32))
    lmers = device.empty(count, np.uint32 if length <= 16 else np.uint64)
    arguments = (text, device.upload(positions), np.uint32(count), lmers)
    device.launch(program, "pack_lmers", *arguments, threads=count, block=block)
    mapping = Mapping(block, block, count * (1 + 3 * length * mutations), PAIRS_A_UNIT)
    inputs = (text, lmers, bounds, device.upload(problem.arrays["starts"]))
    return branch_in_launches(device, program, problem, inputs, mapping)
