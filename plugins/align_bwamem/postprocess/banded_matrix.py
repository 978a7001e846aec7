"""The matrix of a banded global alignment, with SIMD, and its traceback.

Each row is a base of the genome, and each column a base of the read. Lane k of a row is its column
`row - band + k`. So a cell's diagonal neighbour is in the same lane of the row above, and the cell
above it in the next lane. As in bwa, a gap opens only after a match or mismatch, which makes a
row's insertions a running maximum. A CIGAR operation is stored as `length << 2 | kind`.
"""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.options import AMBIGUOUS_PENALTY, Scoring
from hetbench import Array, lanes
from hetbench.jit import inline, jit
from hetbench.sequences import AMBIGUOUS

MATCH, DELETION, INSERTION = 0, 1, 2  # as in SAM, MATCH includes mismatches
OPERATION_LETTERS = tuple(b"MDI")
LANES = 16
_UNREACHED = -(1 << 30)
# A vector's traceback word has four groups of a bit per lane. They say that the cell's best path
# ends in a deletion, or in an insertion, and that the deletion or insertion that leaves the cell is
# extended, not opened:   | insertion extended | deletion extended | insertion | deletion |


class _Row(NamedTuple):
    numbers: Array  # k itself
    cells: Array  # the best score of each cell (H)
    deletions: Array  # the best score that enters the next row in a deletion (E)
    bases: Array  # of the whole read, after `band` others


@jit
def align_in_band(
    scoring: Scoring, query: Array, packed: Array, position: int, rows: int, band: int, cigar: Array
) -> tuple[int, int]:
    """The score and the CIGAR's length. The corners must be within the band."""
    vectors = 2 * band // LANES + 1
    size = (vectors + 1) * LANES
    moves = np.empty((rows if len(cigar) else 1, vectors), np.uint64)
    memory = np.zeros(4 * size + max(rows, len(query)) + LANES, np.int32)
    memory = memory[-np.int64(memory.ctypes.data) // 4 % LANES :]  # no vector spans cache lines
    row = _Row(memory[:size], memory[size:], memory[2 * size :], memory[3 * size :])
    for lane in range(size):
        top = -(scoring.insertion_open + (lane - band) * scoring.insertion_extend) * (lane > band)
        row.numbers[lane], row.deletions[lane] = lane, _UNREACHED
        row.cells[lane] = top if band <= lane <= 2 * band else _UNREACHED
    bases = row.bases[band:]
    for column in range(len(query)):
        bases[column] = query[column]
    for number in range(rows):
        base = forward_base(packed, position + number)
        _fill_row(scoring, row, number, base, band, moves[min(number, len(moves) - 1)])
        if number < band:  # the left border, in the column before the first
            border = scoring.deletion_open + (number + 1) * scoring.deletion_extend
            row.cells[band - number - 1] = -border
    score = int(np.int64(row.cells[len(query) - rows + band]))
    return score, _trace_back(moves, len(query), band, cigar) if len(cigar) else 0


@inline
def _fill_row(scoring: Scoring, row: _Row, number: int, base: int, band: int, moves: Array) -> None:
    carried = lanes.splat(np.int32(_UNREACHED), LANES)
    for vector in range(len(moves)):
        slot = vector * LANES
        numbers = lanes.load(row.numbers, slot, LANES)
        bases = lanes.load(row.bases, number + slot, LANES)
        inside = lanes.both(
            lanes.greater(numbers, band - number - 1), lanes.less(numbers, 2 * band + 1)
        )
        pairs = lanes.add(
            lanes.both(lanes.equal(bases, base), scoring.match + scoring.mismatch),
            lanes.both(lanes.equal(bases, AMBIGUOUS), scoring.mismatch - AMBIGUOUS_PENALTY),
        )
        paired = lanes.add(
            lanes.load(row.cells, slot, LANES), lanes.subtract(pairs, scoring.mismatch)
        )
        paired = lanes.minimum(paired, lanes.add(lanes.both(inside, 2**31 - 1), _UNREACHED))
        deletions = _shifted_down(row.deletions, slot)
        slope = lanes.multiply(numbers, scoring.insertion_extend)
        highest = lanes.maximum(lanes.running_maximum(lanes.add(paired, slope)), carried)
        insertions = lanes.subtract(
            lanes.follow(carried, highest), lanes.add(slope, scoring.insertion_open)
        )
        carried, best = lanes.last_everywhere(highest), lanes.maximum(paired, deletions)
        lanes.store(row.cells, slot, lanes.maximum(best, insertions))
        opened = lanes.subtract(paired, scoring.deletion_open)
        leaving = lanes.subtract(lanes.maximum(deletions, opened), scoring.deletion_extend)
        lanes.store(row.deletions, slot, leaving)
        moves[vector] = (
            _bits(deletions, paired, 0)
            | _bits(insertions, best, 1)
            | _bits(deletions, opened, 2)
            | _bits(insertions, lanes.subtract(paired, scoring.insertion_open), 3)
        )


@inline
def _shifted_down(scores: Array, slot: int) -> Any:
    """The vector from `slot + 1` on. Loading it from there would wait for two recent stores."""
    current, following = lanes.load(scores, slot, LANES), lanes.load(scores, slot + LANES, LANES)
    return lanes.reverse(lanes.follow(lanes.reverse(following), lanes.reverse(current)))


@inline
def _bits(one: Any, other: Any, group: int) -> Any:
    return lanes.to_bits(lanes.greater(one, other)) << np.uint64(group * LANES)


@inline
def _trace_back(moves: Array, length: int, band: int, cigar: Array) -> int:
    """Write the best path's operations into `cigar`, and return their number."""
    row, column, kind, count, operation = len(moves) - 1, length - 1, MATCH, 0, 0
    while row >= 0 or column >= 0:
        if row < 0 or column < 0:
            kind = INSERTION if row < 0 else DELETION
        else:
            lane = column - row + band
            move = int(np.int64(moves[np.uint64(row), np.uint64(lane // LANES)])) >> lane % LANES
            if kind == MATCH:
                kind = INSERTION if move >> LANES & 1 else move & 1
            elif not move >> (1 + kind) * LANES & 1:
                kind = MATCH
        if not count or operation & 3 != kind:
            operation, count = kind, count + 1
        cigar[np.uint64(count - 1)] = operation = operation + (1 << 2)
        row, column = row - (kind != INSERTION), column - (kind != DELETION)
    for slot in range(count // 2):
        cigar[slot], cigar[count - 1 - slot] = cigar[count - 1 - slot], cigar[slot]
    return count
