"""Counting and locating patterns in the FM-index."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.layout import BLOCK_SYMBOLS, BLOCK_WORDS, COUNT_WORDS, WORD_SYMBOLS
from hetbench import Array, Problem
from hetbench.jit import bare, inline, popcount

LOW_BITS = 0x55555555


class FmIndex(NamedTuple):
    bwt: Array
    smaller: Array
    samples: Array
    primary: int
    sample_step: int


class Interval(NamedTuple):
    """A pattern's first row, its reverse complement's first row, and how many each has."""

    row: int
    mirror_row: int
    size: int


def from_problem(problem: Problem) -> FmIndex:
    arrays, params = problem.arrays, problem.params
    return FmIndex(
        arrays["bwt"],
        arrays["smaller"],
        arrays["samples"],
        params["primary"],
        params["sample_step"],
    )


@inline
def ranks(index: FmIndex, row: int) -> tuple[int, int, int, int]:
    """How many of the rows before this one hold A, C, G and T."""
    symbols = row - (row > index.primary)
    if symbols == index.smaller[4]:
        totals = index.smaller
        return totals[1], totals[2] - totals[1], totals[3] - totals[2], totals[4] - totals[3]
    block, inside = symbols // BLOCK_SYMBOLS * BLOCK_WORDS, symbols % BLOCK_SYMBOLS
    c, g, t = stored(index, block + 2), stored(index, block + 4), stored(index, block + 6)
    for first in range(0, inside, WORD_SYMBOLS):
        word = int(np.int64(index.bwt[block + COUNT_WORDS + first // WORD_SYMBOLS]))
        word >>= 2 * max(first + WORD_SYMBOLS - inside, 0)
        low, high = word & LOW_BITS, word >> 1 & LOW_BITS
        c += popcount(low & ~high)
        g += popcount(high & ~low)
        t += popcount(low & high)
    return symbols - c - g - t, c, g, t


@inline
def stored(index: FmIndex, word: int) -> int:
    return int(np.int64(index.bwt[word]) | np.int64(index.bwt[word + 1]) << 32)


@bare
def all_rows(index: FmIndex) -> Interval:
    """The interval of the empty pattern."""
    return Interval(0, 0, index.smaller[4] + 1)


@bare
def prepend(index: FmIndex, interval: Interval, base: int) -> Interval:
    before, after = ranks(index, interval.row), ranks(index, interval.row + interval.size)
    # The mirror's rows are first the one that ends the text, then those followed by A, C, G, T.
    mirror_row = interval.mirror_row + (
        interval.row <= index.primary < interval.row + interval.size
    )
    for greater in range(base + 1, 4):
        mirror_row += after[greater] - before[greater]
    return Interval(index.smaller[base] + 1 + before[base], mirror_row, after[base] - before[base])


@bare
def append(index: FmIndex, interval: Interval, base: int) -> Interval:
    mirror = prepend(index, Interval(interval.mirror_row, interval.row, interval.size), 3 - base)
    return Interval(mirror.mirror_row, mirror.row, mirror.size)


@bare
def locate(index: FmIndex, row: int) -> int:
    """The text position of a row, found by walking back through the text to a sampled one."""
    steps = 0
    while row != index.primary and row % index.sample_step:
        symbol = row - (row > index.primary)
        block, inside = symbol // BLOCK_SYMBOLS * BLOCK_WORDS, symbol % BLOCK_SYMBOLS
        word = index.bwt[block + COUNT_WORDS + inside // WORD_SYMBOLS]
        base = word >> (30 - 2 * (inside % WORD_SYMBOLS)) & 3
        row = index.smaller[base] + 1 + ranks(index, row)[base]
        steps += 1
    return steps + (0 if row == index.primary else index.samples[row // index.sample_step - 1])
