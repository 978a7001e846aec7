"""Computes a hit's CIGAR, final position and edit distance, by global alignment."""

from typing import Any

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.postprocess.banded_matrix import DELETION, INSERTION, MATCH
from align_bwamem.postprocess.global_alignment import (
    align_globally,
    next_mismatch,
    to_forward_strand,
)
from align_bwamem.postprocess.hits import PackedGenome, Strands
from hetbench import Array
from hetbench.jit import inline

MAX_ATTEMPTS = 3  # the band doubles until the alignment scores about as well as extension did


@inline
def max_cigar_length(hit: Any) -> int:
    return int(2 * (hit["end"] - hit["begin"]) + 1)


@inline
def aligned_bases(genome: PackedGenome, read: Strands, hit: Any) -> tuple[Array, int]:
    """The hit's bases of the read as the forward strand has them, and their position there."""
    begin, end = int(np.int64(hit["begin"])), int(np.int64(hit["end"]))
    return to_forward_strand(genome, read, begin, end, hit["text_begin"], hit["text_end"])


@inline
def compute_cigar(
    genome: PackedGenome, options: BwaOptions, read: Strands, hit: Any, operations: Array, used: int
) -> int:
    """Append the hit's CIGAR to the `used` entries of `operations`, and return the new count."""
    scoring, cigar, max_band = options.scoring, operations[used:], 4 * options.band
    query, position = aligned_bases(genome, read, hit)
    text_length = hit["text_end"] - hit["text_begin"]
    loss = scoring.match * min(len(query), text_length) - hit["path_score"]
    length_gap = abs(len(query) - text_length)
    band = max(
        _initial_band(
            loss, length_gap, scoring.match, scoring.deletion_open, scoring.deletion_extend
        ),
        _initial_band(
            loss, length_gap, scoring.match, scoring.insertion_open, scoring.insertion_extend
        ),
    )
    if band > options.band:
        band = min(band, hit["band"])
    previous_score = count = 0
    for attempt in range(MAX_ATTEMPTS):
        band = min(band, max_band)
        score, count = align_globally(
            scoring, query, genome.packed, position, text_length, band, cigar
        )
        is_final = band == max_band or (attempt > 0 and score == previous_score)
        if is_final or score >= hit["path_score"] - scoring.match:
            break
        band, previous_score = 2 * band, score

    hit["is_reverse"], hit["cigar_begin"] = hit["text_begin"] >= genome.bounds[-1], used
    hit["position"], hit["cigar_length"] = position, count
    if cigar[0] & 3 == DELETION:
        hit["position"] += cigar[0] >> 2
        hit["cigar_begin"] += 1
    elif cigar[count - 1] & 3 == DELETION:
        text_length -= cigar[count - 1] >> 2
    hit["five_prime"] = position + text_length - 1 if hit["is_reverse"] else hit["position"]
    # bwa drops a leading deletion, or else a trailing one, but never both.
    hit["cigar_length"] -= cigar[0] & 3 == DELETION or cigar[count - 1] & 3 == DELETION
    counted = operations[hit["cigar_begin"] : edits_end(hit, operations)]
    hit["edit_distance"] = _edit_distance(query, genome.packed, hit["position"], counted)
    return used + count


@inline
def _initial_band(loss: int, length_gap: int, match: int, gap_open: int, gap_extend: int) -> int:
    """The band that a gap of one kind could need, in a hit that is `loss` short of perfect."""
    if not length_gap and loss < 2 * (gap_open + gap_extend - match):
        return 0
    return max(length_gap, int((loss - gap_open) / gap_extend + 2))


@inline
def edits_end(hit: Any, operations: Array) -> int:
    """The end of the operations that NM and MD count, which leave out a trailing deletion."""
    end = int(hit["cigar_begin"] + hit["cigar_length"])
    return int(end - (operations[end - 1] & 3 == DELETION))


@inline
def _edit_distance(query: Array, packed: Array, position: int, operations: Array) -> int:
    edits = query_offset = 0
    for operation in operations:
        length, kind = operation >> 2, operation & 3
        if kind != MATCH:
            edits += length
        else:
            bases = query[query_offset : query_offset + length]
            offset = next_mismatch(bases, int(np.int64(0)), packed, position)
            while offset < length:
                edits, offset = edits + 1, next_mismatch(bases, offset + 1, packed, position)
        if kind != DELETION:
            query_offset += length
        if kind != INSERTION:
            position += length
    return edits
