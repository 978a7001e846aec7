"""Banded Smith-Waterman extension of one side of a seed, with SIMD.

Each row of the matrix is a base of the text, and each column a base of the read. A row is computed
16 columns at a time. That is possible because, as in bwa, a gap opens only after a match or
mismatch, so the scores of a row's insertions are a running maximum over its diagonal moves.

`kernels/smith_waterman.h` explains the two shortcuts: no matrix for a side that cannot gain from a
gap, and an early end once no further row can matter.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.common.scoring import pair_score
from align_bwamem.cpu.fm_index import Text, text_base
from align_bwamem.options import AMBIGUOUS_PENALTY, Scoring
from hetbench import Array, lanes
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

LANES = 16


class Side(NamedTuple):
    """The bases on one side of a seed, in the order in which extension meets them."""

    read_first: int  # the read position next to the seed
    length: int
    text_first: int  # the text position next to the seed
    text_length: int
    step: int  # -1 on the left side, 1 on the right
    start_score: int
    clip_penalty: int


class SideResult(NamedTuple):
    read_bases: int  # how far the alignment extends
    text_bases: int
    best_score: int  # of any cell
    gain: int  # what the extension adds to the alignment's score
    max_offset: int  # the furthest from the diagonal that a new best score was found


class Columns(NamedTuple):
    """One row of the matrix. Column j is at LANES + j, which leaves a vector before column 0."""

    numbers: Array  # j itself
    bases: Array
    mismatches: Array  # the score against a text base other than the column's
    cells: Array  # the best score of each cell (H)
    deletions: Array  # the best score that enters the next row in a deletion (E)


def make_columns(scoring: Scoring, max_length: int) -> Columns:
    """Columns for reads of up to `max_length` bases, of 16-bit integers if every score fits."""
    gap_open = max(scoring.deletion_open, scoring.insertion_open)
    gap_extend = max(scoring.deletion_extend, scoring.insertion_extend)
    max_step = max(scoring.match, scoring.mismatch, gap_open, gap_extend)
    highest = scoring.match * max_length + (LANES + 2) * max_step
    size = (max_length // LANES + 3) * LANES
    memory = np.empty(
        len(Columns._fields) * size + LANES, np.int16 if highest < 2**15 else np.int32
    )
    padding = -memory.ctypes.data // memory.itemsize % LANES
    columns = Columns(*memory[padding : padding - LANES].reshape(-1, size))
    columns.numbers[:] = np.arange(-LANES, size - LANES)
    return columns


@inline
def extend_ungapped(
    text: Text, scoring: Scoring, read: Array, side: Side
) -> tuple[bool, SideResult]:
    """Whether mismatches on the diagonal cost less than any gap, and if so the side's result."""
    limit = min(
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
        side.start_score,
        scoring.z_drop or side.start_score,
    )
    loss = limit * (side.text_length < side.length)
    score = best = side.start_score
    done = best_length = 0
    while loss < limit and done < side.length:
        base = text_base(text, side.text_first + side.step * done)
        pair = pair_score(scoring, read[np.uint64(side.read_first + side.step * done)], base)
        score, loss, done = score + pair, loss + scoring.match - pair, done + 1
        if score > best:
            best, best_length = score, done
    return loss < limit, _clip_or_reach_end(
        side, best, best_length, best_length, score, side.length, 0
    )


@bare
def extend_banded(
    text: Text, scoring: Scoring, read: Array, side: Side, band: int, columns: Columns
) -> SideResult:
    """Extend one side of a seed by dynamic programming, within a band and with bwa's z-drop."""
    length, cells = side.length, columns.cells[LANES:]
    budget = scoring.match * length + side.clip_penalty
    band = min(
        band,
        max(int((budget - scoring.insertion_open) / scoring.insertion_extend), 0) + 1,
        max(int((budget - scoring.deletion_open) / scoring.deletion_extend), 0) + 1,
    )
    low, high = 0, min(length, band + 1)
    _prepare(scoring, read, side, high, columns)
    max_high, perfect_score = high, side.start_score + scoring.match * length
    # The best that a path could score if it left the top border beyond the first row's band.
    border_bound = _top_border(scoring, side, band + 1) + scoring.match * (length - band - 2)
    best, best_rows, best_columns, max_offset = side.start_score, 0, 0, 0
    end_score = end_rows = 0
    for row in range(side.text_length):
        low, high = max(low, row - band), min(high, row + band + 1, length)
        deletion_cost = scoring.deletion_open + scoring.deletion_extend * (row - length + 1)
        needed = max(end_score, best - side.clip_penalty + 1)
        if low >= high or (
            row >= length and max(perfect_score - deletion_cost, border_bound) < needed
        ):
            break
        if high > max_high + 1:  # as in bwa, a column that no row has reached holds the top border
            cells[high - 2] = max(_top_border(scoring, side, high - 2), 0)
        max_high = max(max_high, high)
        base = text_base(text, side.text_first + side.step * row)
        row_max, row_max_columns = _fill_row(scoring, columns, base, low, high)
        border = side.start_score - scoring.deletion_open - (row + 1) * scoring.deletion_extend
        border = max(border, 0) * (low == 0)
        columns.cells[low // LANES * LANES + LANES - 1] = border

        if high == length and cells[length - 1] >= end_score:
            end_score, end_rows = cells[length - 1], row + 1
        if row_max == 0:
            break
        if row_max > best:
            best, best_rows, best_columns = row_max, row + 1, row_max_columns
            max_offset = max(max_offset, abs(row_max_columns - row - 1))
        elif scoring.z_drop:
            off_diagonal = (row + 1 - best_rows) - (row_max_columns - best_columns)
            gap = max(
                off_diagonal * scoring.deletion_extend, -off_diagonal * scoring.insertion_extend
            )
            if best - row_max - gap > scoring.z_drop:
                break

        # The next row covers only the columns that can still score above 0.
        while not border and not cells[np.uint64(low)]:
            low += 1
        while not cells[np.uint64(high - 1)]:
            high -= 1
        high += 2
    return _clip_or_reach_end(side, best, best_columns, best_rows, end_score, end_rows, max_offset)


@inline
def _clip_or_reach_end(
    side: Side, best: int, columns: int, rows: int, end_score: int, end_rows: int, max_offset: int
) -> SideResult:
    """The side's result: up to the read's end, unless clipping at the best cell scores as well."""
    if end_score > 0 and end_score > best - side.clip_penalty:
        return SideResult(side.length, end_rows, best, end_score - side.start_score, max_offset)
    return SideResult(columns, rows, best, best - side.start_score, max_offset)


@inline
def _top_border(scoring: Scoring, side: Side, column: int) -> int:
    """The score above row 0 in this column, which is that of an insertion next to the seed."""
    return side.start_score - scoring.insertion_open - (column + 1) * scoring.insertion_extend


@inline
def _prepare(scoring: Scoring, read: Array, side: Side, high: int, columns: Columns) -> None:
    """Load the read's bases into `columns`, and the top border as far as row 0 reads it."""
    for column in range(side.length):
        base = read[np.uint64(side.read_first + side.step * column)]
        slot = np.uint64(LANES + column)
        columns.bases[slot] = base
        columns.mismatches[slot] = -AMBIGUOUS_PENALTY if base == AMBIGUOUS else -scoring.mismatch
        columns.cells[slot] = max(_top_border(scoring, side, column), 0) * (column < high - 1)
        columns.deletions[slot] = 0
    columns.cells[LANES - 1] = side.start_score


@inline
def _fill_row(
    scoring: Scoring, columns: Columns, base: int, low: int, high: int
) -> tuple[int, int]:
    """Compute columns `low` up to `high` of the next row.

    Return the row's maximum, and one more than the last column that has it.
    """
    first = low // LANES * LANES + LANES
    element = columns.cells.dtype.type
    zero = carried = maxima = maxima_columns = lanes.splat(element(0), LANES)
    slope = lanes.multiply(lanes.load(columns.numbers, LANES, LANES), scoring.insertion_extend)
    inserting = lanes.add(slope, scoring.insertion_open)
    before = lanes.splat(columns.cells[first - 1], LANES)
    for slot in range(first, LANES + high, LANES):
        numbers = lanes.load(columns.numbers, slot, LANES)
        inside = lanes.both(lanes.greater(numbers, low - 1), lanes.less(numbers, high))
        above = lanes.load(columns.cells, slot, LANES)
        diagonal, before = lanes.follow(before, above), above
        matches = lanes.equal(lanes.load(columns.bases, slot, LANES), base)
        pairs = lanes.both(matches, scoring.match + scoring.mismatch)
        pairs = lanes.add(pairs, lanes.load(columns.mismatches, slot, LANES))
        paired = lanes.maximum(lanes.add(diagonal, pairs), zero)
        paired = lanes.both(paired, lanes.both(inside, lanes.greater(diagonal, zero)))
        deletions = lanes.both(lanes.load(columns.deletions, slot, LANES), inside)

        opened = lanes.maximum(lanes.running_maximum(lanes.add(paired, slope)), carried)
        carried = lanes.subtract(lanes.last_everywhere(opened), LANES * scoring.insertion_extend)
        insertions = lanes.both(lanes.subtract(opened, inserting), inside)
        cells = lanes.maximum(lanes.maximum(paired, deletions), insertions)
        lanes.store(columns.cells, slot, cells)
        deletions = lanes.maximum(deletions, lanes.subtract(paired, scoring.deletion_open))
        deletions = lanes.maximum(lanes.subtract(deletions, scoring.deletion_extend), zero)
        lanes.store(columns.deletions, slot, deletions)

        maxima = lanes.maximum(maxima, cells)
        maxima_columns = lanes.maximum(
            maxima_columns, lanes.both(numbers, lanes.equal(cells, maxima))
        )
    row_max = lanes.greatest(maxima)
    return row_max, lanes.greatest(lanes.both(maxima_columns, lanes.equal(maxima, row_max))) + 1
