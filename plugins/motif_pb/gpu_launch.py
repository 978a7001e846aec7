"""Launches a `branch` kernel. The tuned one and the paper's end with the same arguments."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Accelerator, Answer, Buffer, Program

KERNELS = Path(__file__).parent / "kernels"
# With fewer blocks than this for each SM, part of a GPU is idle, however long the blocks take.
MIN_GPU_BLOCKS_PER_SM = 4


class SearchSize(NamedTuple):
    sequence_count: int
    start_count: int
    mutations: int


class LaunchShape(NamedTuple):
    """What the size of a launch depends on.

    A comparison is of one pattern with one window. An SM is a CUDA multiprocessor or an OpenCL
    compute unit.
    """

    block: int
    starts_per_block: int
    comparisons_per_start: int
    comparisons_per_sm: float  # the target for one launch


class Launch(NamedTuple):
    """One launch, which searches from the starts before `end_start` that no earlier one has."""

    scalars: tuple[np.uint32, ...]  # the kernel's arguments from `sequence_count` to `mutations`
    threads: int
    block: int
    end_start: int


def plan_launches(device: Accelerator, size: SearchSize, shape: LaunchShape) -> list[Launch]:
    """Split the starts into short launches, so that progress is reported and Ctrl-C is noticed."""
    comparisons_per_block = shape.comparisons_per_start * shape.starts_per_block
    min_blocks_per_sm = MIN_GPU_BLOCKS_PER_SM if device.info.is_gpu else 1
    blocks_per_sm = max(int(shape.comparisons_per_sm / comparisons_per_block), min_blocks_per_sm)
    starts_per_launch = blocks_per_sm * device.info.compute_units * shape.starts_per_block
    launches = []
    for first in range(0, size.start_count, starts_per_launch):
        end = min(first + starts_per_launch, size.start_count)
        scalars = (size.sequence_count, size.start_count, first, end, size.mutations)
        threads = -(-(end - first) // shape.starts_per_block) * shape.block
        launches.append(Launch(tuple(map(np.uint32, scalars)), threads, shape.block, end))
    return launches


def run_launches(
    device: Accelerator, program: Program, inputs: Sequence[Buffer], launches: Sequence[Launch]
) -> Answer:
    """Run the launches and download the answer. `inputs` are the arguments before the scalars."""
    start_count = launches[-1].end_start
    answer = device.empty(3 * start_count, np.int32)  # patterns and then scores, for one download
    for scalars, threads, block, end_start in launches:
        device.launch(program, "branch", *inputs, *scalars, answer, threads=threads, block=block)
        device.progress(end_start, start_count)
    words = device.download(answer)
    patterns, scores = words[: 2 * start_count].view(np.uint64), words[2 * start_count :]
    return {"patterns": patterns, "scores": scores}
