"""The FM-index as bwa lays it out.

The text is the genome followed by its reverse complement. Its suffixes in sorted order, with the
empty one first, are the rows. The BWT has the base that precedes each row's suffix. It skips the
`primary` row, whose suffix is the whole text.

`bwt` has a block of sixteen 32-bit words for each 128 symbols; the last block is cut short, and
four more counts end the array:

    | A, C, G and T before this block, 64 bits each | 8 words of 16 symbols, the first highest |

`samples` is the sampled suffix array: the text positions of rows 32, 64, 96 and so on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided

from align_bwamem.index.genome import Genome
from hetbench import Array
from hetbench.jit import bare, inline, popcount

BLOCK_SYMBOLS = 128
BLOCK_WORDS = 16
COUNT_WORDS = 8
WORD_SYMBOLS = 16
SAMPLE_STEP = 32
BLOCKS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Index:
    """A genome and its FM-index.

    `smaller` is the FM-index's C array: `smaller[x]` counts the text's bases that are less than x,
    so `smaller[4]` is the text's length.
    """

    genome: Genome
    primary: int
    smaller: Array
    bwt: Array
    samples: Array
    sample_step: int = SAMPLE_STEP
    is_alt: Array = field(default_factory=lambda: np.empty(0, np.uint8))  # by contig, or empty


def bwt_words(text_length: int) -> int:
    """The length of `bwt` for a text of this length."""
    blocks = -(-text_length // BLOCK_SYMBOLS)
    return (blocks + 1) * COUNT_WORDS + -(-text_length // WORD_SYMBOLS)


def running_counts(bwt: Array, text_length: int) -> Iterator[tuple[Array, Array]]:
    """Yield views of the counts in `bwt`, each with what its symbols say that they should be.

    The totals come last.
    """
    blocks, totals = -(-text_length // BLOCK_SYMBOLS), np.zeros(4, np.int64)
    stored = as_strided(bwt, (blocks, COUNT_WORDS), (BLOCK_WORDS * bwt.itemsize, bwt.itemsize))
    readable = as_strided(bwt, writeable=False)  # one type, and so one compilation, for any `bwt`
    for first in range(0, blocks, BLOCKS_AT_ONCE):
        counts = np.empty((min(BLOCKS_AT_ONCE, blocks - first), 4), np.int64)
        _count_blocks(readable, text_length, first, totals, counts)
        yield stored[first : first + len(counts)], counts.view(np.uint32)
    yield bwt[-COUNT_WORDS:], totals.view(np.uint32)


@inline
def count_in_block(bwt: Array, block: int, symbols: int, base: int) -> int:
    """How often a base occurs among the first `symbols` of a block."""
    count, words = 0, bwt[block * BLOCK_WORDS + COUNT_WORDS :]
    for number in range(-(-symbols // WORD_SYMBOLS)):
        equal = ~(np.int64(words[number]) ^ base * 0x55555555)
        unwanted = max((number + 1) * WORD_SYMBOLS - symbols, 0)
        count += popcount((equal & equal >> 1 & 0x55555555) >> 2 * unwanted)
    return count


@bare
def _count_blocks(bwt: Array, text_length: int, first: int, totals: Array, counts: Array) -> None:
    for block in range(first, first + len(counts)):
        symbols = min(BLOCK_SYMBOLS, text_length - block * BLOCK_SYMBOLS)
        for base in range(4):
            counts[block - first, base] = totals[base]
            totals[base] += count_in_block(bwt, block, symbols, base)
