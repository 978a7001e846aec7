"""Banded Smith-Waterman extension of one side of a seed, a cell at a time.

Rows are bases of the text, and columns are bases of the read.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import Scoring
from align_bwamem.reference.chain_filter import pair_score
from hetbench import Array
from hetbench.jit import jit


class Reach(NamedTuple):
    bases: int  # of the read
    text_bases: int
    best: int
    gain: int
    drift: int  # how far from the diagonal a new best was ever found


@jit
def extend_side(
    scoring: Scoring, piece: Array, text: list[int], start: int, band: int, clip: int
) -> Reach:
    length, budget = len(piece), scoring.match * len(piece) + clip
    band = min(
        band,
        max(1, int((budget - scoring.insertion_open) / scoring.insertion_extend + 1)),
        max(1, int((budget - scoring.deletion_open) / scoring.deletion_extend + 1)),
    )
    # For each column: the cell above and to its left, and the deletion that enters it. A column
    # that no row has reached yet still holds the top border, as in bwa.
    diagonals, deletions = np.zeros(length + 1, np.int64), np.zeros(length + 1, np.int64)
    diagonals[0] = start
    for column in range(1, length + 1):
        cost = scoring.insertion_open + column * scoring.insertion_extend
        diagonals[column] = max(0, start - cost)
    best, best_row, best_column, drift = start, -1, -1, 0
    at_end, end_row = -1, -1
    low, high = 0, length
    for row in range(len(text)):
        low, high = max(low, row - band), min(high, row + band + 1, length)
        if low >= high:
            break
        border = start - scoring.deletion_open - (row + 1) * scoring.deletion_extend
        cell = max(0, border) if low == 0 else 0
        peak, peak_column, insertion = 0, -1, 0
        for column in range(low, high):
            paired = diagonals[column]
            if paired > 0:
                paired += pair_score(scoring, piece[column], text[row])
            diagonals[column] = cell
            cell = max(paired, deletions[column], insertion)
            if cell >= peak:
                peak, peak_column = cell, column
            deletion = max(deletions[column], paired - scoring.deletion_open)
            deletions[column] = max(0, deletion - scoring.deletion_extend)
            insertion = max(insertion, paired - scoring.insertion_open)
            insertion = max(0, insertion - scoring.insertion_extend)
        diagonals[high], deletions[high] = cell, 0

        if high == length and cell >= at_end:
            at_end, end_row = cell, row
        if peak == 0:
            break
        if peak > best:
            best, best_row, best_column = peak, row, peak_column
            drift = max(drift, abs(peak_column - row))
        elif scoring.z_drop > 0:
            skew = (row - best_row) - (peak_column - best_column)
            extension = scoring.deletion_extend if skew > 0 else scoring.insertion_extend
            if best - peak - abs(skew) * extension > scoring.z_drop:
                break

        while diagonals[low] == 0 and deletions[low] == 0:
            low += 1
        while diagonals[high] == 0 and deletions[high] == 0:
            high -= 1
        high += 2
    if at_end > 0 and at_end > best - clip:
        return Reach(length, end_row + 1, best, at_end - start, drift)
    return Reach(best_column + 1, best_row + 1, best, best - start, drift)
