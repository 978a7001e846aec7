"""Host code of the `cuda` and `opencl` variants. `kernels/branch.h` explains their kernel."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hetbench import Accelerator, Answer, InputError, Option, Problem, Program
from motif_pb.gpu_launch import (
    KERNELS,
    Launch,
    LaunchShape,
    SearchSize,
    plan_launches,
    run_launches,
)
from motif_pb.gpu_macros import (
    BITS_PER_ROW,
    DEFAULT_BLOCK,
    DEFAULT_TILE_ROWS,
    STARTS_PER_BLOCK,
    InputShape,
    Limits,
    Macros,
    Tuning,
    kernel_macros,
)
from motif_pb.problem import Search

OPTIONS = (
    Option("block", DEFAULT_BLOCK, "threads per block, a multiple of 32", minimum=32, maximum=1024),
    Option("tile_rows", DEFAULT_TILE_ROWS, "rows of 128 windows per tile", minimum=1, maximum=8),
    Option("method", "auto", "how near windows are found", ("auto", "tensor_cores", "bit_sliced")),
)

COUNTERS = bytes(8)  # the zeros at the head of the kernels' input; see `kernels/rows.h`
THREADS_PER_ROW = 16  # of the match table, in `build_tables`
BUILD_TABLES_BLOCK = 128
COMPARISONS_PER_SM = 4e9  # per launch, which then takes about a tenth of a second


class Plan(NamedTuple):
    """The part of a search that depends on sizes alone, and not on any base."""

    program: Program
    table_entries: int  # of 16 bytes
    table_threads: int  # of `build_tables`, or 0 if `branch` builds the tables itself
    launches: list[Launch]


Planner = Callable[[bytes, int, int, int], Plan]  # `_make_plan`, for a device and options


def setup(problem: Problem, device: Accelerator, **options: Any) -> Search:
    # A `Runner` passes later problems to the same state, and they may need other plans.
    planner = functools.lru_cache(1)(functools.partial(_make_plan, device, Tuning(**options)))
    _plan_for(problem, planner)
    return functools.partial(search, planner)


def search(planner: Planner, problem: Problem, device: Accelerator) -> Answer:
    plan, arrays = _plan_for(problem, planner), problem.arrays
    parts = [np.ascontiguousarray(arrays[name]).data for name in ("bounds", "starts", "text")]
    input_buffer = device.upload(np.frombuffer(b"".join([COUNTERS, *parts]), np.uint8))
    tables = device.empty((plan.table_entries, 4), np.uint32)
    if plan.table_threads:
        counts = (np.uint32(len(arrays["records"])), np.uint32(problem.items))
        device.launch(
            plan.program,
            "build_tables",
            input_buffer,
            *counts,
            tables,
            threads=plan.table_threads,
            block=BUILD_TABLES_BLOCK,
        )
    return run_launches(device, plan.program, (tables, input_buffer), plan.launches)


def _plan_for(problem: Problem, planner: Planner) -> Plan:
    bounds = problem.arrays["bounds"].tobytes()  # an array cannot be a cache's key
    return planner(bounds, problem.params["l"], problem.params["k"], problem.items)


def _make_plan(
    device: Accelerator,
    tuning: Tuning,
    bounds: bytes,
    length: int,
    mutations: int,
    start_count: int,
) -> Plan:
    sizes = np.diff(np.frombuffer(bounds, np.uint32))
    text_size, sequence_count = int(sizes.sum()), len(sizes)
    mean_windows, max_windows = text_size // sequence_count - length, int(sizes.max()) - length
    macros = _macros(device, tuning, InputShape(length, sequence_count, mean_windows, max_windows))
    program = device.compile(f"{KERNELS}/tuned{device.suffix}", macros)
    table_entries, table_threads = _table_sizes(macros, text_size, sequence_count)
    block = STARTS_PER_BLOCK * macros["WARPS_PER_BLOCK"]
    shape = LaunchShape(block, STARTS_PER_BLOCK, text_size * max(mutations, 1), COMPARISONS_PER_SM)
    launches = plan_launches(device, SearchSize(sequence_count, start_count, mutations), shape)
    return Plan(program, table_entries, 0 if macros["ONE_LAUNCH"] else table_threads, launches)


def _macros(device: Accelerator, tuning: Tuning, shape: InputShape) -> Macros:
    """The kernel's macros. A block size that the user chose must fit as it is."""
    if tuning.block % STARTS_PER_BLOCK:
        raise InputError(f"block must be a multiple of {STARTS_PER_BLOCK}, not {tuning.block}")
    limits = Limits(device.max_shared_bytes, device.max_block, device.compute_capability)
    macros = kernel_macros(shape, limits, tuning)
    fitted_block = STARTS_PER_BLOCK * macros["WARPS_PER_BLOCK"]
    if tuning.block not in (DEFAULT_BLOCK, fitted_block):
        raise InputError(
            f"{device.info.name} has room for a block of {fitted_block} threads, not {tuning.block}"
        )
    return macros


def _table_sizes(macros: Macros, text_size: int, sequence_count: int) -> tuple[int, int]:
    """The 16-byte entries in the tables of `kernels/rows.h`, and the threads that fill them."""
    text_rows = 0 if macros["ONE_TILE"] else text_size // macros["WINDOWS_PER_ROW"]
    if macros["TENSOR_CORES"]:
        window_rows = text_rows + sequence_count * macros["TILE_ROWS"]
        window_entries, entries_per_row = BITS_PER_ROW * window_rows, 4
    else:
        window_rows = text_rows + sequence_count
        window_entries, entries_per_row = text_size // 32 + 1, 5
    match_rows = window_rows + sequence_count * macros["LENGTH"]
    return (
        entries_per_row * match_rows + window_entries,
        THREADS_PER_ROW * match_rows + window_entries,
    )
