"""The SIMD vectors in which the CPU searches and tallies."""

import numpy as np

from hetbench import Array

LANES = 64  # bytes per vector


def aligned_zeros(size: int) -> Array:
    """Bytes that begin on a vector's boundary."""
    memory = np.zeros(size + LANES, np.uint8)
    return memory[-memory.ctypes.data % LANES :][:size]
