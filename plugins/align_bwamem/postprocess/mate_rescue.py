"""Mate rescue: looks for each end of a pair near the best hits of the other, its *anchors*.

bwa takes the anchors in turn, and searches only where the mate has no hit yet, rescued ones
included. A search does not depend on the others, though. So all those that the hits before any
rescue call for are made at once, and the sequential procedure looks their matches up. In the rare
case that it needs another, because a rescued hit displaced one, it starts that read again.
"""

from typing import Any, NamedTuple

from align_bwamem.postprocess.dedup_patch import dedup_and_patch
from align_bwamem.postprocess.hits import Scratch, Strands
from align_bwamem.postprocess.insert_size import FF, FR, RF, is_proper, orientation_and_distance
from align_bwamem.postprocess.slices import Batch
from hetbench import Array
from hetbench.jit import bare, inline

# For a read whose best score is below this, bwa computes in bytes: in 16 blocks, and not 8.
BYTE_SCORE_LIMIT, BYTE_MAXIMUM = 250, 255
UNKNOWN = -1


class Searches(NamedTuple):
    """Searches for one read, with their matches."""

    searches: Array
    matches: Array


@inline
def count_anchors(batch: Batch, hits: Array) -> int:
    count, limit = 0, min(len(hits), batch.rules.max_anchors)
    while count < limit and hits[count]["score"] >= hits[0]["score"] - batch.rules.unpaired_penalty:
        count += 1
    return count


@bare
def list_searches(
    batch: Batch, sizes: Array, anchors: Array, read: int, hits: Array, out: Array
) -> int:
    """List the searches for a read that its present `hits` call for, and return their number."""
    count = 0
    for anchor in anchors:
        wanted = _wanted_orientations(batch, sizes, anchor, hits)
        for orientation in range(4):
            if wanted >> orientation & 1:
                count += _plan_search(batch, sizes, orientation, anchor, read, out[count])
    return count


@bare
def rescue(
    batch: Batch,
    sizes: Array,
    anchors: Array,
    read: int,
    strands: Strands,
    hits: Array,
    count: int,
    known: Searches,
    search: Any,
    scratch: Scratch,
) -> int:
    """Add to a read's `count` hits those found near the anchors, and return the new count.

    If a search is needed that is not among the `known`, return UNKNOWN, with that one in `search`.
    """
    is_settled = False
    for anchor in anchors:
        wanted, has_searched = _wanted_orientations(batch, sizes, anchor, hits[:count]), False
        for orientation in range(4):
            if not wanted >> orientation & 1:
                continue
            is_found = False
            if _plan_search(batch, sizes, orientation, anchor, read, search):
                number = _number_of(search, known.searches)
                if number == UNKNOWN:
                    return UNKNOWN
                match, has_searched = known.matches[number], True
                total = match["score"] + batch.options.scoring.mismatch
                is_found = match["score"] > 0 and (search["blocks"] == 8 or total < BYTE_MAXIMUM)
                if is_found:
                    count += 1
                    _insert_hit(batch, anchor, search, match, hits[:count])
            # Once a dedup has changed nothing, the next will not either, until a hit is added.
            if has_searched and (is_found or not is_settled):
                kept = dedup_and_patch(
                    batch.genome, batch.options, strands, hits[:count], scratch, False
                )
                count, is_settled = kept, kept == count and not is_found
    return count


@inline
def _wanted_orientations(batch: Batch, sizes: Array, anchor: Any, hits: Array) -> int:
    """A bit for each usable orientation in which none of the hits is at a proper distance."""
    wanted = 0
    for orientation in range(4):
        wanted |= (sizes[orientation]["high"] >= 0) << orientation
    for hit in hits:
        starts = anchor["text_begin"], hit["text_begin"]
        orientation, distance = orientation_and_distance(batch.genome.bounds[-1], *starts)
        wanted &= ~(is_proper(sizes[orientation], distance) << orientation)
        if not wanted:
            break
    return wanted


@inline
def _plan_search(
    batch: Batch, sizes: Array, orientation: int, anchor: Any, read: int, search: Any
) -> bool:
    """Fill in the search, and say whether its window is on the anchor's contig and long enough."""
    length, bounds = batch.reads.bounds[read + 1] - batch.reads.bounds[read], batch.genome.bounds
    low, high, start = sizes[orientation]["low"], sizes[orientation]["high"], anchor["text_begin"]
    first, end = (
        (start + low, start + high) if orientation in (FF, FR) else (start - high, start - low)
    )
    is_reverse = orientation in (FR, RF)
    first = max(first - length if is_reverse else first, 0)
    end = min(end if is_reverse else end + length, 2 * bounds[-1])
    middle, left, right = (first + end) // 2, bounds[anchor["contig"]], bounds[anchor["contig"] + 1]
    if middle >= bounds[-1]:
        left, right = 2 * bounds[-1] - right, 2 * bounds[-1] - left
    first, end = max(first, left), min(end, right)
    search["first_base"], search["length"] = batch.reads.bounds[read], length
    search["window_begin"], search["rows"], search["is_reverse"] = first, end - first, is_reverse
    search["blocks"] = 16 if batch.options.scoring.match * length < BYTE_SCORE_LIMIT else 8
    return bool(left <= middle < right and end - first >= batch.options.min_seed_length)


@inline
def _number_of(search: Any, searches: Array) -> int:
    for number in range(len(searches)):
        other = searches[number]
        if (
            other["window_begin"] == search["window_begin"]
            and other["rows"] == search["rows"]
            and other["is_reverse"] == search["is_reverse"]
        ):
            return number
    return UNKNOWN


@inline
def _insert_hit(batch: Batch, anchor: Any, search: Any, match: Any, hits: Array) -> None:
    """Make the match a hit, before the first that scores less. The last of `hits` is spare."""
    place = len(hits) - 1
    while place and hits[place - 1]["score"] < match["score"]:
        hits[place], place = hits[place - 1], place - 1
    hit, length, total = hits[place], search["length"], 2 * batch.genome.bounds[-1]
    first = search["window_begin"] + match["first_row"]
    end = search["window_begin"] + match["end_row"]
    hit["begin"], hit["end"] = match["begin"], match["end"]
    hit["text_begin"], hit["text_end"] = first, end
    if search["is_reverse"]:
        hit["begin"], hit["end"] = length - match["end"], length - match["begin"]
        hit["text_begin"], hit["text_end"] = total - end, total - first
    hit["score"], hit["tandem_score"] = match["score"], match["tandem_score"]
    hit["seed_coverage"] = min(match["end"] - match["begin"], end - first) // 2
    hit["contig"], hit["is_alt"] = anchor["contig"], anchor["is_alt"]
    hit["path_score"] = hit["band"] = hit["repeat_fraction"] = 0
