"""Host code of the `cuda` and `opencl` variants. `kernels/branch.h` explains their kernel.

`launch_branch` also serves `gpu_paper`, whose kernel ends with the same arguments.
"""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hetbench import Accelerator, Answer, Buffer, InputError, Option, Problem, Program
from motif_pb.problem import Search

KERNELS = Path(__file__).parent / "kernels"

DEFAULT_BLOCK = 128  # one warp for each of a multiprocessor's four schedulers
DEFAULT_TILE_ROWS = 8
OPTIONS = (
    Option("block", DEFAULT_BLOCK, "threads per block, a multiple of 32", minimum=32, maximum=1024),
    Option("tile_rows", DEFAULT_TILE_ROWS, "rows of 128 windows per tile", minimum=1, maximum=8),
    Option("method", "auto", "how near windows are found", ("auto", "tensor_cores", "bit_sliced")),
)

# These constants must agree with the headers in `kernels/`.
STARTS_PER_BLOCK = 32
WINDOWS_PER_ROW = 128
THREADS_PER_ROW = 16  # in `build_tables`
MAX_TENSOR_TILE_ROWS = 6  # a tile's marks take 8 registers per row
TENSOR_SLOTS = 7
REMEMBERED_BYTES = 7 * 4 * STARTS_PER_BLOCK  # of shared memory, for each sequence
FIRST_TENSOR_CORES = 80  # the compute capability that brought the 1-bit product; others emulate it

# The compute capabilities on which the tensor cores were measured to be the faster method.
FAST_TENSOR_CORES = (90,)
MIN_BLOCKS_PER_SM = 3
# Room for remembered sequences is set in steps, so that similar inputs share a compiled kernel.
REMEMBERED_STEP = 8
BUILD_TABLES_BLOCK = 128
FIXED_SHARED_BYTES = 2048  # reserved for the shared arrays of `branch` but the two large ones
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


class Tuning(NamedTuple):
    """The variant's options."""

    block: int = DEFAULT_BLOCK
    tile_rows: int = DEFAULT_TILE_ROWS
    method: str = "auto"


class Limits(NamedTuple):
    """What the kernel's macros depend on, of a device."""

    max_shared_bytes: int
    max_block: int
    compute_capability: int


class InputShape(NamedTuple):
    """What the kernel's macros depend on, of a problem."""

    length: int
    sequence_count: int
    mean_rows: int  # of windows, in a sequence


Compiled = tuple[Program, dict[str, int]]  # a program and its macros


def setup(problem: Problem, device: Accelerator, **options: Any) -> Search:
    # A `Runner` passes later problems to the same state, and they may need other programs.
    compiled_for = functools.cache(functools.partial(_compile, device, Tuning(**options)))
    compiled_for(_shape(problem))
    return functools.partial(search, compiled_for=compiled_for)


def _shape(problem: Problem) -> InputShape:
    length, count = problem.params["l"], len(problem.arrays["records"])
    mean_windows = len(problem.arrays["text"]) // count - length
    return InputShape(length, count, -(-mean_windows // WINDOWS_PER_ROW))


def _compile(device: Accelerator, tuning: Tuning, shape: InputShape) -> Compiled:
    limits = Limits(device.max_shared_bytes, device.max_block, device.compute_capability)
    defines = kernel_defines(shape, limits, tuning)
    fitted_block = STARTS_PER_BLOCK * defines["WARPS_PER_BLOCK"]
    if tuning.block % STARTS_PER_BLOCK:
        raise InputError(f"block must be a multiple of {STARTS_PER_BLOCK}, not {tuning.block}")
    if tuning.block not in (DEFAULT_BLOCK, fitted_block):
        raise InputError(
            f"{device.info.name} has room for a block of {fitted_block} threads, not {tuning.block}"
        )
    return device.compile(f"{KERNELS}/tuned{device.suffix}", defines), defines


def kernel_defines(shape: InputShape, limits: Limits, tuning: Tuning) -> dict[str, int]:
    """The macros that `kernels/branch.h` needs.

    The default block size shrinks to fit the number of sequences, and any shrinks to the limits.
    """
    length, sequence_count, mean_rows = shape
    capability, max_block = limits.compute_capability, limits.max_block
    is_automatic = tuning.method == "auto" and capability in FAST_TENSOR_CORES
    if is_automatic or tuning.method == "tensor_cores":
        # A short tile costs almost as much as a full one, so a sequence's tiles are made equal.
        tiles = math.ceil(mean_rows / min(tuning.tile_rows, MAX_TENSOR_TILE_ROWS))
        tile_rows, tile_slots = math.ceil(mean_rows / tiles), TENSOR_SLOTS
        own = {"TENSOR_CORES": 1, "COMPUTE_CAPABILITY": capability, "SPARE_ROWS": tile_rows + 1}
        max_block = max_block if capability >= FIRST_TENSOR_CORES else STARTS_PER_BLOCK
    else:
        tile_rows, tile_slots = tuning.tile_rows, 4 * tuning.tile_rows
        own = {"TENSOR_CORES": 0, "DISTANCE_PLANES": length.bit_length(), "SPARE_ROWS": 0}
    gain_planes = (2 * sequence_count).bit_length()
    # A thread's slots serve a tile, and later hold three substitutions' gains and a score.
    slots = max(tile_slots, 3 * gain_planes + 1)
    max_threads = min(max_block, (limits.max_shared_bytes - FIXED_SHARED_BYTES) // (4 * slots))
    warps = tuning.block // STARTS_PER_BLOCK
    if tuning.block == DEFAULT_BLOCK:
        warps = min(warps, sequence_count)
    warps, remembered = min(warps, max_threads // STARTS_PER_BLOCK), 0
    if own["TENSOR_CORES"]:
        free = limits.max_shared_bytes - FIXED_SHARED_BYTES - 4 * slots * warps * STARTS_PER_BLOCK
        wanted = math.ceil(sequence_count / REMEMBERED_STEP) * REMEMBERED_STEP
        remembered = min(wanted, free // REMEMBERED_BYTES)
    return own | {
        "LENGTH": length,
        "GAIN_PLANES": gain_planes,
        "WARPS_PER_BLOCK": warps,
        "REMEMBERED": remembered,
        "TILE_ROWS": tile_rows,
        "SLOTS_PER_THREAD": slots,
        "MIN_BLOCKS_PER_SM": MIN_BLOCKS_PER_SM,
    }


def search(
    problem: Problem, device: Accelerator, compiled_for: Callable[[InputShape], Compiled]
) -> Answer:
    length, sequence_count, _ = input_shape = _shape(problem)
    program, defines = compiled_for(input_shape)
    text = problem.arrays["text"]
    parts = (problem.arrays["bounds"], problem.arrays["starts"], text)  # one upload, not three
    joined = b"".join([np.ascontiguousarray(part).data for part in parts])
    input_buffer = device.upload(np.frombuffer(joined, np.uint8))
    # The sizes of the tables of `kernels/rows.h`, in entries of 16 bytes.
    text_rows = len(text) // WINDOWS_PER_ROW
    table_rows = text_rows + sequence_count * length + defines["SPARE_ROWS"]
    if defines["TENSOR_CORES"]:
        window_entries = WINDOWS_PER_ROW * (1 + text_rows + sequence_count)
        entries = 4 * table_rows + window_entries
    else:
        window_entries = len(text) // 32 + 1
        entries = 5 * table_rows + window_entries
    tables = device.empty((entries, 4), np.uint32)
    counts = (np.uint32(sequence_count), np.uint32(problem.items))
    arguments: list[Buffer | np.generic] = [input_buffer, *counts, tables]
    threads = THREADS_PER_ROW * table_rows + window_entries
    device.launch(program, "build_tables", *arguments, threads=threads, block=BUILD_TABLES_BLOCK)
    block = STARTS_PER_BLOCK * defines["WARPS_PER_BLOCK"]
    comparisons_per_start = len(text) * max(problem.params["k"], 1)
    shape = LaunchShape(block, STARTS_PER_BLOCK, comparisons_per_start, COMPARISONS_PER_SM)
    return launch_branch(device, program, problem, (tables, input_buffer), shape)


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
