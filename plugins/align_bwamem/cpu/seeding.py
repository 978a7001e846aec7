"""Seeding: SMEM search, re-seeding and the third round. As in bwa, all results are "SMEMs".

The search finds the same SMEMs as bwa's in fewer steps; `kernels/seeding.h` explains how.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.cpu.fm_index import (
    FmIndex,
    Interval,
    append_base,
    kmer_interval,
    locate,
    prepend_base,
    text_base,
)
from align_bwamem.options import BwaOptions
from hetbench import Array
from hetbench.jit import bare, inline, prefetch
from hetbench.sequences import AMBIGUOUS

# The read's bases from `begin` up to `end` occur in the text. `start` is the first row of their SA
# interval or, if `is_located`, the text position of their only occurrence.
SMEM = np.dtype(
    [
        ("start", np.int64),
        ("occurrences", np.int64),
        ("begin", np.int64),
        ("end", np.int64),
        ("is_located", np.bool_),
    ],
    align=True,
)
# Most unique k-mers are chance hits. A few more extension steps rule one out more cheaply than
# a suffix-array look-up would.
STEPS_BEFORE_LOCATING = 3


class Match(NamedTuple):
    """An exact match during the search. Its fields are those of SMEM and of Interval."""

    begin: int
    end: int
    start: int
    reverse_row: int
    size: int
    is_located: bool


@bare
def find_smems(
    index: FmIndex, options: BwaOptions, bases: Array, bounds: Array, smems: Array, ends: Array
) -> bool:
    """Fill `smems` with each read's SMEMs in order, and `ends` with where each read's list ends.

    Return False if `smems` is too short.
    """
    count = 0
    for number in range(len(bounds) - 1):
        if number + 2 < len(bounds):
            _prefetch_kmers(index, options, bases[bounds[number + 1] : bounds[number + 2]])
        read, first = bases[bounds[number] : bounds[number + 1]], count
        count = round1_end = _add_maximal_matches(
            index, options, read, 0, len(read), 1, smems, count
        )
        for smem in smems[first:round1_end]:
            is_long = smem["end"] - smem["begin"] >= options.reseed_length
            if is_long and smem["occurrences"] <= options.reseed_occurrences:
                middle, min_size = (smem["begin"] + smem["end"]) // 2, smem["occurrences"] + 1
                count = _add_maximal_matches(
                    index, options, read, middle, middle, min_size, smems, count
                )
        if options.round3_occurrences > 0:
            count = _add_third_round(index, options, read, smems[first:round1_end], smems, count)
        if count > len(smems):
            return False
        _sort(smems[first:count])
        ends[number] = count
    return True


@inline
def _prefetch_kmers(index: FmIndex, options: BwaOptions, read: Array) -> None:
    """Prefetch the k-mer table's entries that the third round is likely to need."""
    for end in range(options.min_seed_length + 1, len(read) + 1, options.min_seed_length + 1):
        prefetch(index.kmers, 4 * max(_kmer_before(index, read, end), 0))


@inline
def _kmer_before(index: FmIndex, read: Array, end: int) -> int:
    """The code of the k-mer that ends at `end`, or -1 if it holds an ambiguous base."""
    kmer = seen = 0
    for base in read[end - index.kmer_length : end]:
        kmer, seen = kmer << 2 | base, seen | base
    return -1 if seen >= AMBIGUOUS else kmer


@inline
def _add(smems: Array, count: int, found: Match) -> int:
    """Store a match at index `count` if that fits, and return count + 1 in any case."""
    if count < len(smems):
        smem = smems[count]
        smem["start"], smem["occurrences"] = found.start, found.size
        smem["begin"], smem["end"], smem["is_located"] = found.begin, found.end, found.is_located
    return count + 1


@inline
def _add_maximal_matches(
    index: FmIndex,
    options: BwaOptions,
    read: Array,
    low: int,
    high: int,
    min_size: int,
    smems: Array,
    count: int,
) -> int:
    """Add the maximal matches that occur at least `min_size` times, and return the new count.

    Only those that end after `low` and begin at or before `high` are added: the whole read for the
    SMEM search, and the middle base of an SMEM for re-seeding.
    """
    end = max(low + 1, options.min_seed_length)
    while end <= len(read):
        found = _extend_left(index, read, end, min_size)
        if found.begin > high:
            break
        if end - found.begin < options.min_seed_length:
            end = found.begin + options.min_seed_length
        else:
            found = _extend_right(index, read, found, min_size)
            count, end = _add(smems, count, found), found.end + 1
    return count


@bare
def _extend_left(index: FmIndex, read: Array, end: int, min_size: int) -> Match:
    """The longest match that ends at `end` and occurs at least `min_size` times.

    If it is shorter than a k-mer, the result has only `begin`, which is then a lower bound.
    """
    kmer, begin = _kmer_before(index, read, end), end - index.kmer_length
    interval = kmer_interval(index, kmer) if kmer >= 0 else Interval(0, 0, 0)
    if interval.size < min_size:
        return Match(begin + 1, end, 0, 0, 0, False)
    while begin > 0 and read[begin - 1] != AMBIGUOUS:
        if interval.size == 1 and end - begin >= index.kmer_length + STEPS_BEFORE_LOCATING:
            position = locate(index, interval.row)
            while min(begin, position) > 0 and read[begin - 1] == text_base(index, position - 1):
                begin, position = begin - 1, position - 1
            return Match(begin, end, position, 0, 1, True)
        longer = prepend_base(index, interval, int(np.int64(read[begin - 1])))
        if longer.size < min_size:
            break
        interval, begin = longer, begin - 1
    return Match(begin, end, interval.row, interval.reverse_row, interval.size, False)


@bare
def _extend_right(index: FmIndex, read: Array, found: Match, min_size: int) -> Match:
    """Extend a match to the right for as long as it occurs at least `min_size` times."""
    begin, end = found.begin, found.end
    interval = Interval(found.start, found.reverse_row, found.size)
    while interval.size > 1:
        is_blocked = end == len(read) or read[end] == AMBIGUOUS
        longer = (
            Interval(0, 0, 0)
            if is_blocked
            else append_base(index, interval, int(np.int64(read[end])))
        )
        if longer.size < min_size:
            return Match(begin, end, interval.row, interval.reverse_row, interval.size, False)
        interval, end = longer, end + 1
    position = interval.row if found.is_located else locate(index, interval.row)
    last = min(len(read), index.text_length - position + begin)
    while end < last and read[end] == text_base(index, position + end - begin):
        end += 1
    return Match(begin, end, position, 0, 1, True)


@inline
def _add_third_round(
    index: FmIndex, options: BwaOptions, read: Array, round1: Array, smems: Array, count: int
) -> int:
    """Add the third round's seeds, and return the new count. `round1` has the read's true SMEMs.

    The read is cut into consecutive pieces, each ending as soon as it is long enough and rare
    enough.
    """
    begin = started = 0
    while begin + options.min_seed_length < len(read):
        end = begin + options.min_seed_length + 1
        while started < len(round1) and round1[started]["begin"] <= begin:
            started += 1
        if started == 0 or round1[started - 1]["end"] < end:
            # A piece that is in no SMEM does not occur. Skip it, or up to an ambiguous base in it.
            begin += 1
            while begin < end and read[begin - 1] != AMBIGUOUS:
                begin += 1
            continue
        smem, left = round1[started - 1], end - index.kmer_length
        is_in_unique_smem = smem["is_located"] and options.round3_occurrences > 1
        interval = kmer_interval(index, _kmer_before(index, read, end))
        while left > begin and not (is_in_unique_smem and interval.size == 1):
            interval, left = (
                prepend_base(index, interval, int(np.int64(read[left - 1]))),
                left - 1,
            )
        if is_in_unique_smem and interval.size == 1:
            # A unique piece inside a unique SMEM takes its position from the SMEM.
            position = smem["start"] + begin - smem["begin"]
            count, begin = _add(smems, count, Match(begin, end, position, 0, 1, True)), end
            continue
        while interval.size >= options.round3_occurrences:
            is_blocked = end == len(read) or read[end] == AMBIGUOUS
            interval = (
                Interval(0, 0, 0)
                if is_blocked
                else append_base(index, interval, int(np.int64(read[end])))
            )
            end += 1
        if interval.size > 0:
            count = _add(smems, count, Match(begin, end, interval.row, 0, interval.size, False))
        begin = end
    return count


@inline
def _sort(smems: Array) -> None:
    """Sort by begin and then end. This is Shell sort, as a long read has thousands of SMEMs."""
    gap = 1
    while 9 * gap < len(smems):
        gap = 3 * gap + 1
    while gap:
        for done in range(gap, len(smems)):
            slot = done
            while slot >= gap and _sort_key(smems, slot) < _sort_key(smems, slot - gap):
                smem = smems[slot]
                begin, end, size = smem["begin"], smem["end"], smem["occurrences"]
                moved = Match(begin, end, smem["start"], 0, size, smem["is_located"])
                smems[slot] = smems[slot - gap]
                _add(smems, slot - gap, moved)
                slot -= gap
        gap //= 3


@inline
def _sort_key(smems: Array, slot: int) -> int:
    return int(smems[slot]["begin"] << 32 | smems[slot]["end"])
