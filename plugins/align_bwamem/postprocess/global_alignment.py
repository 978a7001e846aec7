"""Banded global alignment of part of a read with the genome's forward strand.

Each row of the matrix is a base of the genome, and each column a base of the read. A CIGAR
operation is stored as `length << 2 | kind`.
"""

import numpy as np

from align_bwamem.cpu.scoring import gap_limit, pair_score
from align_bwamem.index.genome import forward_base
from align_bwamem.options import Scoring
from align_bwamem.postprocess.hits import PackedGenome, Strands
from hetbench import Array
from hetbench.jit import bare, inline, jit, trailing_zeros

MATCH, DELETION, INSERTION = 0, 1, 2  # as in SAM, MATCH includes mismatches
OPERATION_LETTERS = tuple(b"MDI")
# A cell's traceback byte has, in its low two bits, the kind of operation that its best path ends
# in. Two more bits say, for each kind of gap that leaves the cell, that it is extended, not opened.
_DELETION_EXTENDED, _INSERTION_EXTENDED = 2 << DELETION, 2 << INSERTION
_UNREACHED = -(1 << 40)
# The four bases of each byte of the packed genome, a byte each, with the first lowest.
_AS_BYTES = sum((np.arange(256) >> 6 - 2 * n & 3) << 8 * n for n in range(4))


@inline
def to_forward_strand(
    genome: PackedGenome, read: Strands, begin: int, end: int, text_begin: int, text_end: int
) -> tuple[Array, int]:
    """The bases of an aligned range as the forward strand has them, and their position there."""
    if text_begin < genome.bounds[-1]:
        return read.forward[begin:end], text_begin
    length = len(read.forward)
    return read.reverse[length - end : length - begin], 2 * genome.bounds[-1] - text_end


@bare
def next_mismatch(query: Array, offset: int | np.int64, packed: Array, position: int) -> int:
    """The first offset from this one on where `query` differs from the genome at `position`.

    If there is none, it is the query's length. Eight bases are compared at a time, as bytes.
    """
    while offset + 8 <= len(query) and (position + offset >> 2) + 3 <= len(packed):
        byte, at, eight = np.uint64(position + offset >> 2), np.uint64(offset), 0
        for number in range(8):  # LLVM makes this one load
            eight |= np.int64(query[at + np.uint64(number)]) << 8 * number
        twelve = packed[byte] << 16 | packed[byte + np.uint64(1)] << 8 | packed[byte + np.uint64(2)]
        twelve <<= 2 * (position + offset & 3)
        difference = (
            eight ^ _AS_BYTES[np.uint8(twelve >> 16)] ^ _AS_BYTES[np.uint8(twelve >> 8)] << 32
        )
        if difference:
            return int(offset + (trailing_zeros(difference) >> 3))
        offset += 8
    while offset < len(query) and query[np.uint64(offset)] == forward_base(
        packed, position + offset
    ):
        offset += 1
    return int(offset)


@bare
def align_globally(
    scoring: Scoring, query: Array, packed: Array, position: int, rows: int, band: int, cigar: Array
) -> tuple[int, int]:
    """Align `query` with `rows` bases from `position`. Return the score and the CIGAR's length.

    `cigar` must hold 2 × len(query) + 1 operations, or be empty if only the score is wanted.
    """
    # The narrowest band comes first. Its score bounds how wide a band could do better.
    length_gap, score, count = abs(rows - len(query)), 0, 1
    if length_gap:
        score, count = _align_in_band(scoring, query, packed, position, rows, length_gap, cigar)
    else:
        score, offset = scoring.match * rows, next_mismatch(query, np.int64(0), packed, position)
        while offset < rows:
            score += pair_score(scoring, query[offset], forward_base(packed, position + offset))
            score, offset = (
                score - scoring.match,
                next_mismatch(query, offset + 1, packed, position),
            )
        cigar[:1] = rows << 2 | MATCH
        if not band:
            return score, count
    max_gap = gap_limit(scoring, scoring.match * ((len(query) + 1) // 2))
    band = max(length_gap + 3, min(band, (max_gap + length_gap + 1) // 2))  # bwa's band
    band = min(band, length_gap + _max_detour(scoring, len(query), rows, score))
    if band == length_gap:
        return score, count
    return _align_in_band(scoring, query, packed, position, rows, band, cigar)


@inline
def _max_detour(scoring: Scoring, length: int, rows: int, score: int) -> int:
    """How many diagonals a path can stray beyond those of the corners and still reach `score`.

    A detour needs one gap of each kind. Each further diagonal lengthens both and loses one match.
    """
    spare = scoring.match * min(length, rows) - score
    spare -= scoring.deletion_open + scoring.deletion_extend * max(rows - length, 0)
    spare -= scoring.insertion_open + scoring.insertion_extend * max(length - rows, 0)
    spare -= rows == length  # the plain diagonal wins a tie
    return max(spare, 0) // (scoring.deletion_extend + scoring.insertion_extend + scoring.match)


@jit
def _align_in_band(
    scoring: Scoring, query: Array, packed: Array, position: int, rows: int, band: int, cigar: Array
) -> tuple[int, int]:
    length = len(query)
    moves = np.empty((rows if len(cigar) else 1, min(length, 2 * band + 1)), np.uint8)
    columns = np.empty((2, length + 1), np.int64)
    score = _fill(scoring, query, packed, position, rows, band, columns[0], columns[1], moves)
    return score, _trace_back(moves, length, band, cigar) if len(cigar) else 0


@inline
def _fill(
    scoring: Scoring,
    query: Array,
    packed: Array,
    position: int,
    rows: int,
    band: int,
    diagonals: Array,
    deletions: Array,
    moves: Array,
) -> int:
    """Fill in the traceback bytes `moves`, and return the score of the last cell."""
    for inserted in range(len(diagonals)):
        diagonals[inserted] = -(scoring.insertion_open + inserted * scoring.insertion_extend)
        deletions[inserted] = _UNREACHED
    diagonals[0] = 0
    for row in range(rows):
        low, high = max(row - band, 0), min(row + band + 1, len(query))
        base, row_moves = forward_base(packed, position + row), moves[min(row, len(moves) - 1)]
        border = -(scoring.deletion_open + (row + 1) * scoring.deletion_extend)
        cell, insertion = _UNREACHED if low else border, _UNREACHED
        for offset in range(high - low):
            column = np.uint64(low + offset)
            paired = diagonals[column] + pair_score(scoring, query[column], base)
            deletion, diagonals[column] = deletions[column], cell
            cell = max(paired, deletion)
            move = max(DELETION * (deletion > paired), INSERTION * (insertion > cell))
            cell = max(cell, insertion)
            opened = paired - scoring.deletion_open
            move |= _DELETION_EXTENDED * (deletion > opened)
            deletions[column] = max(deletion, opened) - scoring.deletion_extend
            opened = paired - scoring.insertion_open
            row_moves[offset] = move | _INSERTION_EXTENDED * (insertion > opened)
            insertion = max(insertion, opened) - scoring.insertion_extend
        diagonals[high] = cell
    return int(diagonals[-1])


@inline
def _trace_back(moves: Array, length: int, band: int, cigar: Array) -> int:
    """Write the best path's operations into `cigar`, and return their number."""
    row, column, kind, count = len(moves) - 1, length - 1, MATCH, 0
    while row >= 0 or column >= 0:
        if row < 0 or column < 0:
            kind = INSERTION if row < 0 else DELETION
        else:
            move = int(np.int64(moves[row, column - max(row - band, 0)]))
            # As in bwa, a gap opens only after a match or mismatch.
            kind = move & 3 if kind == MATCH else kind if move & 2 << kind else MATCH
        if not count or cigar[count - 1] & 3 != kind:
            cigar[count], count = kind, count + 1
        cigar[count - 1] += 1 << 2
        row, column = row - (kind != INSERTION), column - (kind != DELETION)
    for slot in range(count // 2):
        cigar[slot], cigar[count - 1 - slot] = cigar[count - 1 - slot], cigar[slot]
    return count
