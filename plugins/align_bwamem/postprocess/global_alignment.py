"""Banded global alignment of part of a read with the genome's forward strand.

Most reads differ from the genome too little to need the matrix of `banded_matrix.py`.
"""

import numpy as np

from align_bwamem.common.scoring import gap_limit, pair_score
from align_bwamem.index.genome import forward_base
from align_bwamem.options import Scoring
from align_bwamem.postprocess.banded_matrix import DELETION, INSERTION, MATCH, align_in_band
from align_bwamem.postprocess.hits import PackedGenome, Strands
from hetbench import Array
from hetbench.jit import bare, inline, trailing_zeros

NO_BASE = -1
# The four bases of each byte of the packed genome, a byte each, with the first lowest.
_AS_BYTES = np.sum([(np.arange(256) >> 6 - 2 * n & 3) << 8 * n for n in range(4)], axis=0)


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
def next_mismatch(query: Array, offset: int, packed: Array, position: int) -> int:
    """The first offset from this one on where `query` differs from the genome at `position`.

    If there is none, it is the query's length. Eight bases are compared at a time, as bytes.
    """
    while offset + 8 <= len(query) and (position + offset >> 2) + 3 <= len(packed):
        byte, at, eight = np.uint64(position + offset >> 2), np.uint64(offset), 0
        for number in range(8):  # LLVM makes this one load
            eight |= int(np.int64(query[at + np.uint64(number)])) << 8 * number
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
    # The best path with at most one gap comes first. Its score bounds what others could reach.
    length_gap, shorter = abs(rows - len(query)), min(rows, len(query))
    loss, before = _place_one_gap(scoring, query, packed, position, rows)
    kind, gap_open, gap_extend = INSERTION, scoring.insertion_open, scoring.insertion_extend
    if rows > len(query):
        kind, gap_open, gap_extend = DELETION, scoring.deletion_open, scoring.deletion_extend
    score = scoring.match * shorter - loss - (gap_open + length_gap * gap_extend) * (length_gap > 0)
    detour = _max_detour(scoring, len(query), rows, score) if band or length_gap else 0
    if detour or (length_gap > 1 and loss >= gap_open):  # or the gap could be split
        max_gap = gap_limit(scoring, scoring.match * ((len(query) + 1) // 2))
        band = max(length_gap + 3, min(band, (max_gap + length_gap + 1) // 2))  # bwa's band
        band = min(band, length_gap + detour)
        return align_in_band(scoring, query, packed, position, rows, band, cigar)
    count = 0
    for operation in (before << 2 | MATCH, length_gap << 2 | kind, shorter - before << 2 | MATCH):
        if operation >> 2 and len(cigar):
            cigar[count], count = operation, count + 1
    return score, count


@inline
def _place_one_gap(
    scoring: Scoring, query: Array, packed: Array, position: int, rows: int
) -> tuple[int, int]:
    """The least that mismatches cost with one gap, or none, and the fewest bases before the gap."""
    shorter, loss, least, before = min(rows, len(query)), 0, 0, 0
    head = query[:shorter]
    tail = query[len(query) - shorter :]
    tail_position = position + rows - shorter
    # `loss` is that of the head so far, less that of the tail so far, which the head replaces.
    in_head = (
        shorter if rows == len(query) else next_mismatch(head, int(np.int64(0)), packed, position)
    )
    in_tail, tail_loss = next_mismatch(tail, int(np.int64(0)), packed, tail_position), 0
    while in_tail < shorter:
        while in_head <= in_tail:
            loss += _mismatch_loss(scoring, head[in_head])
            in_head = next_mismatch(head, in_head + 1, packed, position)
        mismatch = _mismatch_loss(scoring, tail[in_tail])
        loss, tail_loss = loss - mismatch, tail_loss + mismatch
        if loss < least and rows != len(query):
            least, before = loss, in_tail + 1
        in_tail = next_mismatch(tail, in_tail + 1, packed, tail_position)
    return tail_loss + least, before


@inline
def _mismatch_loss(scoring: Scoring, read_base: int) -> int:
    return scoring.match - pair_score(scoring, read_base, NO_BASE)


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
