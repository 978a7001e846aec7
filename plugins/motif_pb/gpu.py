"""The host side of the tuned CUDA and OpenCL variants. `kernels/branch.h` has the method."""

import functools

import numpy as np

from hetbench import Accelerator, Answer, Array, InputError, Problem, Program
from motif_pb import tuning
from motif_pb.launches import KERNELS, Mapping, branch_in_launches
from motif_pb.problem import Search

STARTS_A_BLOCK = 32
WINDOWS_A_ROW = 128
TILE_ROWS: int = tuning.TILE_ROWS.default
BLOCK: int = tuning.BLOCK.default
SLICES = BLOCK // STARTS_A_BLOCK  # a warp for each of a multiprocessor's schedulers
BLOCKS_A_UNIT = 3
PAIRS_A_UNIT = 4e9  # about a tenth of a second
THREADS_A_ROW = 16
SLICING_BLOCK = 64
FIXED_SHARED_BYTES = 2048


def setup(
    problem: Problem, device: Accelerator, block: int = BLOCK, tile_rows: int = TILE_ROWS
) -> Search:
    _compile(problem, device, block, tile_rows)
    return functools.partial(search, block=block, tile_rows=tile_rows)


def _compile(
    problem: Problem, device: Accelerator, block: int = BLOCK, tile_rows: int = TILE_ROWS
) -> tuple[Program, int]:
    """The kernels for this length and number of sequences, and the block size of `branch`.

    The default block shrinks to fit the device and the sequences. Any other is taken as it is.
    """
    length, sequences = problem.params["l"], len(problem.arrays["records"])
    slices = min(SLICES, sequences) if block == BLOCK else block // STARTS_A_BLOCK
    limits = (device.max_shared_bytes, device.max_block)
    defines = kernel_defines(length, sequences, *limits, slices, tile_rows)
    fitting = STARTS_A_BLOCK * defines["SLICES"]
    if block % STARTS_A_BLOCK:
        raise InputError(f"block must be a multiple of {STARTS_A_BLOCK}, not {block}")
    if block not in (BLOCK, fitting):
        raise InputError(f"{device.info.name} has room for a block of {fitting}, not of {block}")
    return device.compile(f"{KERNELS}/tuned{device.suffix}", defines), fitting


@functools.cache
def kernel_defines(
    length: int,
    sequences: int,
    shared_bytes: int,
    block: int,
    slices: int | None = None,
    tile_rows: int = TILE_ROWS,
) -> dict[str, int]:
    """`shared_bytes` and `block` are the device's limits, which may allow fewer `slices`."""
    gain_planes = (2 * sequences).bit_length()
    slots = max(4 * tile_rows, 3 * gain_planes + 1)
    most = min(block, (shared_bytes - FIXED_SHARED_BYTES) // (4 * slots)) // STARTS_A_BLOCK
    return {
        "LENGTH": length,
        "DISTANCE_PLANES": length.bit_length(),
        "GAIN_PLANES": gain_planes,
        "SLICES": min(slices or min(SLICES, sequences), most),
        "TILE_ROWS": tile_rows,
        "SLOTS": slots,
        "BLOCKS_A_UNIT": BLOCKS_A_UNIT,
    }


def search(
    problem: Problem, device: Accelerator, block: int = BLOCK, tile_rows: int = TILE_ROWS
) -> Answer:
    program, block = _compile(problem, device, block, tile_rows)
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
