"""Gives a hit its place on the genome, its CIGAR operations and its edit distance."""

from typing import Any

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.options import Options
from align_bwamem.postprocess.global_alignment import (
    DELETED,
    INSERTED,
    PAIRED,
    align_globally,
    face_forward,
)
from align_bwamem.postprocess.hits import Genome, Strands
from hetbench import Array
from hetbench.jit import inline

BAND_TRIES = 3


@inline
def operations_room(hit: Any) -> int:
    return int(2 * (hit["end"] - hit["begin"]) + 1)


@inline
def piece_of(genome: Genome, read: Strands, hit: Any) -> tuple[Array, int]:
    begin, end = int(np.int64(hit["begin"])), int(np.int64(hit["end"]))
    return face_forward(genome, read, begin, end, hit["text_begin"], hit["text_end"])


@inline
def place_hit(
    genome: Genome, options: Options, read: Strands, hit: Any, operations: Array, used: int
) -> int:
    """Append the hit's operations after those `used`, and return how many are used then."""
    scoring, path, widest = options.scoring, operations[used:], 4 * options.band
    (piece, first), rows = piece_of(genome, read, hit), hit["text_end"] - hit["text_begin"]
    loss = scoring.match * min(len(piece), rows) - hit["path_score"]
    skew = abs(len(piece) - rows)
    band = max(
        _band_for(loss, skew, scoring.match, scoring.deletion_open, scoring.deletion_extend),
        _band_for(loss, skew, scoring.match, scoring.insertion_open, scoring.insertion_extend),
    )
    if band > options.band:
        band = min(band, hit["band"])
    earlier_score = count = 0
    for attempt in range(BAND_TRIES):
        band = min(band, widest)
        score, count = align_globally(scoring, piece, genome.packed, first, rows, band, path)
        is_stuck = band == widest or (attempt > 0 and score == earlier_score)
        if is_stuck or score >= hit["path_score"] - scoring.match:
            break
        band, earlier_score = 2 * band, score

    hit["is_reverse"], hit["first_operation"] = hit["text_begin"] >= genome.bounds[-1], used
    hit["position"], hit["operations"] = first, count
    if path[0] & 3 == DELETED:
        hit["position"] += path[0] >> 2
        hit["first_operation"] += 1
    # A trailing deletion stays if there is a leading one too.
    hit["operations"] -= path[0] & 3 == DELETED or path[count - 1] & 3 == DELETED
    counted = operations[hit["first_operation"] : counted_end(hit, operations)]
    hit["edits"] = _edits(piece, genome.packed, hit["position"], counted)
    return used + count


@inline
def _band_for(loss: int, skew: int, match: int, opening: int, extension: int) -> int:
    if not skew and loss < 2 * (opening + extension - match):
        return 0
    return max(skew, int((loss - opening) / extension + 2))


@inline
def counted_end(hit: Any, operations: Array) -> int:
    """Where the operations end that NM and MD take in."""
    end = int(hit["first_operation"] + hit["operations"])
    return int(end - (operations[end - 1] & 3 == DELETED))


@inline
def _edits(piece: Array, packed: Array, position: int, operations: Array) -> int:
    edits = done = 0
    for operation in operations:
        length, kind = operation >> 2, operation & 3
        if kind != PAIRED:
            edits += length
        else:
            for offset in range(length):
                edits += piece[np.uint64(done + offset)] != forward_base(packed, position + offset)
        done, position = done + length * (kind != DELETED), position + length * (kind != INSERTED)
    return edits
