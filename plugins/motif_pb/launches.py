"""Runs a `branch` kernel over all starts, in launches short enough to watch and to interrupt."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Accelerator, Answer, Buffer, Problem, Program

KERNELS = Path(__file__).parent / "kernels"


class Mapping(NamedTuple):
    """How a kernel spends threads, and how much work one compute unit should get in a launch."""

    block: int
    starts_a_block: int
    pairs_a_start: int
    pairs_a_unit: float


def branch_in_launches(
    device: Accelerator,
    program: Program,
    problem: Problem,
    inputs: Sequence[Buffer],
    mapping: Mapping,
) -> Answer:
    """`inputs` are the kernel's arguments before the number of sequences."""
    count = problem.items
    sequences, mutations = len(problem.arrays["records"]), problem.params["k"]
    answer = device.empty(3 * count, np.int32)  # the patterns, then the scores: one transfer
    # Fewer than a few blocks a unit would leave the device partly idle, however long they take.
    blocks_a_unit = int(mapping.pairs_a_unit / (mapping.pairs_a_start * mapping.starts_a_block))
    blocks_a_unit = max(blocks_a_unit, 4 if device.info.is_gpu else 1)
    step = blocks_a_unit * device.info.compute_units * mapping.starts_a_block
    for first in range(0, count, step):
        end = min(first + step, count)
        numbers = map(np.uint32, (sequences, count, first, end, mutations))
        threads = -(-(end - first) // mapping.starts_a_block) * mapping.block
        device.launch(
            program, "branch", *inputs, *numbers, answer, threads=threads, block=mapping.block
        )
        device.progress(end, count)
    words = device.download(answer)
    return {"patterns": words[: 2 * count].view(np.uint64), "scores": words[2 * count :]}
