"""Counting and locating patterns in the FM-index."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.layout import BLOCK_SYMBOLS, BLOCK_WORDS, COUNT_WORDS, WORD_SYMBOLS
from hetbench import Array, Problem
from hetbench.jit import bare, inline, popcount

LOW_BITS = 0x55555555


class FmIndex(NamedTuple):
    """The arrays of bwa's index, which `index/layout.py` describes."""

    bwt: Array
    smaller: Array
    samples: Array
    primary: int
    sample_step: int


class Interval(NamedTuple):
    """The bidirectional SA interval of a pattern."""

    row: int  # the first row whose suffix starts with the pattern
    reverse_row: int  # the same for the pattern's reverse complement
    size: int  # the number of occurrences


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
    """Occ: how many of the BWT's symbols before this row are A, C, G and T."""
    symbols = row - (row > index.primary)
    if symbols == index.smaller[4]:
        totals = index.smaller
        return totals[1], totals[2] - totals[1], totals[3] - totals[2], totals[4] - totals[3]
    block, offset = symbols // BLOCK_SYMBOLS * BLOCK_WORDS, symbols % BLOCK_SYMBOLS
    c = stored_count(index, block + 2)
    g = stored_count(index, block + 4)
    t = stored_count(index, block + 6)
    for first in range(0, offset, WORD_SYMBOLS):
        word = int(np.int64(index.bwt[block + COUNT_WORDS + first // WORD_SYMBOLS]))
        word >>= 2 * max(first + WORD_SYMBOLS - offset, 0)
        low, high = word & LOW_BITS, word >> 1 & LOW_BITS
        c += popcount(low & ~high)
        g += popcount(high & ~low)
        t += popcount(low & high)
    return symbols - c - g - t, c, g, t


@inline
def stored_count(index: FmIndex, word: int) -> int:
    """The 64-bit count that starts at this word of the BWT."""
    return int(np.int64(index.bwt[word]) | np.int64(index.bwt[word + 1]) << 32)


@bare
def all_rows(index: FmIndex) -> Interval:
    """The interval of the empty pattern."""
    return Interval(0, 0, index.smaller[4] + 1)


@bare
def prepend_base(index: FmIndex, interval: Interval, base: int) -> Interval:
    """The interval of a pattern with `base` put in front of it."""
    before, after = ranks(index, interval.row), ranks(index, interval.row + interval.size)
    # The reverse complement's rows are in order of what follows it: the end of the text, and then
    # A, C, G and T, which are the complements of T, G, C and A in front of the pattern.
    reverse_row = interval.reverse_row + (
        interval.row <= index.primary < interval.row + interval.size
    )
    for greater in range(base + 1, 4):
        reverse_row += after[greater] - before[greater]
    return Interval(index.smaller[base] + 1 + before[base], reverse_row, after[base] - before[base])


@bare
def append_base(index: FmIndex, interval: Interval, base: int) -> Interval:
    """The interval of a pattern with `base` put after it."""
    reverse = prepend_base(
        index, Interval(interval.reverse_row, interval.row, interval.size), 3 - base
    )
    return Interval(reverse.reverse_row, reverse.row, reverse.size)


@bare
def locate(index: FmIndex, row: int) -> int:
    """The text position of a row's suffix, found by LF-mapping until a sampled row is reached."""
    steps = 0
    while row != index.primary and row % index.sample_step:
        symbol = row - (row > index.primary)
        block, offset = symbol // BLOCK_SYMBOLS * BLOCK_WORDS, symbol % BLOCK_SYMBOLS
        word = index.bwt[block + COUNT_WORDS + offset // WORD_SYMBOLS]
        base = word >> (30 - 2 * (offset % WORD_SYMBOLS)) & 3
        row = index.smaller[base] + 1 + ranks(index, row)[base]
        steps += 1
    return steps + (0 if row == index.primary else index.samples[row // index.sample_step - 1])
