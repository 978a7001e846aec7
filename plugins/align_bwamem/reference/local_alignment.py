"""Local alignment with affine gaps, for the seed filter and for mate rescue.

Each row of the matrix is a base of the text, and each column a base of the read. Two effects of
bwa's SIMD code show in its results. The read is padded, to a whole number of equal *blocks*, with
columns that score 0. And if an insertion costs nothing to open, it is cut where it enters a block:
it raises that cell for the diagonal step to the next row, but neither goes on nor opens a gap.
"""

import numpy as np

from align_bwamem.options import AMBIGUOUS_PENALTY, Scoring
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS


@jit
def pair_score(scoring: Scoring, read_base: int, base: int) -> int:
    if read_base == AMBIGUOUS:
        return -AMBIGUOUS_PENALTY
    return scoring.match if read_base == base else -scoring.mismatch


@jit
def row_maxima(scoring: Scoring, query: Array, text: Array, blocks: int) -> tuple[Array, Array]:
    """Each row's best score, and the first column that has it."""
    block = -(-len(query) // blocks)
    cells, deletions = np.zeros(block * blocks, np.int64), np.zeros(block * blocks, np.int64)
    maxima, columns = np.zeros(len(text), np.int64), np.zeros(len(text), np.int64)
    for row in range(len(text)):
        diagonal = insertion = 0
        for column in range(block * blocks):
            pair = pair_score(scoring, query[column], text[row]) if column < len(query) else 0
            entering = insertion
            if scoring.insertion_open == 0 and column % block == 0:
                insertion = 0
            cell = max(0, diagonal + pair, deletions[column], insertion)
            diagonal, cells[column] = cells[column], max(cell, entering)
            deletions[column] = max(deletions[column], cell - scoring.deletion_open)
            deletions[column] -= scoring.deletion_extend
            insertion = max(insertion, cell - scoring.insertion_open) - scoring.insertion_extend
            if cell > maxima[row]:
                maxima[row], columns[row] = cell, column
    return maxima, columns
