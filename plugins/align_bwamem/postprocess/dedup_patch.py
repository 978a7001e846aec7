"""Dedup and patch: removes a read's redundant regions, and merges those that are colinear."""

from typing import Any

import numpy as np

from align_bwamem.common.introsort import introsort
from align_bwamem.options import BwaOptions
from align_bwamem.postprocess.global_alignment import align_globally, to_forward_strand
from align_bwamem.postprocess.hits import PackedGenome, Scratch, Strands
from hetbench import Array
from hetbench.jit import bare, inline

# Two regions are redundant if they overlap by more than this fraction, in the read and in the text.
REDUNDANT_OVERLAP = np.float32(0.95)
# Two regions are patched only if their diagonals differ by less than this fraction of the merged
# length (twice that if they overlap), and if the merged alignment gets this fraction of the score
# that their own scores predict.
MAX_PATCH_SHIFT = float(np.float32(0.05))
MIN_PATCH_SCORE_RATIO = float(np.float32(0.9))
_BEGIN_BITS = 20  # enough for a position in any read


@inline
def dedup_and_patch(
    genome: PackedGenome,
    options: BwaOptions,
    read: Strands,
    hits: Array,
    scratch: Scratch,
    patches: bool,
) -> int:
    """Move the hits that remain to the front, best first, and return their number."""
    if len(hits) < 2:
        return len(hits)
    return _dedup_and_patch(genome, options, read, hits, scratch, bool(patches))


@bare
def _dedup_and_patch(
    genome: PackedGenome,
    options: BwaOptions,
    read: Strands,
    hits: Array,
    scratch: Scratch,
    patches: bool,
) -> int:
    order, keys = scratch.order[: len(hits)], scratch.keys
    for number in range(len(hits)):
        order[number], keys[number, 0], keys[number, 1] = number, hits[number]["text_end"], 0
    introsort(order, keys, scratch.stack)
    for rank in range(1, len(order)):
        later = hits[order[rank]]
        for before in range(rank - 1, -1, -1):
            earlier = hits[order[before]]
            is_near = later["text_begin"] < earlier["text_end"] + options.max_gap
            if earlier["contig"] != later["contig"] or not is_near or _is_removed(later):
                break
            if _is_removed(earlier):
                continue
            if _is_redundant(earlier, later):
                _remove(later if later["score"] < earlier["score"] else earlier)
            elif patches:
                _try_patch(genome, options, read, earlier, later, scratch.no_cigar)
    # Sort what remains by score and then position, and keep one of any hits that tie in both.
    count = 0
    for number in order:
        hit = hits[number]
        keys[number, 0] = -hit["score"]
        keys[number, 1] = hit["text_begin"] << _BEGIN_BITS | hit["begin"]
        order[count], count = number, count + (not _is_removed(hit))
    introsort(order[:count], keys, scratch.stack)
    kept = 1
    for number in order[1:count]:
        last = order[kept - 1]
        if keys[number, 0] != keys[last, 0] or keys[number, 1] != keys[last, 1]:
            order[kept], kept = number, kept + 1
    for place in range(kept):
        scratch.hits[place] = hits[order[place]]
    for place in range(kept):
        hits[place] = scratch.hits[place]
    return kept


@inline
def _remove(hit: Any) -> None:
    """Mark a hit as removed, by making it empty."""
    hit["end"] = hit["begin"]


@inline
def _is_removed(hit: Any) -> bool:
    return bool(hit["end"] == hit["begin"])


@inline
def _lengths(hit: Any) -> tuple[int, int]:
    """A hit's lengths in the read and in the text."""
    return hit["end"] - hit["begin"], hit["text_end"] - hit["text_begin"]


@inline
def _is_redundant(earlier: Any, later: Any) -> bool:
    text_overlap = earlier["text_end"] - later["text_begin"]
    first, second = (earlier, later) if earlier["begin"] < later["begin"] else (later, earlier)
    read_overlap = first["end"] - second["begin"]
    length, text_length = _lengths(earlier)
    later_length, later_text_length = _lengths(later)
    return bool(
        np.float32(text_overlap)
        > REDUNDANT_OVERLAP * np.float32(min(text_length, later_text_length))
        and np.float32(read_overlap) > REDUNDANT_OVERLAP * np.float32(min(length, later_length))
    )


@inline
def _try_patch(
    genome: PackedGenome,
    options: BwaOptions,
    read: Strands,
    earlier: Any,
    later: Any,
    no_cigar: Array,
) -> None:
    """Merge `earlier` into `later`, if they are colinear and align well enough as one."""
    begin, end = np.int64(earlier["begin"]), np.int64(later["end"])
    text_begin, text_end = earlier["text_begin"], later["text_end"]
    if text_begin < genome.bounds[-1] <= later["text_begin"]:
        return
    if begin >= later["begin"] or earlier["end"] >= end:
        return
    if text_begin >= later["text_begin"] or earlier["text_end"] >= text_end:
        return
    text_overlap = earlier["text_end"] - later["text_begin"]
    read_overlap = earlier["end"] - later["begin"]
    shift = abs(text_overlap - read_overlap)
    tolerance = 1 if min(text_overlap, read_overlap) < 0 else 2
    relative_shift = abs(text_overlap / (text_end - text_begin) - read_overlap / (end - begin))
    if shift > 2 * tolerance * options.band or relative_shift >= tolerance * MAX_PATCH_SHIFT:
        return
    band = min(4 * options.band, shift + earlier["band"] + later["band"])
    query, position = to_forward_strand(genome, read, int(begin), int(end), text_begin, text_end)
    text_span = text_end - text_begin
    score, _ = align_globally(
        options.scoring, query, genome.packed, position, text_span, band, no_cigar
    )
    length, text_length = _lengths(earlier)
    later_length, later_text_length = _lengths(later)
    length_ratio = max(
        len(query) / (length + later_length), text_span / (text_length + later_text_length)
    )
    expected = int(length_ratio * (earlier["score"] + later["score"]) + 0.499)
    if score > 0 and score / expected >= MIN_PATCH_SCORE_RATIO:
        later["begin"], later["text_begin"], later["band"] = begin, text_begin, band
        later["score"] = later["path_score"] = score
        later["seed_coverage"] = max(later["seed_coverage"], earlier["seed_coverage"])
        _remove(earlier)
