"""Banded global alignment of a piece of a read with the genome's forward strand.

An operation is its length above two bits for its kind.
"""

import numpy as np

from align_bwamem.cpu.scoring import longest_gap, pair_score
from align_bwamem.index.genome import forward_base
from align_bwamem.options import Scoring
from align_bwamem.postprocess.hits import Genome, Strands
from hetbench import Array
from hetbench.jit import bare, inline, jit

PAIRED, DELETED, INSERTED = 0, 1, 2
OPERATION_LETTERS = tuple(b"MDI")
# A cell's move is the kind that its best path ends in, and for each kind of gap whether the one
# that leaves the cell had begun before it.
_DELETION_GOES_ON, _INSERTION_GOES_ON = 2 << DELETED, 2 << INSERTED
_UNREACHED = -(1 << 40)


@inline
def face_forward(
    genome: Genome, read: Strands, begin: int, end: int, text_begin: int, text_end: int
) -> tuple[Array, int]:
    """A range of the read as it lies on the forward strand, and where its text begins there."""
    if text_begin < genome.bounds[-1]:
        return read.given[begin:end], text_begin
    length = len(read.given)
    return read.mirrored[length - end : length - begin], 2 * genome.bounds[-1] - text_end


@bare
def align_globally(
    scoring: Scoring, piece: Array, packed: Array, first: int, rows: int, band: int, path: Array
) -> tuple[int, int]:
    """The score against `rows` bases from `first`, and how many operations went into `path`.

    `path` has room for twice the piece's length and one more, or is empty if it is not wanted.
    """
    skew, score, count = abs(rows - len(piece)), 0, 1
    if skew:
        score, count = _in_band(scoring, piece, packed, first, rows, skew, path)
    else:
        for offset in range(rows):
            score += pair_score(scoring, piece[offset], forward_base(packed, first + offset))
        path[:1] = rows << 2 | PAIRED
        if not band:
            return score, count
    affordable = longest_gap(scoring, scoring.match * ((len(piece) + 1) // 2))
    band = max(skew + 3, min(band, (affordable + skew + 1) // 2))  # as bwa has it
    band = min(band, skew + _furthest_detour(scoring, len(piece), rows, score))
    if band == skew:
        return score, count
    return _in_band(scoring, piece, packed, first, rows, band, path)


@inline
def _furthest_detour(scoring: Scoring, length: int, rows: int, score: int) -> int:
    """How far a path can stray from between the corners' diagonals and still have that score.

    It needs a gap of each kind, and each further diagonal lengthens both and loses a pair.
    """
    spare = scoring.match * min(length, rows) - score
    spare -= scoring.deletion_open + scoring.deletion_extend * max(rows - length, 0)
    spare -= scoring.insertion_open + scoring.insertion_extend * max(length - rows, 0)
    spare -= rows == length  # the plain diagonal wins a tie
    return max(spare, 0) // (scoring.deletion_extend + scoring.insertion_extend + scoring.match)


@jit
def _in_band(
    scoring: Scoring, piece: Array, packed: Array, first: int, rows: int, band: int, path: Array
) -> tuple[int, int]:
    length = len(piece)
    moves = np.empty((rows if len(path) else 1, min(length, 2 * band + 1)), np.uint8)
    columns = np.empty((2, length + 1), np.int64)
    score = _fill(scoring, piece, packed, first, rows, band, columns[0], columns[1], moves)
    return score, _trace(moves, length, band, path) if len(path) else 0


@inline
def _fill(
    scoring: Scoring,
    piece: Array,
    packed: Array,
    first: int,
    rows: int,
    band: int,
    diagonals: Array,
    deletions: Array,
    moves: Array,
) -> int:
    for inserted in range(len(diagonals)):
        diagonals[inserted] = -(scoring.insertion_open + inserted * scoring.insertion_extend)
        deletions[inserted] = _UNREACHED
    diagonals[0] = 0
    for row in range(rows):
        low, high = max(row - band, 0), min(row + band + 1, len(piece))
        base, row_moves = forward_base(packed, first + row), moves[min(row, len(moves) - 1)]
        border = -(scoring.deletion_open + (row + 1) * scoring.deletion_extend)
        cell, insertion = _UNREACHED if low else border, _UNREACHED
        for offset in range(high - low):
            column = np.uint64(low + offset)
            paired = diagonals[column] + pair_score(scoring, piece[column], base)
            deletion, diagonals[column] = deletions[column], cell
            cell = max(paired, deletion)
            move = max(DELETED * (deletion > paired), INSERTED * (insertion > cell))
            cell = max(cell, insertion)
            opened = paired - scoring.deletion_open
            move |= _DELETION_GOES_ON * (deletion > opened)
            deletions[column] = max(deletion, opened) - scoring.deletion_extend
            opened = paired - scoring.insertion_open
            row_moves[offset] = move | _INSERTION_GOES_ON * (insertion > opened)
            insertion = max(insertion, opened) - scoring.insertion_extend
        diagonals[high] = cell
    return int(diagonals[-1])


@inline
def _trace(moves: Array, length: int, band: int, path: Array) -> int:
    row, column, kind, count = len(moves) - 1, length - 1, PAIRED, 0
    while row >= 0 or column >= 0:
        if row < 0 or column < 0:
            kind = INSERTED if row < 0 else DELETED
        else:
            move = int(np.int64(moves[row, column - max(row - band, 0)]))
            # A gap opens only from a paired cell.
            kind = move & 3 if kind == PAIRED else kind if move & 2 << kind else PAIRED
        if not count or path[count - 1] & 3 != kind:
            path[count], count = kind, count + 1
        path[count - 1] += 1 << 2
        row, column = row - (kind != INSERTED), column - (kind != DELETED)
    for place in range(count // 2):
        path[place], path[count - 1 - place] = path[count - 1 - place], path[place]
    return count
