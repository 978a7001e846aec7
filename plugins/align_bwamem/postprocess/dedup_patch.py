"""Removes a read's redundant regions, and joins those that are one alignment."""

from typing import Any

import numpy as np

from align_bwamem.cpu.introsort import introsort
from align_bwamem.index.genome import interval_of
from align_bwamem.options import MAX_GAP, Options
from align_bwamem.postprocess.global_alignment import align_globally, face_forward
from align_bwamem.postprocess.hits import Genome, Sorting, Strands
from hetbench import Array
from hetbench.jit import inline

REDUNDANT_OVERLAP = np.float32(0.95)
JOINABLE_SKEW = float(np.float32(0.05))  # of the joined length; twice that if the two overlap
LEAST_JOINED_SCORE = float(np.float32(0.9))  # of what the two would lead one to expect
_BEGIN_BITS = 20  # enough for any read


@inline
def join_regions(
    genome: Genome, options: Options, read: Strands, hits: Array, sorting: Sorting, no_path: Array
) -> int:
    """List the hits that remain in `sorting.order`, best first, and return their number."""
    order, keys = sorting.order[: len(hits)], sorting.keys
    for number in range(len(hits)):
        hit = hits[number]
        mirrored = 2 * genome.bounds[-1] - 1 - hit["text_begin"]
        hit["contig"] = interval_of(genome.bounds, min(hit["text_begin"], mirrored))
        order[number], keys[number, 0], keys[number, 1] = number, hit["text_end"], 0
    if len(hits) < 2:
        return len(hits)
    introsort(order, keys, sorting.stack)
    for turn in range(1, len(order)):
        later = hits[order[turn]]
        for before in range(turn - 1, -1, -1):
            earlier = hits[order[before]]
            is_near = later["text_begin"] < earlier["text_end"] + MAX_GAP
            if earlier["contig"] != later["contig"] or not is_near or _is_removed(later):
                break
            if _is_removed(earlier):
                continue
            if _is_redundant(earlier, later):
                _remove(later if later["score"] < earlier["score"] else earlier)
            else:
                _try_joining(genome, options, read, earlier, later, no_path)
    count = 0
    for number in order:
        hit = hits[number]
        keys[number, 0] = -hit["score"]
        keys[number, 1] = hit["text_begin"] << _BEGIN_BITS | hit["begin"]
        order[count], count = number, count + (not _is_removed(hit))
    introsort(order[:count], keys, sorting.stack)
    kept = 1
    for number in order[1:count]:
        last = order[kept - 1]
        if keys[number, 0] != keys[last, 0] or keys[number, 1] != keys[last, 1]:
            order[kept], kept = number, kept + 1
    return kept


@inline
def _remove(hit: Any) -> None:
    hit["end"] = hit["begin"]


@inline
def _is_removed(hit: Any) -> bool:
    return bool(hit["end"] == hit["begin"])


@inline
def _lengths(hit: Any) -> tuple[int, int]:
    return hit["end"] - hit["begin"], hit["text_end"] - hit["text_begin"]


@inline
def _is_redundant(earlier: Any, later: Any) -> bool:
    in_text = earlier["text_end"] - later["text_begin"]
    first, second = (earlier, later) if earlier["begin"] < later["begin"] else (later, earlier)
    in_read = first["end"] - second["begin"]
    (length, text_length), (other, text_other) = _lengths(earlier), _lengths(later)
    return bool(
        np.float32(in_text) > REDUNDANT_OVERLAP * np.float32(min(text_length, text_other))
        and np.float32(in_read) > REDUNDANT_OVERLAP * np.float32(min(length, other))
    )


@inline
def _try_joining(
    genome: Genome, options: Options, read: Strands, earlier: Any, later: Any, no_path: Array
) -> None:
    begin, end = np.int64(earlier["begin"]), np.int64(later["end"])
    text_begin, text_end = earlier["text_begin"], later["text_end"]
    if text_begin < genome.bounds[-1] <= later["text_begin"]:
        return
    if begin >= later["begin"] or earlier["end"] >= end:
        return
    if text_begin >= later["text_begin"] or earlier["text_end"] >= text_end:
        return
    in_text, in_read = earlier["text_end"] - later["text_begin"], earlier["end"] - later["begin"]
    skew, slack = abs(in_text - in_read), 1 if min(in_text, in_read) < 0 else 2
    share = abs(in_text / (text_end - text_begin) - in_read / (end - begin))
    if skew > 2 * slack * options.band or share >= slack * JOINABLE_SKEW:
        return
    band = min(4 * options.band, skew + earlier["band"] + later["band"])
    piece, first = face_forward(genome, read, int(begin), int(end), text_begin, text_end)
    rows = text_end - text_begin
    score, _ = align_globally(options.scoring, piece, genome.packed, first, rows, band, no_path)
    (length, text_length), (other, text_other) = _lengths(earlier), _lengths(later)
    stretch = max(len(piece) / (length + other), rows / (text_length + text_other))
    expected = int(stretch * (earlier["score"] + later["score"]) + 0.499)
    if score > 0 and score / expected >= LEAST_JOINED_SCORE:
        later["begin"], later["text_begin"], later["band"] = begin, text_begin, band
        later["score"] = later["path_score"] = score
        _remove(earlier)
