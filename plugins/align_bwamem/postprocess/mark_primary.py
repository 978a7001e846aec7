"""Mark primary: ranks a read's hits, marks secondary ones, and sets MAPQ and what is printed."""

import math
from typing import Any

import numpy as np

from align_bwamem.common.introsort import introsort
from align_bwamem.common.scoring import is_rival
from align_bwamem.options import BwaOptions, Scoring
from align_bwamem.postprocess.hits import NO_PARENT, SECONDARY, Rules, Scratch
from hetbench import Array
from hetbench.jit import bare, inline

MAX_MAPQ = 60


@inline
def mark_primary(
    options: BwaOptions, rules: Rules, ordinal: int, hits: Array, scratch: Scratch
) -> None:
    """Rank the hits by descending score, those on ALT contigs last, and find their parents.

    As in bwa, ties are broken by a hash of `ordinal`, which is the read's index in the whole input.
    """
    for hit in hits:
        hit["parent"] = hit["head"] = NO_PARENT
        hit["suboptimal_score"] = hit["close_secondaries"] = hit["alt_score"] = 0
    if len(hits) < 2:
        return
    order, keys = scratch.order[: len(hits)], scratch.keys
    for number in range(len(hits)):
        order[number], keys[number, 0] = number, hits[number]["is_alt"] - 2 * hits[number]["score"]
        # Flipping the top bit makes the signed keys sort as the unsigned hashes would.
        keys[number, 1] = np.int64(hash64(ordinal + number) ^ np.uint64(1 << 63))
    introsort(order, keys, scratch.stack)
    _reorder(hits, scratch)
    _find_parents(options, hits, order)
    count = 0
    for number in range(len(hits)):
        hit = hits[number]
        hit["head"] = hit["parent"]
        if not hit["is_alt"]:
            order[count], count = number, count + 1
            if hit["head"] != NO_PARENT and hits[hit["head"]]["is_alt"]:
                hit["alt_score"] = hits[hit["head"]]["score"]
    if count < len(hits):  # the others are marked again, as if there were no ALT contigs
        place = count
        for number in range(len(hits)):
            if hits[number]["is_alt"]:
                order[place], place = number, place + 1
        _reorder(hits, scratch)
        _find_parents(options, hits[:count], order)
    if rules.primary_is_leftmost:
        leftmost = 0
        for number in range(len(hits)):
            hit, order[number] = hits[number], number
            is_part = hit["parent"] == NO_PARENT and hit["score"] >= rules.min_score
            if is_part and not hit["is_alt"] and hit["begin"] < hits[leftmost]["begin"]:
                leftmost = number
        order[0], order[leftmost] = leftmost, 0
        _reorder(hits, scratch)


@bare
def _reorder(hits: Array, scratch: Scratch) -> None:
    """Put the hits in `scratch.order`. Each keeps its parent and its head."""
    for place in range(len(hits)):
        scratch.hits[place] = hits[scratch.order[place]]
        scratch.keys[scratch.order[place], 0] = place
    for place in range(len(hits)):
        hits[place] = scratch.hits[place]
        hit = hits[place]
        if hit["parent"] != NO_PARENT:
            hit["parent"] = scratch.keys[hit["parent"], 0]
        if hit["head"] != NO_PARENT:
            hit["head"] = scratch.keys[hit["head"], 0]


@bare
def hash64(number: int) -> np.uint64:
    """The 64-bit integer hash with which bwa breaks ties."""
    value = np.uint64(number)
    for left_shift, right_shift in ((32, 22), (13, 8), (0, 15), (27, 31)):
        value += ~(value << np.uint64(left_shift)) if left_shift else value << np.uint64(3)
        value ^= value >> np.uint64(right_shift)
    return value


@inline
def close_margin(scoring: Scoring) -> int:
    """The cost of one mismatch or gap. A score within this of the best is a close rival."""
    return max(
        scoring.match + scoring.mismatch,
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
    )


@inline
def are_rivals(options: BwaOptions, one: Any, other: Any) -> bool:
    overlap = min(one["end"], other["end"]) - max(one["begin"], other["begin"])
    return is_rival(options, overlap, min(one["end"] - one["begin"], other["end"] - other["begin"]))


@bare
def _find_parents(options: BwaOptions, hits: Array, parts: Array) -> None:
    """Make each hit that overlaps a better one on the read secondary to it.

    `parts` is scratch space. As in bwa, a second call adds to the counts of close secondaries.
    """
    margin, count = close_margin(options.scoring), 0
    for number in range(len(hits)):
        hit = hits[number]
        hit["parent"], hit["suboptimal_score"] = NO_PARENT, 0
        for candidate in parts[:count]:
            parent = hits[candidate]
            if are_rivals(options, hit, parent):
                hit["parent"] = candidate
                parent["suboptimal_score"] = parent["suboptimal_score"] or hit["score"]
                is_close = parent["score"] - hit["score"] <= margin
                parent["close_secondaries"] += is_close and parent["is_alt"] >= hit["is_alt"]
                break
        else:
            parts[count], count = number, count + 1


@bare
def mapping_quality(options: BwaOptions, rules: Rules, hit: Any) -> int:
    match, score = options.scoring.match, hit["score"]
    rival = max(hit["suboptimal_score"] or match * options.min_seed_length, hit["tandem_score"])
    if hit["parent"] != NO_PARENT or rival >= score:
        return 0
    length = max(hit["end"] - hit["begin"], hit["text_end"] - hit["text_begin"])
    identity = 1 - (match * length - score) / (match + options.scoring.mismatch) / length
    if rules.mapq_length > 0:
        weight = 1.0 if length < rules.mapq_length else rules.mapq_length_log / math.log(length)
        weight *= identity * identity
        mapq = int(6.02 * (score - rival) / match * weight * weight + 0.499)
    else:
        mapq = int(30 * (1 - rival / score) * math.log(max(hit["seed_coverage"], 1)) + 0.499)
        mapq = int(mapq * identity * identity + 0.499) if identity < 0.95 else mapq
    mapq -= rivals_penalty(hit["close_secondaries"])
    return int(min(max(mapq, 0), MAX_MAPQ) * (1 - np.float64(hit["repeat_fraction"])) + 0.499)


@inline
def rivals_penalty(count: int) -> int:
    return int(4.343 * math.log(count + 1) + 0.499) if count else 0


@inline
def choose_printed(options: BwaOptions, rules: Rules, hits: Array) -> None:
    """Decide which hits get a record, with what flag and MAPQ, if the read is judged alone."""
    max_mapq, flag = MAX_MAPQ, 0
    for hit in hits:
        hit["is_printed"], hit["flag"], hit["mapq"] = hit["score"] >= rules.min_score, SECONDARY, 0
        if hit["parent"] != NO_PARENT:
            least = np.float32(hits[hit["parent"]]["score"]) * options.drop_ratio
            is_good = np.float32(hit["score"]) >= least and not hit["is_alt"]
            hit["is_printed"] &= rules.print_secondaries and is_good
        elif hit["is_printed"]:
            mapq = mapping_quality(options, rules, hit)
            hit["flag"], hit["mapq"] = flag, mapq if hit["is_alt"] else min(mapq, max_mapq)
            if not (flag or rules.keeps_mapq):
                max_mapq = mapq
            flag = rules.supplementary_flag


@inline
def choose_alternatives(options: BwaOptions, rules: Rules, hits: Array) -> None:
    """Decide which hits are listed in the XA tag of their head."""
    for hit in hits:
        hit["alternatives"], hit["max_alternatives"] = 0, rules.max_alternatives
    for hit in hits:
        hit["is_alternative"] = False
        if hit["head"] != NO_PARENT and not rules.print_secondaries:
            head = hits[hit["head"]]
            if head["is_printed"] and hit["score"] >= rules.alternative_share * head["score"]:
                hit["is_alternative"] = True
                head["alternatives"] += 1
                if hit["is_alt"]:
                    head["max_alternatives"] = rules.max_alt_alternatives
    for hit in hits:
        if hit["is_alternative"]:
            head = hits[hit["head"]]
            hit["is_alternative"] = head["alternatives"] <= head["max_alternatives"]
            if rules.lists_scores:
                hit["listed_mapq"] = mapping_quality(options, rules, hit)
