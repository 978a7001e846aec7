"""Mark primary: ranks a read's hits, marks secondary ones, and sets MAPQ and what is printed."""

import math
from typing import Any

import numpy as np

from align_bwamem.cpu.introsort import introsort
from align_bwamem.options import BwaOptions
from align_bwamem.postprocess.hits import NO_PARENT, SortScratch
from hetbench import Array
from hetbench.jit import bare, inline

XA_SCORE_RATIO = float(np.float32(0.8))  # slightly above 0.8, so exactly 80% does not qualify
MAX_XA_HITS = 5  # a record with more alternatives gets no XA tag
MAX_MAPQ = 60
SHORT_ALIGNMENT = 50  # from this length on, MAPQ is scaled down by the logarithm of the length


@inline
def rank_hits(ordinal: int, hits: Array, scratch: SortScratch, ranked: Array) -> None:
    """Copy the hits that `scratch.order` lists into `ranked`, by descending score.

    As in bwa, ties are broken by a hash of `ordinal`, which is the read's index in the whole input.
    """
    order = scratch.order[: len(ranked)]
    for rank in range(len(order)):
        scratch.keys[order[rank], 0] = -hits[order[rank]]["score"]
        # Flipping the top bit makes the signed keys sort as the unsigned hashes would.
        scratch.keys[order[rank], 1] = np.int64(hash64(ordinal + rank) ^ np.uint64(1 << 63))
    introsort(order, scratch.keys, scratch.stack)
    for rank in range(len(order)):
        ranked[rank] = hits[order[rank]]


@bare
def hash64(number: int) -> np.uint64:
    """The 64-bit integer hash with which bwa breaks ties."""
    value = np.uint64(number)
    for left_shift, right_shift in ((32, 22), (13, 8), (0, 15), (27, 31)):
        value += ~(value << np.uint64(left_shift)) if left_shift else value << np.uint64(3)
        value ^= value >> np.uint64(right_shift)
    return value


@inline
def mark_primary(
    options: BwaOptions, repeat_fraction: np.float32, hits: Array, primaries: Array
) -> None:
    """Mark each ranked hit that overlaps a better one on the read as secondary, and set MAPQ.

    `primaries` is scratch space, for the indices of the hits that are not secondary.
    """
    scoring, count = options.scoring, 0
    close_margin = max(
        scoring.match + scoring.mismatch,
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
    )
    for number in range(len(hits)):
        hit = hits[number]
        hit["parent"] = NO_PARENT
        hit["suboptimal_score"] = hit["close_secondaries"] = hit["alternatives"] = hit["mapq"] = 0
        for candidate in primaries[:count]:
            parent = hits[candidate]
            overlap = min(hit["end"], parent["end"]) - max(hit["begin"], parent["begin"])
            if 2 * overlap >= min(hit["end"] - hit["begin"], parent["end"] - parent["begin"]):
                hit["parent"] = candidate
                parent["suboptimal_score"] = parent["suboptimal_score"] or hit["score"]
                parent["close_secondaries"] += parent["score"] - hit["score"] <= close_margin
                parent["alternatives"] += _is_good_alternative(hit, parent)
                break
        else:
            primaries[count], count = number, count + 1
    max_mapq = MAX_MAPQ
    for number in primaries[:count]:
        hit = hits[number]
        hit["mapq"] = min(_mapping_quality(options, repeat_fraction, hit), max_mapq)
        max_mapq = hits[0]["mapq"]  # a supplementary hit's MAPQ is at most the primary's


@inline
def _is_good_alternative(hit: Any, parent: Any) -> bool:
    return bool(hit["score"] >= XA_SCORE_RATIO * parent["score"])


@inline
def _mapping_quality(options: BwaOptions, repeat_fraction: np.float32, hit: Any) -> int:
    match, score = options.scoring.match, hit["score"]
    suboptimal = hit["suboptimal_score"] or match * options.min_seed_length
    if suboptimal >= score:
        return 0
    length = max(hit["end"] - hit["begin"], hit["text_end"] - hit["text_begin"])
    identity = 1 - (match * length - score) / (match + options.scoring.mismatch) / length
    # The 3 is ln 50, which bwa truncates to an integer.
    weight = (1.0 if length < SHORT_ALIGNMENT else 3 / math.log(length)) * (identity * identity)
    mapq = int(6.02 * (score - suboptimal) / match * weight * weight + 0.499)
    mapq -= int(4.343 * math.log(hit["close_secondaries"] + 1) + 0.499)
    return int(min(max(mapq, 0), MAX_MAPQ) * (1 - np.float64(repeat_fraction)) + 0.499)


@inline
def choose_printed(
    options: BwaOptions, min_score: int, print_secondaries: bool, hits: Array
) -> None:
    """Decide which hits get a record of their own, and which are listed in an XA tag."""
    for hit in hits:
        hit["is_printed"], hit["is_alternative"] = hit["score"] >= min_score, False
        if hit["parent"] == NO_PARENT:
            continue
        parent = hits[hit["parent"]]
        if print_secondaries:
            min_secondary_score = np.float32(parent["score"]) * options.drop_ratio
            hit["is_printed"] &= np.float32(hit["score"]) >= min_secondary_score
        else:
            hit["is_printed"] = False
            is_listed = parent["is_printed"] and parent["alternatives"] <= MAX_XA_HITS
            hit["is_alternative"] = is_listed and _is_good_alternative(hit, parent)
