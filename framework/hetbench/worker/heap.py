"""Varies where a variant's temporary arrays lie.

malloc gives every call of a process the same addresses, and their alignment can double a loop's
time. A process would then keep its good or bad luck, however many samples it took.
"""

import random
import time

import numpy as np

PERIOD_SECONDS = 0.01
# malloc and NumPy each keep up to seven freed blocks of each small size, and reuse the last first.
SMALL_SIZES, BLOCKS_PER_SIZE = range(16, 1056, 16), 8
MAX_PADDING_BYTES, PADDINGS = 32 << 10, 8  # which shift the larger blocks


class HeapShuffler:
    def __init__(self) -> None:
        self._random = random.Random()
        self._blocks: list[object] = []
        self._last = time.monotonic()

    def shuffle_if_due(self) -> None:
        if time.monotonic() - self._last < PERIOD_SECONDS:
            return
        paddings = (self._random.randrange(MAX_PADDING_BYTES) for _ in range(PADDINGS))
        sizes = [*list(SMALL_SIZES) * BLOCKS_PER_SIZE, *paddings]
        self._random.shuffle(sizes)
        self._blocks += [np.empty(size, np.uint8) for size in sizes]
        self._random.shuffle(self._blocks)
        del self._blocks[len(sizes) :]
        self._last = time.monotonic()
