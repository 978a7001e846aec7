"""The `cuda` and `opencl` variants. `kernels/stages.h` has the mapping."""

import functools

from align_bwamem.gpu.batch import Batch, align
from align_bwamem.gpu.resident import make_resident
from align_bwamem.problem import Aligner, require_same_index
from hetbench import Accelerator, Problem


def defines(block: int, unit_threads: int) -> dict[str, int]:
    return {"SEED_BLOCK": block, "SEED_BLOCKS_A_UNIT": max(unit_threads // block, 1)}


def setup(problem: Problem, device: Accelerator, block: int, unit_threads: int) -> Aligner:
    resident = make_resident(problem, device, f"tuned{device.suffix}", defines(block, unit_threads))
    return require_same_index(
        problem, functools.partial(align, functools.partial(Batch, resident, block))
    )
