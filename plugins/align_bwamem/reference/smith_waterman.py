"""Banded Smith-Waterman extension of one side of a seed, one cell at a time.

Each row of the matrix is a base of the text, and each column a base of the read.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import Scoring
from align_bwamem.reference.local_alignment import pair_score
from hetbench import Array
from hetbench.jit import jit


class SideResult(NamedTuple):
    read_bases: int  # how far the alignment extends
    text_bases: int
    best_score: int  # of any cell
    gain: int  # what the extension adds to the alignment's score
    max_offset: int  # the furthest from the diagonal that a new best score was found


@jit
def extend_banded(
    scoring: Scoring, query: Array, text: list[int], start_score: int, band: int, clip_penalty: int
) -> SideResult:
    """Align `query` with `text` from their starts. Both run away from the seed."""
    length, budget = len(query), scoring.match * len(query) + clip_penalty
    band = min(
        band,
        max(1, int((budget - scoring.insertion_open) / scoring.insertion_extend + 1)),
        max(1, int((budget - scoring.deletion_open) / scoring.deletion_extend + 1)),
    )
    # For each column: the cell above and to its left, and the deletion that enters it. A column
    # that no row has reached yet still holds the top border, as in bwa.
    diagonals, deletions = np.zeros(length + 1, np.int64), np.zeros(length + 1, np.int64)
    diagonals[0] = start_score
    for column in range(1, length + 1):
        cost = scoring.insertion_open + column * scoring.insertion_extend
        diagonals[column] = max(0, start_score - cost)
    best, best_row, best_column, max_offset = start_score, -1, -1, 0
    end_score, end_row = -1, -1  # the best cell that reaches the end of the query
    low, high = 0, length
    for row in range(len(text)):
        low, high = max(low, row - band), min(high, row + band + 1, length)
        if low >= high:
            break
        border = start_score - scoring.deletion_open - (row + 1) * scoring.deletion_extend
        cell = max(0, border) if low == 0 else 0
        row_max, row_max_column, insertion = 0, -1, 0
        for column in range(low, high):
            paired = diagonals[column]
            if paired > 0:
                paired += pair_score(scoring, query[column], text[row])
            diagonals[column] = cell
            cell = max(paired, deletions[column], insertion)
            if cell >= row_max:
                row_max, row_max_column = cell, column
            deletion = max(deletions[column], paired - scoring.deletion_open)
            deletions[column] = max(0, deletion - scoring.deletion_extend)
            insertion = max(insertion, paired - scoring.insertion_open)
            insertion = max(0, insertion - scoring.insertion_extend)
        diagonals[high], deletions[high] = cell, 0

        if high == length and cell >= end_score:
            end_score, end_row = cell, row
        if row_max == 0:
            break
        if row_max > best:
            best, best_row, best_column = row_max, row, row_max_column
            max_offset = max(max_offset, abs(row_max_column - row))
        elif scoring.z_drop > 0:
            off_diagonal = (row - best_row) - (row_max_column - best_column)
            gap_extend = scoring.deletion_extend if off_diagonal > 0 else scoring.insertion_extend
            if best - row_max - abs(off_diagonal) * gap_extend > scoring.z_drop:
                break

        # The next row covers only the columns that can still score above 0.
        while diagonals[low] == 0 and deletions[low] == 0:
            low += 1
        while diagonals[high] == 0 and deletions[high] == 0:
            high -= 1
        high += 2
    if end_score > 0 and end_score > best - clip_penalty:
        return SideResult(length, end_row + 1, best, end_score - start_score, max_offset)
    return SideResult(best_column + 1, best_row + 1, best, best - start_score, max_offset)
