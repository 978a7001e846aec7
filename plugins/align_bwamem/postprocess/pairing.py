"""Pairing: chooses the best two hits of a pair's ends, and sets their flags and MAPQ."""

import math
from typing import NamedTuple

import numpy as np

from align_bwamem.common.introsort import introsort
from align_bwamem.postprocess.hits import NO_PARENT, PROPER, SUPPLEMENTARY, Scratch
from align_bwamem.postprocess.insert_size import is_proper, orientation_and_distance
from align_bwamem.postprocess.mark_primary import (
    MAX_MAPQ,
    close_margin,
    hash64,
    mapping_quality,
    rivals_penalty,
)
from align_bwamem.postprocess.sam_records import first_printed
from align_bwamem.postprocess.slices import Batch
from hetbench import Array
from hetbench.jit import bare, inline

SQRT_HALF = math.sqrt(0.5)


class _Best(NamedTuple):
    """The best of the candidates: the pairs of hits, one of each end, at a proper distance."""

    score: int  # 0 if there is none
    second_score: int
    close_rivals: int
    one: int  # the index of each end's hit
    other: int


@inline
def pair_ends(
    batch: Batch, sizes: Array, ordinal: int, one: Array, other: Array, scratch: Scratch
) -> None:
    """Revise what `choose_printed` decided for each end alone. `ordinal` is the first end's."""
    if not (len(one) and len(other)):
        return
    best = _Best(0, 0, 0, 0, 0)
    if not (_is_chimeric(batch, one) or _is_chimeric(batch, other)):
        best = _best_pair(batch, sizes, ordinal // 2, one, other, scratch)
    if best.score:
        unpaired = one[0]["score"] + other[0]["score"] - batch.rules.unpaired_penalty
        quality = _scaled(batch, best.score - max(best.second_score, unpaired))
        quality = min(max(quality - rivals_penalty(best.close_rivals), 0), MAX_MAPQ)
        repeats = np.float64(one[0]["repeat_fraction"] + other[0]["repeat_fraction"])
        quality, is_paired = int(quality * (1 - repeats / 2) + 0.499), best.score > unpaired
        _print_one(batch, one, best.one if is_paired else 0, is_paired, quality)
        _print_one(batch, other, best.other if is_paired else 0, is_paired, quality)
        return
    firsts = first_printed(one), first_printed(other)
    starts = one[0]["text_begin"], other[0]["text_begin"]
    orientation, distance = orientation_and_distance(batch.genome.bounds[-1], *starts)
    is_together = min(firsts) >= 0 and one[firsts[0]]["contig"] == other[firsts[1]]["contig"]
    if is_together and is_proper(sizes[orientation], distance):
        for hits in (one, other):
            for hit in hits:
                hit["flag"] |= PROPER


@inline
def _scaled(batch: Batch, score: int) -> int:
    return int(6.02 * score / batch.options.scoring.match + 0.499)


@inline
def _is_chimeric(batch: Batch, hits: Array) -> bool:
    found = False
    for hit in hits[1:]:
        is_part = hit["parent"] == NO_PARENT and not hit["is_alt"]
        found |= is_part and hit["score"] >= batch.rules.min_score
    return found


@bare
def _print_one(batch: Batch, hits: Array, number: int, is_paired: bool, pair_mapq: int) -> None:
    """Print only this hit of an end and, if that is good enough, its first hit on an ALT contig."""
    chosen = hits[number]
    mapq, head = mapping_quality(batch.options, batch.rules, chosen), chosen["head"]
    if is_paired:
        limit = _scaled(batch, chosen["score"] - chosen["tandem_score"])
        mapq = min(max(mapq, min(pair_mapq, mapq + 40)), limit)
    if chosen["parent"] != NO_PARENT:
        chosen["suboptimal_score"], chosen["parent"] = hits[chosen["parent"]]["score"], NO_PARENT
    if head != NO_PARENT and not hits[head]["is_alt"]:  # it becomes the head of its group
        for hit in hits:
            hit["head"] = number if hit["head"] == head else hit["head"]
        hits[head]["head"], chosen["head"] = number, NO_PARENT
    proper, has_met_alt = PROPER if is_paired else 0, False
    for hit in hits:
        hit["is_printed"] &= hit["is_alt"] and not has_met_alt  # it keeps its MAPQ
        hit["flag"], has_met_alt = SUPPLEMENTARY | proper, hit["is_alt"]
    chosen["is_printed"], chosen["flag"], chosen["mapq"] = True, proper, mapq


@inline
def _best_pair(
    batch: Batch, sizes: Array, pair_ordinal: int, one: Array, other: Array, scratch: Scratch
) -> _Best:
    # An entry's keys are its forward position, and | score | index | strand | end |.
    count, keys, genome_length = 0, scratch.keys, batch.genome.bounds[-1]
    for end, hits in enumerate((one, other)):
        for number in range(len(hits)):
            hit, start = hits[number], hits[number]["text_begin"]
            keys[count, 0] = min(start, 2 * genome_length - 1 - start)
            keys[count, 1] = hit["score"] << 32 | number << 2 | (start >= genome_length) << 1 | end
            scratch.order[count], count = count, count + (not hit["is_alt"])
    order, reach = scratch.order[:count], 0
    for size in sizes:
        reach = max(reach, size["high"])
    introsort(order, keys, scratch.stack)
    salt, margin = int(np.int64(np.int32(pair_ordinal << 8))), close_margin(batch.options.scoring)
    best, second, candidates, close = (-1, 0, 0, 0), 0, 0, 0
    for is_counting in (False, True):  # the rivals can be counted once the second score is known
        for y in range(count if candidates > 1 or not is_counting else 0):
            position, right = keys[order[y], 0], keys[order[y], 1]
            contig = (other if right & 1 else one)[right >> 2 & 0x3FFFFFFF]["contig"]
            for x in range(y - 1, -1, -1):
                distance, left = position - keys[order[x], 0], keys[order[x], 1]
                if distance > min(reach, position - batch.genome.bounds[contig]):
                    break
                size = sizes[left & 2 | right >> 1 & 1]
                if not ((left ^ right) & 1 and is_proper(size, distance)):
                    continue
                score = _pair_score(batch, size, distance, (left >> 32) + (right >> 32))
                if is_counting:
                    close += score >= second - margin
                    continue
                candidate = (score, int(np.int64(np.uint32(hash64((x << 32 | y) ^ salt)))), x, y)
                second, candidates = max(second, min(score, best[0])), candidates + 1
                best = candidate if candidate > best else best
    if not candidates:
        return _Best(0, 0, 0, 0, 0)
    left, right = keys[order[best[2]], 1], keys[order[best[3]], 1]
    left, right = (right, left) if left & 1 else (left, right)
    return _Best(
        best[0], second, max(close - 1, 0), left >> 2 & 0x3FFFFFFF, right >> 2 & 0x3FFFFFFF
    )


@inline
def _pair_score(batch: Batch, size: np.void, distance: int, score: int) -> int:
    chance = math.erfc(abs((distance - size["mean"]) / size["deviation"]) * SQRT_HALF)
    if not chance > 0:  # NaN too, if the deviation is 0
        return 0
    return max(0, int(score + 0.721 * math.log(2 * chance) * batch.options.scoring.match + 0.499))
