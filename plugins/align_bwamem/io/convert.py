"""Copies a read's bases or qualities, and converts them on the way, a SIMD vector at a time."""

from typing import Any

from hetbench import Array, lanes
from hetbench.jit import inline
from hetbench.sequences import AMBIGUOUS, BASES

WIDTH = 32
# Letters to codes, as `hetbench.sequences.encode` has them with U as T; codes to letters; codes to
# their complements. Each can be combined with REVERSED.
COPY, ENCODE, DECODE, COMPLEMENT, REVERSED = range(5)
_LETTERS, _UNKNOWN = tuple(BASES.encode()), ord("N")
# For each base, the bits that tell its letters from others. T and U differ only in the lowest.
_MASKS = (0xDF, 0xDF, 0xDF, 0xDE)


@inline
def convert(values: Array, out: Array, at: int, mode: int) -> int:
    """Write the bytes to `out` from `at` on, and return where they end.

    A loop that LLVM vectorises would leave the last 22 of 150 bytes to scalar code. Here the last
    vector overlaps the one before it.
    """
    size = len(values)
    if size < WIDTH:
        for offset in range(size):
            value = lanes.load(values, size - 1 - offset if mode & REVERSED else offset, 1)
            lanes.store(out, at + offset, _converted(value, mode))
        return at + size
    for start in range(0, size, WIDTH):
        offset = min(start, size - WIDTH)
        if mode & REVERSED:
            vector = lanes.reverse(lanes.load(values, size - WIDTH - offset, WIDTH))
        else:
            vector = lanes.load(values, offset, WIDTH)
        lanes.store(out, at + offset, _converted(vector, mode))
    return at + size


@inline
def _converted(vector: Any, mode: int) -> Any:
    kind, zeros = mode & ~REVERSED, lanes.both(vector, 0)
    if kind == COPY:
        return vector
    result = lanes.add(zeros, _UNKNOWN if kind == DECODE else AMBIGUOUS)
    for base in range(4):
        if kind == ENCODE:
            is_base = lanes.equal(lanes.both(vector, _MASKS[base]), _LETTERS[base])
            change = base - AMBIGUOUS
        else:
            change = _LETTERS[base] - _UNKNOWN if kind == DECODE else 3 - base - AMBIGUOUS
            is_base = lanes.equal(vector, base)
        result = lanes.add(result, lanes.both(is_base, change))
    return result
