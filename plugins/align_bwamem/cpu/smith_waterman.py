"""Banded extension of one side of a seed. `kernels/banded.h` explains the two shortcuts.

A row of the matrix is a base of the text, and is computed 16 columns at a time. Gaps open only
from a paired cell, so a row's insertions are a running maximum over its paired cells.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.cpu.fm_index import Text, text_base
from align_bwamem.cpu.scoring import pair_score
from align_bwamem.options import AMBIGUOUS_PENALTY, Scoring
from hetbench import Array, lanes
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

LANES = 16


class Side(NamedTuple):
    """The bases that follow a seed in one direction, which `step` gives as 1 or -1."""

    first: int  # in the read
    length: int
    text_first: int
    text_length: int
    step: int
    start: int  # the score so far
    clip: int


class Reach(NamedTuple):
    bases: int
    text_bases: int
    best: int
    gain: int
    drift: int  # how far from the diagonal a new best was ever found


class Columns(NamedTuple):
    """Column j is at LANES + j, so that a row has a vector before its first."""

    numbers: Array
    bases: Array
    mismatches: Array  # the score for a text base other than the column's
    cells: Array
    deletions: Array


def make_columns(scoring: Scoring, longest: int) -> Columns:
    """Room for a read of that length, in 16-bit numbers if every score fits them."""
    highest = scoring.match * longest + (LANES + 2) * max(scoring[:6])
    size = (longest // LANES + 3) * LANES
    memory = np.empty(
        len(Columns._fields) * size + LANES, np.int16 if highest < 2**15 else np.int32
    )
    skipped = -memory.ctypes.data // memory.itemsize % LANES
    columns = Columns(*memory[skipped : skipped - LANES].reshape(-1, size))
    columns.numbers[:] = np.arange(-LANES, size - LANES)
    return columns


@inline
def without_gaps(text: Text, scoring: Scoring, read: Array, side: Side) -> tuple[bool, Reach]:
    """Whether the diagonal loses less than any gap would, and if so its reach."""
    limit = min(
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
        side.start,
        scoring.z_drop or side.start,
    )
    loss = limit * (side.text_length < side.length)
    score = best = side.start
    done = best_length = 0
    while loss < limit and done < side.length:
        base = text_base(text, side.text_first + side.step * done)
        pair = pair_score(scoring, read[np.uint64(side.first + side.step * done)], base)
        score, loss, done = score + pair, loss + scoring.match - pair, done + 1
        if score > best:
            best, best_length = score, done
    return loss < limit, _reach(side, best, best_length, best_length, score, side.length, 0)


@bare
def extend(
    text: Text, scoring: Scoring, read: Array, side: Side, band: int, columns: Columns
) -> Reach:
    length, cells = side.length, columns.cells[LANES:]
    budget = scoring.match * length + side.clip
    band = min(
        band,
        max(int((budget - scoring.insertion_open) / scoring.insertion_extend), 0) + 1,
        max(int((budget - scoring.deletion_open) / scoring.deletion_extend), 0) + 1,
    )
    low, high = 0, min(length, band + 1)
    _prepare(scoring, read, side, high, columns)
    reached, perfect = high, side.start + scoring.match * length
    late_border = _top_border(scoring, side, band + 1) + scoring.match * (length - band - 2)
    best, best_rows, best_columns, drift = side.start, 0, 0, 0
    at_end = end_rows = 0
    for row in range(side.text_length):
        low, high = max(low, row - band), min(high, row + band + 1, length)
        deleted = scoring.deletion_open + scoring.deletion_extend * (row - length + 1)
        needed = max(at_end, best - side.clip + 1)
        if low >= high or (row >= length and max(perfect - deleted, late_border) < needed):
            break
        if high > reached + 1:
            cells[high - 2] = max(_top_border(scoring, side, high - 2), 0)
        reached = max(reached, high)
        base = text_base(text, side.text_first + side.step * row)
        peak, peak_columns = _fill_row(scoring, columns, base, low, high)
        border = side.start - scoring.deletion_open - (row + 1) * scoring.deletion_extend
        border = max(border, 0) * (low == 0)
        columns.cells[low // LANES * LANES + LANES - 1] = border

        if high == length and cells[length - 1] >= at_end:
            at_end, end_rows = cells[length - 1], row + 1
        if peak == 0:
            break
        if peak > best:
            best, best_rows, best_columns = peak, row + 1, peak_columns
            drift = max(drift, abs(peak_columns - row - 1))
        elif scoring.z_drop:
            skew = (row + 1 - best_rows) - (peak_columns - best_columns)
            gap = max(skew * scoring.deletion_extend, -skew * scoring.insertion_extend)
            if best - peak - gap > scoring.z_drop:
                break

        while not border and not cells[np.uint64(low)]:
            low += 1
        while not cells[np.uint64(high - 1)]:
            high -= 1
        high += 2
    return _reach(side, best, best_columns, best_rows, at_end, end_rows, drift)


@inline
def _reach(
    side: Side, best: int, columns: int, rows: int, at_end: int, end_rows: int, drift: int
) -> Reach:
    if at_end > 0 and at_end > best - side.clip:
        return Reach(side.length, end_rows, best, at_end - side.start, drift)
    return Reach(columns, rows, best, best - side.start, drift)


@inline
def _top_border(scoring: Scoring, side: Side, column: int) -> int:
    return side.start - scoring.insertion_open - (column + 1) * scoring.insertion_extend


@inline
def _prepare(scoring: Scoring, read: Array, side: Side, high: int, columns: Columns) -> None:
    """Lay out the read's bases, and the top border as far as the first row reads it."""
    for column in range(side.length):
        base, place = read[np.uint64(side.first + side.step * column)], np.uint64(LANES + column)
        columns.bases[place] = base
        columns.mismatches[place] = -AMBIGUOUS_PENALTY if base == AMBIGUOUS else -scoring.mismatch
        columns.cells[place] = max(_top_border(scoring, side, column), 0) * (column < high - 1)
        columns.deletions[place] = 0
    columns.cells[LANES - 1] = side.start


@inline
def _fill_row(
    scoring: Scoring, columns: Columns, base: int, low: int, high: int
) -> tuple[int, int]:
    """Return the row's greatest cell, and the columns up to the last one that has it."""
    first = low // LANES * LANES + LANES
    element = columns.cells.dtype.type
    zero = carried = peaks = peak_at = lanes.splat(element(0), LANES)
    slope = lanes.multiply(lanes.load(columns.numbers, LANES, LANES), scoring.insertion_extend)
    inserting = lanes.add(slope, scoring.insertion_open)
    before = lanes.splat(columns.cells[first - 1], LANES)
    for place in range(first, LANES + high, LANES):
        numbers = lanes.load(columns.numbers, place, LANES)
        inside = lanes.both(lanes.greater(numbers, low - 1), lanes.less(numbers, high))
        above = lanes.load(columns.cells, place, LANES)
        diagonal, before = lanes.follow(before, above), above
        matches = lanes.equal(lanes.load(columns.bases, place, LANES), base)
        pairs = lanes.both(matches, scoring.match + scoring.mismatch)
        pairs = lanes.add(pairs, lanes.load(columns.mismatches, place, LANES))
        paired = lanes.maximum(lanes.add(diagonal, pairs), zero)
        paired = lanes.both(paired, lanes.both(inside, lanes.greater(diagonal, zero)))
        deletions = lanes.both(lanes.load(columns.deletions, place, LANES), inside)

        opened = lanes.maximum(lanes.running_maximum(lanes.add(paired, slope)), carried)
        carried = lanes.subtract(lanes.last_everywhere(opened), LANES * scoring.insertion_extend)
        insertions = lanes.both(lanes.subtract(opened, inserting), inside)
        cells = lanes.maximum(lanes.maximum(paired, deletions), insertions)
        lanes.store(columns.cells, place, cells)
        deletions = lanes.maximum(deletions, lanes.subtract(paired, scoring.deletion_open))
        deletions = lanes.maximum(lanes.subtract(deletions, scoring.deletion_extend), zero)
        lanes.store(columns.deletions, place, deletions)

        peaks = lanes.maximum(peaks, cells)
        peak_at = lanes.maximum(peak_at, lanes.both(numbers, lanes.equal(cells, peaks)))
    peak = lanes.greatest(peaks)
    return peak, lanes.greatest(lanes.both(peak_at, lanes.equal(peaks, peak))) + 1
