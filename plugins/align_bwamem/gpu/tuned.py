"""The `cuda` and `opencl` variants. `kernels/stages.h` has the mapping."""

import functools

from align_bwamem.gpu.batch import Batch, align
from align_bwamem.gpu.resident import make_resident
from align_bwamem.problem import Aligner
from hetbench import Accelerator, Problem


def setup(problem: Problem, device: Accelerator) -> Aligner:
    resident = make_resident(problem, device, f"tuned{device.suffix}", {})
    return functools.partial(align, Batch, resident)
