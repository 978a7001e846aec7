"""The FM-index as bwa lays it out.

The text is the genome followed by its reverse complement. Its suffixes in sorted order, with the
empty one first, are the rows. The BWT has the base that precedes each row's suffix. It skips the
`primary` row, whose suffix is the whole text.

`bwt` has a block of sixteen 32-bit words for each 128 symbols; the last block is cut short, and
four more counts end the array:

    | A, C, G and T before this block, 64 bits each | 8 words of 16 symbols, the first highest |

`samples` is the sampled suffix array: the text positions of rows 32, 64, 96 and so on.
"""

from dataclasses import dataclass, field

import numpy as np

from align_bwamem.index.genome import Genome
from hetbench import Array

BLOCK_SYMBOLS = 128
BLOCK_WORDS = 16
COUNT_WORDS = 8
WORD_SYMBOLS = 16
SAMPLE_STEP = 32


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
