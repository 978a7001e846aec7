"""The passes that only paired reads take: insert sizes, mate rescue and pairing."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from align_bwamem.postprocess import insert_size
from align_bwamem.postprocess.hits import HIT, Scratch, make_scratch
from align_bwamem.postprocess.mate_rescue import (
    UNKNOWN,
    Searches,
    count_anchors,
    list_searches,
    rescue,
)
from align_bwamem.postprocess.mate_search import LANES, MATCH, SEARCH, search_mates
from align_bwamem.postprocess.pairing import pair_ends
from align_bwamem.postprocess.slices import Batch, Slice, mate_of, new_bounds, span, strands_of
from align_bwamem.sam_problem import FIRST_END, SINGLE
from align_bwamem.sam_settings import SamSettings
from align_bwamem.workers import Workers
from hetbench import Array
from hetbench.jit import bare

Search = Callable[[Array], Array]  # makes an array of SEARCH on an accelerator, into one of MATCH
MAX_SEARCHES_PER_TASK = 16 * LANES


def plan_rescue(
    batch: Batch,
    parts: Sequence[Slice],
    counted: Array,
    batch_bounds: Array,
    settings: SamSettings,
    workers: Workers,
    search: Search | None,
) -> list[Callable[[], tuple[Slice, Array]]]:
    """For each slice, a function that gives it with its rescued hits, and its insert sizes.

    `counted` is what `count_distances` found.
    """
    by_batch = insert_size.by_batch(settings, batch_bounds, lambda: counted)
    sizes = [by_batch[np.searchsorted(batch_bounds, part.first, "right") - 1] for part in parts]

    def plan(number: int) -> tuple[Array, Array]:
        part = parts[number]
        bounds = new_bounds(len(part.hit_bounds) - 1)
        searches = np.empty(_max_searches(sizes[number], part) + 1, SEARCH)
        list_all_searches(batch, sizes[number], part, searches, bounds)
        return bounds, searches[: bounds[-1]]

    plans = workers.run(plan, range(len(parts)))
    searches = np.concatenate([planned for _, planned in plans])
    search = search or functools.partial(_search_on_threads, batch, workers)
    matches = search(searches).astype(MATCH) if len(searches) else np.empty(0, MATCH)
    found = np.split(matches, np.cumsum([len(planned) for _, planned in plans])[:-1])
    return [
        functools.partial(_rescued, batch, its_sizes, part, bounds, Searches(planned, its_matches))
        for its_sizes, part, (bounds, planned), its_matches in zip(
            sizes, parts, plans, found, strict=True
        )
    ]


def _search_on_threads(batch: Batch, workers: Workers, searches: Array) -> Array:
    order, matches = np.argsort(searches["length"], kind="stable"), np.empty(len(searches), MATCH)
    size = min(-(-len(searches) // (LANES * workers.threads)) * LANES, MAX_SEARCHES_PER_TASK)

    def run_task(first: int) -> None:
        numbers = order[first : first + size]
        matches[numbers] = search_mates(batch, searches[numbers])

    workers.run(run_task, range(0, len(searches), size))
    return matches


def _max_searches(sizes: Array, part: Slice) -> int:
    return int(part.hit_bounds[-1] * np.count_nonzero(sizes["high"] >= 0))


def _rescued(
    batch: Batch, sizes: Array, part: Slice, bounds: Array, known: Searches
) -> tuple[Slice, Array]:
    hits = np.empty(part.hit_bounds[-1] + _max_searches(sizes, part), HIT)
    max_hits = (1 + len(sizes)) * part.max_hits
    rescued = part._replace(hit_bounds=new_bounds(len(bounds) - 1), hits=hits, max_hits=max_hits)
    scratch, lacking, done = make_scratch(max_hits), np.empty(1, SEARCH), 0
    while True:
        done = rescue_reads(batch, sizes, part, rescued, bounds, known, lacking, scratch, done)
        if done == len(bounds) - 1:
            return rescued, sizes
        known = Searches(
            np.insert(known.searches, bounds[done], lacking),
            np.insert(known.matches, bounds[done], search_mates(batch, lacking)),
        )
        bounds[done + 1 :] += 1


@bare
def count_distances(batch: Batch, part: Slice, counted: Array) -> None:
    for number in range(len(part.hit_bounds) - 1):
        if batch.ends[part.first + number] == FIRST_END:
            counted[part.first + number] = insert_size.counted_distance(
                batch.genome.bounds[-1],
                batch.options,
                part.hits[span(part, number)],
                part.hits[span(part, number + 1)],
            )


@bare
def list_all_searches(
    batch: Batch, sizes: Array, part: Slice, searches: Array, bounds: Array
) -> None:
    for number in range(len(bounds) - 1):
        read, bounds[number + 1] = part.first + number, bounds[number]
        if batch.ends[read] != SINGLE:
            mates = part.hits[span(part, mate_of(batch, part, number))]
            anchors = mates[: count_anchors(batch, mates)]
            hits, out = part.hits[span(part, number)], searches[bounds[number] :]
            bounds[number + 1] += list_searches(batch, sizes, anchors, read, hits, out)


@bare
def rescue_reads(
    batch: Batch,
    sizes: Array,
    part: Slice,
    rescued: Slice,
    bounds: Array,
    known: Searches,
    lacking: Array,
    scratch: Scratch,
    done: int,
) -> int:
    """Copy each read's hits into `rescued`, and add to them there, after the first `done` reads.

    Return the number now done. If that is not all, the next read needs the search in `lacking`.
    """
    for number in range(done, len(bounds) - 1):
        read, before = part.first + number, part.hits[span(part, number)]
        hits, count = rescued.hits[rescued.hit_bounds[number] :], len(before)
        for offset in range(count):
            hits[offset] = before[offset]
        if batch.ends[read] != SINGLE:
            mates = part.hits[span(part, mate_of(batch, part, number))]
            anchors = mates[: count_anchors(batch, mates)]
            first, end = bounds[number], bounds[number + 1]
            made = Searches(known.searches[first:end], known.matches[first:end])
            strands, search = strands_of(batch, part, number), lacking[0]
            count = rescue(batch, sizes, anchors, read, strands, hits, count, made, search, scratch)
            if count == UNKNOWN:
                return number
        rescued.hit_bounds[number + 1] = rescued.hit_bounds[number] + count
    return len(bounds) - 1


@bare
def pair_reads(batch: Batch, sizes: Array, part: Slice, scratch: Scratch) -> None:
    for number in range(len(part.hit_bounds) - 1):
        if batch.ends[part.first + number] == FIRST_END:
            one, other = part.hits[span(part, number)], part.hits[span(part, number + 1)]
            pair_ends(batch, sizes, batch.ordinals[part.first + number], one, other, scratch)
