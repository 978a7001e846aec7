"""Seeding: SMEM search, re-seeding and the third round. As in bwa, all results are "SMEMs".

Each round is run for all reads of a slice, with several of `search.py`'s searches under way at
once, so that their cache misses overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.cpu.fm_index import FmIndex
from align_bwamem.cpu.search import DONE, SEARCH, SMEM, START, advance_maximal, advance_third_round
from align_bwamem.options import BwaOptions
from hetbench import Array
from hetbench.jit import bare, inline

SEARCHES_IN_FLIGHT = 24
BASES_PER_SMEM = 6  # sizes the first buffer for SMEMs; a slice that overflows it is seeded again
_SMEM_SEARCH, _RESEEDING, _THIRD_ROUND = range(3)


class _Lists(NamedTuple):
    found: Array  # the SMEMs in the order in which they were found
    smems: Array  # the same by read
    bounds: Array  # of each read's `smems`
    searches: Array


def find_smems(
    index: FmIndex, options: BwaOptions, bases: Array, bounds: Array
) -> tuple[Array, Array]:
    """Each read's SMEMs in order, and the bounds of each read's list."""
    capacity = (bounds[-1] - bounds[0]) // BASES_PER_SMEM + 1
    searches = np.empty(SEARCHES_IN_FLIGHT, SEARCH)
    while True:
        found, smems = np.empty((2, capacity), SMEM)
        lists = _Lists(found, smems, np.empty(len(bounds), np.int64), searches)
        if _run_rounds(index, options, bases, bounds, lists):
            return lists.smems[: lists.bounds[-1]], lists.bounds
        capacity *= 4


@bare
def _run_rounds(
    index: FmIndex, options: BwaOptions, bases: Array, bounds: Array, lists: _Lists
) -> bool:
    """Return False if the lists are too short."""
    count = 0
    for kind in range(3 if options.round3_occurrences > 0 else 2):
        tasks = count if kind == _RESEEDING else len(bounds) - 1
        count = _run_round(index, options, bases, bounds, lists, kind, tasks, count)
        if count > len(lists.found):
            return False
        if kind == _SMEM_SEARCH:
            _group_by_read(lists, count)
    _group_by_read(lists, count)
    for read in range(len(bounds) - 1):
        _sort(lists.smems[lists.bounds[read] : lists.bounds[read + 1]], lists.found)
    return True


@inline
def _run_round(
    index: FmIndex,
    options: BwaOptions,
    bases: Array,
    bounds: Array,
    lists: _Lists,
    kind: int,
    tasks: int,
    count: int,
) -> int:
    """Add a round's SMEMs to the `count` found. A task is a read or, in re-seeding, an SMEM."""
    active = started = 0
    while active or started < tasks:
        while active < len(lists.searches) and started < tasks:
            active += _start(options, lists, kind, started, lists.searches[active])
            started += 1
        for slot in range(active - 1, -1, -1):
            search = lists.searches[slot]
            number = np.uint64(search["read"])
            read = bases[bounds[number] : bounds[number + np.uint64(1)]]
            if kind == _THIRD_ROUND:
                smems = lists.smems[lists.bounds[number] : lists.bounds[number + np.uint64(1)]]
                count = advance_third_round(index, options, read, smems, search, lists.found, count)
            else:
                count = advance_maximal(index, options, read, search, lists.found, count)
            if search["state"] == DONE:
                active -= 1
                lists.searches[slot] = lists.searches[active]
    return count


@inline
def _start(options: BwaOptions, lists: _Lists, kind: int, task: int, search: Any) -> bool:
    """Fill in a task's search, and say whether it is wanted."""
    search["state"], search["read"], search["end"] = START, task, options.min_seed_length
    search["max_begin"], search["min_occurrences"] = 1 << 62, 1
    search["piece"] = search["smems_begun"] = 0
    if kind != _RESEEDING:
        return True
    smem = lists.smems[task]  # only more frequent matches that cover its middle base are wanted
    middle = (smem["begin"] + smem["end"]) // 2
    search["read"], search["end"] = smem["read"], max(middle + 1, options.min_seed_length)
    search["max_begin"], search["min_occurrences"] = middle, smem["occurrences"] + 1
    is_long = smem["end"] - smem["begin"] >= options.reseed_length
    return bool(is_long and smem["occurrences"] <= options.reseed_occurrences)


@inline
def _group_by_read(lists: _Lists, count: int) -> None:
    """A stable counting sort."""
    lists.bounds[:] = 0
    for smem in lists.found[:count]:
        lists.bounds[smem["read"]] += 1
    for read in range(1, len(lists.bounds)):
        lists.bounds[read] += lists.bounds[read - 1]
    for number in range(count - 1, -1, -1):
        read = lists.found[number]["read"]
        lists.bounds[read] -= 1
        lists.smems[lists.bounds[read]] = lists.found[number]


@inline
def _sort(smems: Array, spare: Array) -> None:
    """Sort by begin and then end. This is Shell sort, as a long read has thousands of SMEMs."""
    gap = 1
    while 9 * gap < len(smems):
        gap = 3 * gap + 1
    while gap:
        for done in range(gap, len(smems)):
            slot, key, spare[0] = done, _sort_key(smems, done), smems[done]
            while slot >= gap and key < _sort_key(smems, slot - gap):
                smems[slot], slot = smems[slot - gap], slot - gap
            smems[slot] = spare[0]
        gap //= 3


@inline
def _sort_key(smems: Array, slot: int) -> int:
    return int(smems[slot]["begin"] << 32 | smems[slot]["end"])
