"""The host side of the tuned CUDA and OpenCL variants. `kernels/branch.h` has the method."""

import functools

import numpy as np

from hetbench import Accelerator, Answer, Array, Problem, Program
from motif_pb.launches import KERNELS, Mapping, branch_in_launches
from motif_pb.problem import Search

STARTS_A_BLOCK = 32
WINDOWS_A_ROW = 128
TILE_ROWS = 8
SLICES = 4  # a warp for each of a multiprocessor's schedulers
BLOCKS_A_UNIT = 3
PAIRS_A_UNIT = 4e9  # about a tenth of a second
THREADS_A_ROW = 16
SLICING_BLOCK = 64
FIXED_SHARED_BYTES = 2048


def setup(problem: Problem, device: Accelerator) -> Search:
    _compile(problem, device)
    return search


def _compile(problem: Problem, device: Accelerator) -> tuple[Program, int]:
    """The kernels for this length and number of sequences, and the block size of `branch`."""
    length, sequences = problem.params["l"], len(problem.arrays["records"])
    defines = kernel_defines(length, sequences, device.max_shared_bytes, device.max_block)
    program = device.compile(f"{KERNELS}/tuned{device.suffix}", defines)
    return program, STARTS_A_BLOCK * defines["SLICES"]


@functools.cache
def kernel_defines(length: int, sequences: int, shared_bytes: int, block: int) -> dict[str, int]:
    gain_planes = (2 * sequences).bit_length()
    slots = max(4 * TILE_ROWS, 3 * gain_planes + 1)
    most = min(block, (shared_bytes - FIXED_SHARED_BYTES) // (4 * slots)) // STARTS_A_BLOCK
    slices = min(SLICES, most, sequences)
    return {
        "LENGTH": length,
        "DISTANCE_PLANES": length.bit_length(),
        "GAIN_PLANES": gain_planes,
        "SLICES": slices,
        "TILE_ROWS": TILE_ROWS,
        "SLOTS": slots,
        "BLOCKS_A_UNIT": BLOCKS_A_UNIT,
    }


def search(problem: Problem, device: Accelerator) -> Answer:
    program, block = _compile(problem, device)
    length, size = problem.params["l"], len(problem.arrays["text"])
    bounds = _table_bounds(problem.arrays["bounds"], length)
    parts = (bounds, problem.arrays["starts"], problem.arrays["text"])
    joined = device.upload(np.frombuffer(b"".join(part.data for part in parts), np.uint8))
    rows, entries = int(bounds[-1, 1]), size // 32 + 1
    tables = [device.empty((count, 4), np.uint32) for count in (4 * rows, rows, entries)]
    counts = (np.uint32(len(bounds) - 1), np.uint32(problem.items))
    threads = max(THREADS_A_ROW * rows, entries)
    device.launch(
        program, "slice_text", joined, *counts, *tables, threads=threads, block=SLICING_BLOCK
    )
    mapping = Mapping(block, STARTS_A_BLOCK, size * max(problem.params["k"], 1), PAIRS_A_UNIT)
    return branch_in_launches(device, program, problem, (*tables, joined), mapping)


def _table_bounds(bounds: Array, length: int) -> Array:
    """Each sequence's first position and first row, as the kernels' `Bound`."""
    windows = bounds[1:] - bounds[:-1] - length  # its last position is the separator
    table = np.zeros((len(bounds), 2), np.uint32)
    table[:, 0] = bounds
    table[1:, 1] = ((windows + WINDOWS_A_ROW - 1) // WINDOWS_A_ROW + length - 1).cumsum()
    return table
