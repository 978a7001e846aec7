"""Varies where a variant's temporary arrays lie.

malloc gives every call of a process the same addresses, and their alignment can double a loop's
time. A process would then keep its good or bad luck, however many samples it took.

So between samples, at most every 10 ms, a worker allocates and frees small blocks at random. Arrays
from `setup`, and very large ones, stay where they are.
"""

import mmap
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

PERIOD_SECONDS = 0.01
# malloc and NumPy each keep up to seven freed blocks of each small size, and reuse the last first.
SMALL_SIZES, BLOCKS_PER_SIZE = range(16, 1056, 16), 8
MAX_PADDING_BYTES, PADDINGS = 32 << 10, 8  # which shift the larger blocks
MAX_OBJECT_BYTES, OBJECTS = 512, 2000  # for Python's own allocator
MAX_GAP_PAGES, MAX_STACK_FRAMES = 4096, 32


def call_in_new_layout(function: Callable[[], object]) -> None:
    """Shift the stack, the heap and later mappings, as the system does for a new program.

    Forked processes would otherwise share their luck, and their spread would be too small.
    """
    draw = random.Random()
    _held: list[Any] = [bytes(draw.randrange(MAX_OBJECT_BYTES)) for _ in range(OBJECTS)]
    _held += [bytearray(draw.randrange(MAX_PADDING_BYTES)) for _ in range(PADDINGS)]
    for size in SMALL_SIZES:
        _held += [np.empty(size, np.uint8) for _ in range(draw.randrange(2 * BLOCKS_PER_SIZE))]
    _held.append(mmap.mmap(-1, draw.randrange(1, MAX_GAP_PAGES) * mmap.PAGESIZE))

    calls: Iterator[Any] = iter(function, None)
    for _ in range(draw.randrange(MAX_STACK_FRAMES)):
        calls = map(id, calls)  # each takes a frame of the C stack
    next(calls)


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
