"""The three seeding rounds, by the search that `kernels/seeding.h` describes."""

from typing import NamedTuple

import numpy as np

from align_bwamem.cpu.fm_index import Index, append, kmer_interval, locate, prepend, text_base
from align_bwamem.options import Options
from hetbench import Array
from hetbench.jit import bare, inline, prefetch
from hetbench.sequences import AMBIGUOUS

# `first` is a row or, if the match `is_located`, its one position in the text.
SMEM = np.dtype(
    [
        ("first", np.int64),
        ("occurrences", np.int64),
        ("begin", np.int64),
        ("end", np.int64),
        ("is_located", np.bool_),
    ],
    align=True,
)
# Most unique k-mers are chance hits, which a step or two ends more cheaply than a look-up would.
STEPS_BEFORE_LOCATING = 3


class Range(NamedTuple):
    begin: int
    end: int
    first: int
    mirror_row: int
    size: int
    is_located: bool


@bare
def find_matches(
    index: Index, options: Options, bases: Array, bounds: Array, matches: Array, ends: Array
) -> bool:
    """Fill in the reads' sorted match lists, and where each ends. Return False if out of room."""
    count = 0
    for number in range(len(bounds) - 1):
        if number + 2 < len(bounds):
            _prefetch_kmers(index, options, bases[bounds[number + 1] : bounds[number + 2]])
        read, first = bases[bounds[number] : bounds[number + 1]], count
        count = smems = _add_ranges(index, options, read, 0, len(read), 1, matches, count)
        for smem in matches[first:smems]:
            is_long = smem["end"] - smem["begin"] >= options.reseed_length
            if is_long and smem["occurrences"] <= options.reseed_occurrences:
                middle, least = (smem["begin"] + smem["end"]) // 2, smem["occurrences"] + 1
                count = _add_ranges(index, options, read, middle, middle, least, matches, count)
        if options.round3_occurrences > 0:
            count = _add_pieces(index, options, read, matches[first:smems], matches, count)
        if count > len(matches):
            return False
        _sort(matches[first:count])
        ends[number] = count
    return True


@inline
def _prefetch_kmers(index: Index, options: Options, read: Array) -> None:
    """Start on the look-ups that round 3 will make."""
    for end in range(options.min_seed_length + 1, len(read) + 1, options.min_seed_length + 1):
        prefetch(index.kmers, 4 * max(_kmer_before(index, read, end), 0))


@inline
def _kmer_before(index: Index, read: Array, end: int) -> int:
    """The k-mer that ends here, or -1 if it holds an ambiguous base."""
    kmer = seen = 0
    for base in read[end - index.kmer_length : end]:
        kmer, seen = kmer << 2 | base, seen | base
    return -1 if seen >= AMBIGUOUS else kmer


@inline
def _add(matches: Array, count: int, found: Range) -> int:
    if count < len(matches):
        match = matches[count]
        match["first"], match["occurrences"] = found.first, found.size
        match["begin"], match["end"], match["is_located"] = found.begin, found.end, found.is_located
    return count + 1


@inline
def _add_ranges(
    index: Index,
    options: Options,
    read: Array,
    low: int,
    high: int,
    least: int,
    matches: Array,
    count: int,
) -> int:
    """Add the maximal ranges with `least` occurrences that end after `low` and begin by `high`."""
    end = max(low + 1, options.min_seed_length)
    while end <= len(read):
        found = _grow_left(index, read, end, least)
        if found.begin > high:
            break
        if end - found.begin < options.min_seed_length:
            end = found.begin + options.min_seed_length
        else:
            found = _grow_right(index, read, found, least)
            count, end = _add(matches, count, found), found.end + 1
    return count


@bare
def _grow_left(index: Index, read: Array, end: int, least: int) -> Range:
    """The longest range that ends here. If it is shorter than a k-mer, only `begin` is set."""
    kmer, begin = _kmer_before(index, read, end), end - index.kmer_length
    interval = kmer_interval(index, kmer) if kmer >= 0 else (0, 0, 0)
    if interval[2] < least:
        return Range(begin + 1, end, 0, 0, 0, False)
    while begin > 0 and read[begin - 1] != AMBIGUOUS:
        if interval[2] == 1 and end - begin >= index.kmer_length + STEPS_BEFORE_LOCATING:
            position = locate(index, interval[0])
            while min(begin, position) > 0 and read[begin - 1] == text_base(index, position - 1):
                begin, position = begin - 1, position - 1
            return Range(begin, end, position, 0, 1, True)
        longer = prepend(index, interval, int(np.int64(read[begin - 1])))
        if longer[2] < least:
            break
        interval, begin = longer, begin - 1
    return Range(begin, end, interval[0], interval[1], interval[2], False)


@bare
def _grow_right(index: Index, read: Array, found: Range, least: int) -> Range:
    begin, end, interval = found.begin, found.end, (found.first, found.mirror_row, found.size)
    while interval[2] > 1:
        is_blocked = end == len(read) or read[end] == AMBIGUOUS
        longer = (0, 0, 0) if is_blocked else append(index, interval, int(np.int64(read[end])))
        if longer[2] < least:
            return Range(begin, end, interval[0], interval[1], interval[2], False)
        interval, end = longer, end + 1
    position = interval[0] if found.is_located else locate(index, interval[0])
    last = min(len(read), index.text_length - position + begin)
    while end < last and read[end] == text_base(index, position + end - begin):
        end += 1
    return Range(begin, end, position, 0, 1, True)


@inline
def _add_pieces(
    index: Index, options: Options, read: Array, smems: Array, matches: Array, count: int
) -> int:
    """Round 3."""
    begin = passed = 0
    while begin + options.min_seed_length < len(read):
        end = begin + options.min_seed_length + 1
        while passed < len(smems) and smems[passed]["begin"] <= begin:
            passed += 1
        if passed == 0 or smems[passed - 1]["end"] < end:
            # The piece does not occur. An ambiguous base cuts it short.
            begin += 1
            while begin < end and read[begin - 1] != AMBIGUOUS:
                begin += 1
            continue
        smem, left = smems[passed - 1], end - index.kmer_length
        can_inherit = smem["is_located"] and options.round3_occurrences > 1
        interval = kmer_interval(index, _kmer_before(index, read, end))
        while left > begin and not (can_inherit and interval[2] == 1):
            interval, left = prepend(index, interval, int(np.int64(read[left - 1]))), left - 1
        if can_inherit and interval[2] == 1:
            position = smem["first"] + begin - smem["begin"]
            count, begin = _add(matches, count, Range(begin, end, position, 0, 1, True)), end
            continue
        while interval[2] >= options.round3_occurrences:
            is_blocked = end == len(read) or read[end] == AMBIGUOUS
            interval = (
                (0, 0, 0) if is_blocked else append(index, interval, int(np.int64(read[end])))
            )
            end += 1
        if interval[2] > 0:
            count = _add(matches, count, Range(begin, end, interval[0], 0, interval[2], False))
        begin = end
    return count


@inline
def _sort(matches: Array) -> None:
    """Shell sort: a long read has thousands of matches."""
    gap = 1
    while 9 * gap < len(matches):
        gap = 3 * gap + 1
    while gap:
        for done in range(gap, len(matches)):
            place = done
            while place >= gap and _key(matches, place) < _key(matches, place - gap):
                one = matches[place]
                moved = Range(
                    one["begin"], one["end"], one["first"], 0, one["occurrences"], one["is_located"]
                )
                matches[place] = matches[place - gap]
                _add(matches, place - gap, moved)
                place -= gap
        gap //= 3


@inline
def _key(matches: Array, place: int) -> int:
    return int(matches[place]["begin"] << 32 | matches[place]["end"])
