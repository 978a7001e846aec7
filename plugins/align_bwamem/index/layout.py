"""The FM-index as bwa lays it out.

The text is the genome followed by its reverse complement. Its suffixes, the empty one first, are
the rows. The BWT is the base before each row's suffix, less the `primary` row, which has none.

`bwt` has a block of sixteen 32-bit words for each 128 symbols; the last block is cut short, and
four more counts end the array:

    | A, C, G and T before this block, 64 bits each | 8 words of 16 symbols, the first highest |

`samples` holds the text positions of rows 32, 64, 96 and so on.
"""

from dataclasses import dataclass

from align_bwamem.index.genome import Genome
from hetbench import Array

BLOCK_SYMBOLS = 128
BLOCK_WORDS = 16
COUNT_WORDS = 8
WORD_SYMBOLS = 16
SAMPLE_STEP = 32


@dataclass(frozen=True, eq=False)
class Index:
    """`smaller[x]` counts the text's bases below x, so `smaller[4]` is its length."""

    genome: Genome
    primary: int
    smaller: Array
    bwt: Array
    samples: Array
    sample_step: int = SAMPLE_STEP


def bwt_words(text_length: int) -> int:
    blocks = -(-text_length // BLOCK_SYMBOLS)
    return (blocks + 1) * COUNT_WORDS + -(-text_length // WORD_SYMBOLS)
