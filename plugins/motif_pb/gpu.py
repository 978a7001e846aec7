"""Host code of the `cuda` and `opencl` variants. `kernels/branch.h` explains their kernel.

`launch_branch` also serves `gpu_paper`, whose kernel ends with the same arguments.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Accelerator, Answer, Array, Buffer, InputError, Option, Problem, Program
from motif_pb.problem import Search

KERNELS = Path(__file__).parent / "kernels"

DEFAULT_BLOCK = 128  # one warp for each of a multiprocessor's four schedulers
DEFAULT_TILE_ROWS = 8
OPTIONS = (
    Option("block", DEFAULT_BLOCK, "threads per block, a multiple of 32", minimum=32, maximum=1024),
    Option("tile_rows", DEFAULT_TILE_ROWS, "rows of 128 windows per tile", minimum=1, maximum=8),
)

# These three constants must agree with `kernels/branch.h` and `kernels/bit_sliced.h`.
STARTS_PER_BLOCK = 32
WINDOWS_PER_ROW = 128
THREADS_PER_ROW = 16  # in `build_tables`

DEFAULT_WARPS = DEFAULT_BLOCK // STARTS_PER_BLOCK
MIN_BLOCKS_PER_SM = 3
BUILD_TABLES_BLOCK = 64
FIXED_SHARED_BYTES = 2048  # reserved for the shared arrays of `branch` other than `slots`
COMPARISONS_PER_SM = 4e9  # per launch, which then takes about a tenth of a second


class LaunchShape(NamedTuple):
    """What `launch_branch` needs to size the launches of a `branch` kernel.

    A comparison is of one pattern with one window. An SM is a CUDA multiprocessor or an OpenCL
    compute unit.
    """

    block: int
    starts_per_block: int
    comparisons_per_start: int
    comparisons_per_sm: float  # the target for one launch


def setup(
    problem: Problem,
    device: Accelerator,
    block: int = DEFAULT_BLOCK,
    tile_rows: int = DEFAULT_TILE_ROWS,
) -> Search:
    _compile(problem, device, block, tile_rows)
    return functools.partial(search, block=block, tile_rows=tile_rows)


def _compile(
    problem: Problem, device: Accelerator, block: int, tile_rows: int
) -> tuple[Program, int]:
    """The program for this motif length and number of sequences, and the block size of `branch`.

    The default block size shrinks to fit the device and the number of sequences. Any other block
    size is used exactly, or refused.
    """
    length, sequence_count = problem.params["l"], len(problem.arrays["records"])
    is_default = block == DEFAULT_BLOCK
    warps = min(DEFAULT_WARPS, sequence_count) if is_default else block // STARTS_PER_BLOCK
    limits = (device.max_shared_bytes, device.max_block)
    defines = kernel_defines(length, sequence_count, *limits, warps, tile_rows)
    fitted_block = STARTS_PER_BLOCK * defines["WARPS_PER_BLOCK"]
    if block % STARTS_PER_BLOCK:
        raise InputError(f"block must be a multiple of {STARTS_PER_BLOCK}, not {block}")
    if block not in (DEFAULT_BLOCK, fitted_block):
        raise InputError(
            f"{device.info.name} has room for a block of {fitted_block} threads, not {block}"
        )
    return device.compile(f"{KERNELS}/tuned{device.suffix}", defines), fitted_block


@functools.cache
def kernel_defines(
    length: int,
    sequence_count: int,
    max_shared_bytes: int,
    max_block: int,
    warps: int | None = None,
    tile_rows: int = DEFAULT_TILE_ROWS,
) -> dict[str, int]:
    """The macros that `kernels/branch.h` needs. The device's limits may allow fewer `warps`."""
    gain_planes = (2 * sequence_count).bit_length()
    # A thread's slots hold a tile's marks, and later three substitutions' gains and a score.
    slots = max(4 * tile_rows, 3 * gain_planes + 1)
    max_threads = min(max_block, (max_shared_bytes - FIXED_SHARED_BYTES) // (4 * slots))
    wanted_warps = warps or min(DEFAULT_WARPS, sequence_count)
    return {
        "LENGTH": length,
        "DISTANCE_PLANES": length.bit_length(),
        "GAIN_PLANES": gain_planes,
        "WARPS_PER_BLOCK": min(wanted_warps, max_threads // STARTS_PER_BLOCK),
        "TILE_ROWS": tile_rows,
        "SLOTS_PER_THREAD": slots,
        "MIN_BLOCKS_PER_SM": MIN_BLOCKS_PER_SM,
    }


def search(problem: Problem, device: Accelerator, block: int, tile_rows: int) -> Answer:
    program, block = _compile(problem, device, block, tile_rows)
    length, text_size = problem.params["l"], len(problem.arrays["text"])
    bounds = _sequence_bounds(problem.arrays["bounds"], length)
    parts = (bounds, problem.arrays["starts"], problem.arrays["text"])  # one upload, not three
    input_buffer = device.upload(np.frombuffer(b"".join(part.data for part in parts), np.uint8))
    rows, packed_entries = int(bounds[-1, 1]), text_size // 32 + 1
    mismatch_table = device.empty((4 * rows, 4), np.uint32)  # each entry of the three is a uint4
    valid_windows = device.empty((rows, 4), np.uint32)
    packed_text = device.empty((packed_entries, 4), np.uint32)
    sequence_count, start_count = np.uint32(len(bounds) - 1), np.uint32(problem.items)
    tables = (mismatch_table, valid_windows, packed_text)
    arguments = (input_buffer, sequence_count, start_count, *tables)
    threads = max(THREADS_PER_ROW * rows, packed_entries)
    device.launch(program, "build_tables", *arguments, threads=threads, block=BUILD_TABLES_BLOCK)
    comparisons_per_start = text_size * max(problem.params["k"], 1)
    shape = LaunchShape(block, STARTS_PER_BLOCK, comparisons_per_start, COMPARISONS_PER_SM)
    return launch_branch(device, program, problem, (*tables, input_buffer), shape)


def _sequence_bounds(bounds: Array, length: int) -> Array:
    """The kernels' `SequenceBound` array: each sequence's first text position and table row."""
    windows = bounds[1:] - bounds[:-1] - length  # no + 1, as a sequence ends with a separator
    table = np.zeros((len(bounds), 2), np.uint32)
    table[:, 0] = bounds
    table[1:, 1] = ((windows + WINDOWS_PER_ROW - 1) // WINDOWS_PER_ROW + length - 1).cumsum()
    return table


def launch_branch(
    device: Accelerator,
    program: Program,
    problem: Problem,
    inputs: Sequence[Buffer],
    shape: LaunchShape,
) -> Answer:
    """Run the program's `branch` kernel on all starts, and download the answer.

    The starts are split into short launches, so that progress is reported and Ctrl-C takes effect.
    `inputs` are the kernel's arguments before `sequence_count`.
    """
    start_count = problem.items
    sequence_count, mutations = len(problem.arrays["records"]), problem.params["k"]
    answer = device.empty(3 * start_count, np.int32)  # patterns and then scores, for one download
    comparisons_per_block = shape.comparisons_per_start * shape.starts_per_block
    blocks_per_sm = int(shape.comparisons_per_sm / comparisons_per_block)
    # With fewer than a few blocks per SM, part of a GPU is idle, however long the blocks take.
    blocks_per_sm = max(blocks_per_sm, 4 if device.info.is_gpu else 1)
    starts_per_launch = blocks_per_sm * device.info.compute_units * shape.starts_per_block
    for first in range(0, start_count, starts_per_launch):
        end = min(first + starts_per_launch, start_count)
        scalars = map(np.uint32, (sequence_count, start_count, first, end, mutations))
        threads = -(-(end - first) // shape.starts_per_block) * shape.block
        device.launch(
            program, "branch", *inputs, *scalars, answer, threads=threads, block=shape.block
        )
        device.progress(end, start_count)
    words = device.download(answer)
    patterns, scores = words[: 2 * start_count].view(np.uint64), words[2 * start_count :]
    return {"patterns": patterns, "scores": scores}
