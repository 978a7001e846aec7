"""The local alignment of mate rescue, with SIMD. reference/local_alignment.py defines it.

The read is striped, as by Farrar (Bioinformatics 23, 2007): each lane has a run of consecutive
columns, and a row takes one step for each column of a run.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.cpu.scoring import pair_score
from align_bwamem.index.genome import forward_base
from align_bwamem.options import Scoring
from align_bwamem.postprocess.hits import PackedGenome
from hetbench import Array, lanes
from hetbench.jit import bare, inline

LANES = 16
BEYOND_READ = -16_000  # the score of a column past the padding
# These are the structs of kernels/mate_search.h, which describes their fields.
SEARCH = np.dtype(
    [("first_base", np.int64), ("window_begin", np.int64)]
    + [(name, np.int32) for name in ("length", "rows", "is_reverse", "blocks")]
)
MATCH = np.dtype(
    [(name, np.int32) for name in ("score", "tandem_score", "begin", "end", "first_row", "end_row")]
)


class Matrix(NamedTuple):
    """The working arrays of a search. Column j is in step j % steps, at lane j // steps."""

    profile: Array  # for each base of the text, its score against each column
    cells: Array  # the best score of each cell of the row (H)
    deletions: Array  # the best score that enters the next row in a deletion (E)
    best_cells: Array  # `cells` of the best row so far
    lane_numbers: Array
    maxima: Array  # of each row, or 0 if that is below the threshold


class _Pass(NamedTuple):
    """As in kernels/mate_search.h."""

    length: int
    rows: int
    flipped_rows: int
    threshold: int  # the least score that matters. A flipped pass stops at the first row with it


def make_matrix(scoring: Scoring, max_length: int, max_rows: int) -> Matrix:
    """For reads of up to `max_length` bases, of 16-bit integers if every score fits."""
    size = (max_length // LANES + 1) * LANES * (1 if scoring.insertion_open else 2)  # for 8 blocks
    highest = (scoring.match + scoring.insertion_extend) * size
    memory = np.empty(7 * size + LANES, np.int16 if highest < 2**15 else np.int32)
    rows = memory[-memory.ctypes.data // memory.itemsize % LANES :][: 7 * size].reshape(7, size)
    numbers = np.arange(LANES, dtype=memory.dtype)
    return Matrix(rows[:4], rows[4], rows[5], rows[6], numbers, np.empty(max_rows, np.int32))


@bare
def search_mate(
    genome: PackedGenome,
    scoring: Scoring,
    min_score: int,
    query: Array,
    search: np.void,
    matrix: Matrix,
    match: np.void,
) -> None:
    """Fill in `match`. `query` is the read as it is searched."""
    rows, match["score"] = int(np.int64(search["rows"])), 0
    one_pass = _Pass(len(query), rows, 0, min_score)
    score, end, end_row = _fill_rows(genome, scoring, query, search, one_pass, matrix)
    if score < min_score:
        return
    match["tandem_score"] = _tandem_score(scoring, matrix.maxima[:rows], score, end_row - 1)
    one_pass = _Pass(end, rows, end_row, score)
    again, length, row_count = _fill_rows(genome, scoring, query, search, one_pass, matrix)
    if again == score:
        match["score"], match["begin"], match["end"] = score, end - length, end
        match["first_row"], match["end_row"] = end_row - row_count, end_row


@inline
def _tandem_score(scoring: Scoring, maxima: Array, score: int, last_row: int) -> int:
    """The highest peak among the rows' scores that is not near the match's last row, or -1."""
    reach, tandem, peak, peak_row = -(-score // scoring.match), -1, -1, -2
    for row in range(len(maxima)):
        if maxima[row] and row != peak_row + 1:
            tandem = max(tandem, peak) if abs(peak_row - last_row) > reach else tandem
            peak, peak_row = maxima[row], row
        elif maxima[row] > max(peak, 0):
            peak, peak_row = maxima[row], row
    return max(tandem, peak) if abs(peak_row - last_row) > reach else tandem


@bare
def _fill_rows(
    genome: PackedGenome,
    scoring: Scoring,
    query: Array,
    search: np.void,
    one_pass: _Pass,
    matrix: Matrix,
) -> tuple[int, int, int]:
    """The best score, and the numbers of columns and of rows up to its first cell."""
    length, flipped_rows = one_pass.length, one_pass.flipped_rows
    block = -(-length // search["blocks"])
    padded = block * search["blocks"]
    steps = -(-padded // LANES) if scoring.insertion_open else block  # lanes cut as blocks do
    for column in range(steps * LANES):
        slot = column % steps * LANES + column // steps
        matrix.cells[slot] = matrix.deletions[slot] = 0
        for base in range(4):
            matrix.profile[base, slot] = 0 if column < padded else BEYOND_READ
            if column < length:
                code = query[length - 1 - column if flipped_rows else column]
                matrix.profile[base, slot] = pair_score(scoring, code, base)
    best = best_rows = 0
    for row in range(one_pass.rows if length else 0):
        position = search["window_begin"] + (flipped_rows - 1 - row if row < flipped_rows else row)
        forward = min(position, 2 * genome.bounds[-1] - 1 - position)
        base = forward_base(genome.packed, forward) ^ 3 * (forward != position)
        matrix.maxima[row] = highest = _fill_row(scoring, matrix, base, steps, one_pass.threshold)
        if highest > best:
            best, best_rows = highest, row + 1
            for slot in range(0, steps * LANES, LANES):
                lanes.store(matrix.best_cells, slot, lanes.load(matrix.cells, slot, LANES))
            if flipped_rows:
                break
    for column in range(length if best else 0):
        if matrix.best_cells[column % steps * LANES + column // steps] == best:
            return best, column + 1, best_rows
    return 0, 0, 0


@inline
def _fill_row(scoring: Scoring, matrix: Matrix, base: int, steps: int, threshold: int) -> int:
    """Compute the next row. Return its maximum, or 0 if that is below the threshold."""
    profile, extend = matrix.profile[base], scoring.insertion_extend
    zero = insertions = maxima = lanes.splat(matrix.cells.dtype.type(0), LANES)
    diagonals = lanes.follow(zero, lanes.load(matrix.cells, (steps - 1) * LANES, LANES))
    for slot in range(0, steps * LANES, LANES):
        deletions = lanes.load(matrix.deletions, slot, LANES)
        cells = lanes.maximum(lanes.add(diagonals, lanes.load(profile, slot, LANES)), deletions)
        maxima = lanes.maximum(maxima, cells)
        opened = lanes.subtract(cells, scoring.insertion_open)
        cells, diagonals = lanes.maximum(cells, insertions), lanes.load(matrix.cells, slot, LANES)
        lanes.store(matrix.cells, slot, cells)
        deletions = lanes.maximum(deletions, lanes.subtract(cells, scoring.deletion_open))
        deletions = lanes.maximum(lanes.subtract(deletions, scoring.deletion_extend), zero)
        lanes.store(matrix.deletions, slot, deletions)
        insertions = lanes.subtract(lanes.maximum(insertions, opened), extend)
    if lanes.to_bits(lanes.greater(insertions, zero)):  # some go on into the next lanes
        insertions = lanes.follow(zero, insertions)
        if scoring.insertion_open:
            slope = lanes.multiply(lanes.load(matrix.lane_numbers, 0, LANES), steps * extend)
            insertions = lanes.subtract(lanes.running_maximum(lanes.add(insertions, slope)), slope)
        for slot in range(0, steps * LANES if scoring.insertion_open else 1, LANES):
            cells = lanes.maximum(lanes.load(matrix.cells, slot, LANES), insertions)
            lanes.store(matrix.cells, slot, cells)
            insertions = lanes.subtract(insertions, extend)
    highest = lanes.greatest(maxima)
    return int(highest) if highest >= threshold else 0
