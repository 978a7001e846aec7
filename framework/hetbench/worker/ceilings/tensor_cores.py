"""The probes of a CUDA GPU's tensor cores."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Buffer
from hetbench.devices.program import Program
from hetbench.support.errors import CompileError

KERNELS = Path(__file__).with_name("tensor_cores.cu")
BLOCK_THREADS, BLOCKS_PER_UNIT = 256, 8
SUMS = 32  # of a thread, to each of which a step adds one dot product
# The length of that dot product: every instruction takes 32 bytes of a row.
DEPTHS = {"tf32": 8, "float16": 16, "bfloat16": 16, "float8": 32, "int8": 32}
# Hopper reaches its peak only with instructions of its own.
HOPPER, HOPPER_OPTIONS = 90, "-gencode=arch=compute_90a,code=sm_90a"
FIRST_CAPABILITY, FIRST_WITH_FLOAT8 = 80, 89
# So do these, with instructions that no probe has yet. A lower figure would be no ceiling.
WITHOUT_PROBE = range(100, 120)


def compile_probes(device: Accelerator) -> Program:
    options = HOPPER_OPTIONS if device.compute_capability == HOPPER else ()
    return device.compile(KERNELS, {"SUMS": SUMS}, options=options)


def types_of(capability: int) -> list[str]:
    if capability < FIRST_CAPABILITY or capability in WITHOUT_PROBE:
        return []
    return [name for name in DEPTHS if name != "float8" or capability >= FIRST_WITH_FLOAT8]


def make_probes(device: Accelerator) -> dict[str, Callable[[], float]]:
    if not (names := types_of(device.compute_capability)):
        return {}
    try:
        program = compile_probes(device)
    except CompileError:  # before CUDA 12.4, nvcc lacks some of the instructions
        return {}
    sinks = device.empty(device.info.compute_units * BLOCKS_PER_UNIT * BLOCK_THREADS, np.float32)
    return {name: functools.partial(multiply, device, program, name, sinks) for name in names}


def multiply(
    device: Accelerator, program: Program, name: str, sinks: Buffer, steps: int = 4096
) -> float:
    """Return the operations. Each thread leaves its number of multiply-adds in `sinks`."""
    kernel, threads = f"multiply_{name}", sinks.shape[0]
    device.launch(program, kernel, np.uint32(steps), sinks, threads=threads, block=BLOCK_THREADS)
    return 2 * threads * steps * SUMS * DEPTHS[name]
