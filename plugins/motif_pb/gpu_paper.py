"""Host code of `cuda_paper` and `opencl_paper`. `kernels/paper.h` explains their kernel."""

import functools

import numpy as np

from hetbench import Accelerator, Answer, Option, Problem, Program
from motif_pb.gpu_launch import KERNELS, LaunchShape, SearchSize, plan_launches, run_launches
from motif_pb.problem import Search, window_positions

DEFAULT_BLOCK = 128
OPTIONS = (Option("block", DEFAULT_BLOCK, "threads per block", minimum=1, maximum=1024),)
COMPARISONS_PER_SM = 2e9  # per launch, which then takes about a fifth of a second


def setup(problem: Problem, device: Accelerator, block: int = DEFAULT_BLOCK) -> Search:
    _compile(problem, device)
    return functools.partial(search, block=block)


def _compile(problem: Problem, device: Accelerator) -> Program:
    return device.compile(f"{KERNELS}/paper{device.suffix}", {"LENGTH": problem.params["l"]})


def search(problem: Problem, device: Accelerator, block: int) -> Answer:
    program = _compile(problem, device)
    length, mutations = problem.params["l"], problem.params["k"]
    positions = window_positions(problem.arrays["text"], length).astype(np.uint32)
    lmer_count = len(positions)
    text = device.upload(problem.arrays["text"])
    bounds = device.upload(np.searchsorted(positions, problem.arrays["bounds"]).astype(np.uint32))
    lmers = device.empty(lmer_count, np.uint32 if length <= 16 else np.uint64)
    arguments = (text, device.upload(positions), np.uint32(lmer_count), lmers)
    device.launch(program, "pack_lmers", *arguments, threads=lmer_count, block=block)
    shape = LaunchShape(
        block=block,
        starts_per_block=block,
        comparisons_per_start=lmer_count * (1 + 3 * length * mutations),
        comparisons_per_sm=COMPARISONS_PER_SM,
    )
    inputs = (text, lmers, bounds, device.upload(problem.arrays["starts"]))
    size = SearchSize(len(problem.arrays["records"]), problem.items, mutations)
    return run_launches(device, program, inputs, plan_launches(device, size, shape))
