"""Chooses the macros of `kernels/branch.h` for an input, a device and the variant's options."""

import math
from typing import NamedTuple

DEFAULT_BLOCK = 128  # one warp for each of a multiprocessor's four schedulers
DEFAULT_TILE_ROWS = 8

# These constants must agree with the headers in `kernels/`.
STARTS_PER_BLOCK = 32
BITS_PER_ROW = 128
WINDOWS_PER_PRODUCT = 8
TENSOR_SLOTS = 7
REMEMBERED_BYTES = 7 * 4 * STARTS_PER_BLOCK  # of shared memory, for each sequence
FIRST_TENSOR_CORES = 80  # the compute capability that brought the 1-bit product; others emulate it

# The compute capabilities on which the tensor cores were measured to be the faster method.
FAST_TENSOR_CORES = (90,)
MAX_TENSOR_TILE_ROWS = 6  # a tile's marks take 8 registers per row
MIN_BLOCKS_PER_SM = 3
FIXED_SHARED_BYTES = 2048  # reserved for the shared arrays of `branch` but the two large ones
# Similar inputs should share a compiled kernel. So room for remembered sequences is set in steps,
# and rows are narrowed only this far.
REMEMBERED_STEP = 8
MIN_WINDOWS_PER_ROW = 96

Macros = dict[str, int]


class Tuning(NamedTuple):
    """The variant's options."""

    block: int = DEFAULT_BLOCK
    tile_rows: int = DEFAULT_TILE_ROWS
    method: str = "auto"


class Limits(NamedTuple):
    """What the macros depend on, of a device."""

    max_shared_bytes: int
    max_block: int
    compute_capability: int


class InputShape(NamedTuple):
    """What the macros depend on, of a problem. The windows are those of one sequence."""

    length: int
    sequence_count: int
    mean_windows: int
    max_windows: int


def kernel_macros(shape: InputShape, limits: Limits, tuning: Tuning) -> Macros:
    """The macros that `kernels/branch.h` needs.

    The default block size shrinks to fit the number of sequences, and any shrinks to the limits.
    """
    capability, max_block = limits.compute_capability, limits.max_block
    is_automatic = tuning.method == "auto" and capability in FAST_TENSOR_CORES
    if is_automatic or tuning.method == "tensor_cores":
        macros, tile_slots = _tensor_core_macros(shape, capability, tuning), TENSOR_SLOTS
        if capability < FIRST_TENSOR_CORES:
            max_block = STARTS_PER_BLOCK  # the emulation needs a block of one warp
    else:
        macros, tile_slots = _bit_sliced_macros(shape, tuning), 4 * tuning.tile_rows

    wanted_warps = min(tuning.block, max_block) // STARTS_PER_BLOCK
    if tuning.block == DEFAULT_BLOCK:
        wanted_warps = min(wanted_warps, shape.sequence_count)
    for warps in range(max(wanted_warps, 1), 0, -1):
        warp_gain_planes = _gain_planes(math.ceil(shape.sequence_count / warps))
        # A thread's slots serve a tile, and later hold three substitutions' gains and a score.
        slots = max(tile_slots, 3 * warp_gain_planes + 1)
        slot_bytes = 4 * slots * warps * STARTS_PER_BLOCK
        free_bytes = limits.max_shared_bytes - FIXED_SHARED_BYTES - slot_bytes
        if free_bytes >= 0:
            break

    remembered = 0
    if macros["TENSOR_CORES"]:
        wanted = math.ceil(shape.sequence_count / REMEMBERED_STEP) * REMEMBERED_STEP
        remembered = min(wanted, free_bytes // REMEMBERED_BYTES)
    return macros | {
        "LENGTH": shape.length,
        "GAIN_PLANES": _gain_planes(shape.sequence_count),
        "WARP_GAIN_PLANES": warp_gain_planes,
        "WARPS_PER_BLOCK": warps,
        "REMEMBERED": remembered,
        "SLOTS_PER_THREAD": slots,
        "MIN_BLOCKS_PER_SM": MIN_BLOCKS_PER_SM,
    }


def _gain_planes(sequence_count: int) -> int:
    return (2 * sequence_count).bit_length()


def _tensor_core_macros(shape: InputShape, capability: int, tuning: Tuning) -> Macros:
    # A short tile costs as much as a full one, so a typical sequence's tiles are made equal.
    mean_rows = math.ceil(shape.mean_windows / BITS_PER_ROW)
    tiles = math.ceil(mean_rows / min(tuning.tile_rows, MAX_TENSOR_TILE_ROWS))
    tile_rows = math.ceil(mean_rows / tiles)
    # If the longest sequence leaves part of those tiles empty, narrower rows save products.
    products = math.ceil(shape.max_windows / (tiles * tile_rows * WINDOWS_PER_PRODUCT))
    windows_per_row = min(max(products * WINDOWS_PER_PRODUCT, MIN_WINDOWS_PER_ROW), BITS_PER_ROW)
    return {
        "TENSOR_CORES": 1,
        "COMPUTE_CAPABILITY": capability,
        "WINDOWS_PER_ROW": windows_per_row,
        "TILE_ROWS": tile_rows,
        "ONE_TILE": int(shape.max_windows <= tile_rows * windows_per_row),
        "ONE_LAUNCH": int(capability >= FIRST_TENSOR_CORES),
    }


def _bit_sliced_macros(shape: InputShape, tuning: Tuning) -> Macros:
    return {
        "TENSOR_CORES": 0,
        "DISTANCE_PLANES": shape.length.bit_length(),
        "WINDOWS_PER_ROW": BITS_PER_ROW,
        "TILE_ROWS": tuning.tile_rows,
        "ONE_TILE": 0,
        "ONE_LAUNCH": 0,
    }
