"""Ranks a read's hits, finds each one's parent and mapping quality, and chooses those to print."""

import math
from typing import Any

import numpy as np

from align_bwamem.cpu.introsort import introsort
from align_bwamem.options import Options
from align_bwamem.postprocess.hits import NO_PARENT, Sorting
from hetbench import Array
from hetbench.jit import bare, inline

ALTERNATIVE_SHARE = float(np.float32(0.8))  # a shade above 0.8, so exactly 80% does not qualify
MOST_ALTERNATIVES = 5  # with more, none is listed
BEST_QUALITY = 60
SHORT_ALIGNMENT = 50


@inline
def rank_hits(ordinal: int, joined: Array, sorting: Sorting, ranked: Array) -> None:
    """Copy the hits of `sorting.order` by score. A hash of the read's ordinal settles ties."""
    order = sorting.order[: len(ranked)]
    for place in range(len(order)):
        sorting.keys[order[place], 0] = -joined[order[place]]["score"]
        # The keys are signed, and the hash is not.
        sorting.keys[order[place], 1] = np.int64(scramble(ordinal + place) ^ np.uint64(1 << 63))
    introsort(order, sorting.keys, sorting.stack)
    for place in range(len(order)):
        ranked[place] = joined[order[place]]


@bare
def scramble(number: int) -> np.uint64:
    value = np.uint64(number)
    for added, mixed in ((32, 22), (13, 8), (0, 15), (27, 31)):
        value += ~(value << np.uint64(added)) if added else value << np.uint64(3)
        value ^= value >> np.uint64(mixed)
    return value


@inline
def mark_hits(options: Options, repeat_share: np.float32, hits: Array, parents: Array) -> None:
    """`parents` is room to list those that are not secondary."""
    scoring, count = options.scoring, 0
    close = max(
        scoring.match + scoring.mismatch,
        scoring.deletion_open + scoring.deletion_extend,
        scoring.insertion_open + scoring.insertion_extend,
    )
    for number in range(len(hits)):
        hit = hits[number]
        hit["parent"] = NO_PARENT
        hit["rival_score"] = hit["close_rivals"] = hit["alternatives"] = hit["quality"] = 0
        for candidate in parents[:count]:
            parent = hits[candidate]
            overlap = min(hit["end"], parent["end"]) - max(hit["begin"], parent["begin"])
            if 2 * overlap >= min(hit["end"] - hit["begin"], parent["end"] - parent["begin"]):
                hit["parent"] = candidate
                parent["rival_score"] = parent["rival_score"] or hit["score"]
                parent["close_rivals"] += parent["score"] - hit["score"] <= close
                parent["alternatives"] += _is_good_alternative(hit, parent)
                break
        else:
            parents[count], count = number, count + 1
    most = BEST_QUALITY
    for number in parents[:count]:
        hits[number]["quality"] = min(_mapping_quality(options, repeat_share, hits[number]), most)
        most = hits[0]["quality"]


@inline
def _is_good_alternative(hit: Any, parent: Any) -> bool:
    return bool(hit["score"] >= ALTERNATIVE_SHARE * parent["score"])


@inline
def _mapping_quality(options: Options, repeat_share: np.float32, hit: Any) -> int:
    match, score = options.scoring.match, hit["score"]
    rival = hit["rival_score"] or match * options.min_seed_length
    if rival >= score:
        return 0
    length = max(hit["end"] - hit["begin"], hit["text_end"] - hit["text_begin"])
    identity = 1 - (match * length - score) / (match + options.scoring.mismatch) / length
    # bwa holds ln 50 in an integer.
    weight = (1.0 if length < SHORT_ALIGNMENT else 3 / math.log(length)) * (identity * identity)
    quality = int(6.02 * (score - rival) / match * weight * weight + 0.499)
    quality -= int(4.343 * math.log(hit["close_rivals"] + 1) + 0.499)
    return int(min(max(quality, 0), BEST_QUALITY) * (1 - np.float64(repeat_share)) + 0.499)


@inline
def choose_hits(options: Options, least_score: int, prints_secondaries: bool, hits: Array) -> None:
    for hit in hits:
        hit["is_printed"], hit["is_alternative"] = hit["score"] >= least_score, False
        if hit["parent"] == NO_PARENT:
            continue
        parent = hits[hit["parent"]]
        if prints_secondaries:
            least = np.float32(parent["score"]) * options.drop_ratio
            hit["is_printed"] &= np.float32(hit["score"]) >= least
        else:
            hit["is_printed"] = False
            is_listed = parent["is_printed"] and parent["alternatives"] <= MOST_ALTERNATIVES
            hit["is_alternative"] = is_listed and _is_good_alternative(hit, parent)
