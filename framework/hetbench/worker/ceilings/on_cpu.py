"""The probes of the `cpu` device, on all of its threads."""

import functools
from collections.abc import Callable

import numpy as np

from hetbench.devices.base import Array, Device
from hetbench.jit import bare, popcount

TABLE_BYTES, CACHED_BYTES, READ_BYTES = 256 << 20, 8 << 20, 32
CHASES, CHASE_STEPS = 32, 30_000  # each thread keeps CHASES reads in flight
COUNTERS, COUNT_STEPS = 2048, 40_000
MATRIX_SIZE = 1536


def make_probes(device: Device) -> dict[str, Callable[[], float]]:
    random = np.random.default_rng(0)
    table = random.integers(1 << 63, size=TABLE_BYTES // 8)
    pieces = np.array_split(table, device.threads)
    copies = [np.empty_like(piece) for piece in pieces]

    def copy() -> float:
        list(device.map(lambda pair: np.copyto(*pair), zip(copies, pieces, strict=True)))
        return 2 * TABLE_BYTES

    def read(span: int) -> float:
        blocks = table[: span // 8].reshape(-1, READ_BYTES // 8)
        states = random.integers(1 << 63, size=(device.threads, CHASES))
        list(device.map(lambda own: chase(blocks, own, CHASE_STEPS), states))
        return states.size * CHASE_STEPS

    def count() -> float:
        counters = random.integers(1 << 32, size=(device.threads, COUNTERS), dtype=np.uint32)
        list(device.map(lambda own: count_bits(own, COUNT_STEPS), counters))
        return counters.size * COUNT_STEPS

    def multiply(matrix: Array) -> float:
        np.matmul(matrix, matrix)  # BLAS comes nearer the peak than a loop that numba compiles
        return 2 * MATRIX_SIZE**3

    matrix = random.random((MATRIX_SIZE, MATRIX_SIZE))
    return {
        "copy": copy,
        "random_read": functools.partial(read, TABLE_BYTES),
        "cached_read": functools.partial(read, CACHED_BYTES),
        "popcount": count,
        "float32": functools.partial(multiply, matrix.astype(np.float32)),
        "float64": functools.partial(multiply, matrix),
    }


@bare
def chase(blocks: Array, states: Array, steps: int) -> None:
    for _ in range(steps):
        for walk in range(len(states)):
            block = np.uint64(states[walk] >> 20 & (len(blocks) - 1))
            states[walk] += blocks[block, 0] ^ blocks[block, 3]


@bare
def count_bits(counters: Array, steps: int) -> None:
    for _ in range(steps):
        for place in range(len(counters)):
            counters[place] += popcount(counters[place])
