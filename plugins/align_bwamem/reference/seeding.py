"""The three seeding rounds."""

from typing import NamedTuple

from align_bwamem.options import Options
from align_bwamem.reference.fm_index import FmIndex, all_rows, append, prepend
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS


class Match(NamedTuple):
    begin: int
    end: int
    row: int
    occurrences: int


@jit
def find_matches(index: FmIndex, options: Options, read: Array) -> list[Match]:
    """The results of all rounds, duplicates kept, ordered by begin and then end."""
    found = [Match(0, 0, 0, 0) for _ in range(0)]
    place = 0
    while place < len(read):
        place = add_maximal_ranges(index, options, read, place, 1, found)
    for match in found.copy():
        is_long = match.end - match.begin >= options.reseed_length
        if is_long and match.occurrences <= options.reseed_occurrences:
            middle = (match.begin + match.end) // 2
            add_maximal_ranges(index, options, read, middle, match.occurrences + 1, found)
    if options.round3_occurrences > 0:
        add_rare_pieces(index, options, read, found)
    for done in range(1, len(found)):
        match, place = found[done], done
        while place > 0 and match < found[place - 1]:
            found[place] = found[place - 1]
            place -= 1
        found[place] = match
    return found


@jit
def add_maximal_ranges(
    index: FmIndex, options: Options, read: Array, place: int, least: int, found: list[Match]
) -> int:
    """Add the long enough maximal ranges that cover `place` and occur at least `least` times.

    Return the end of the one that reaches furthest, or place + 1.
    """
    # Going right, keep each end after which the number of occurrences falls.
    interval, end = all_rows(index), place
    candidates = [(end, interval) for _ in range(0)]
    while end < len(read) and read[end] != AMBIGUOUS:
        longer = append(index, interval, read[end])
        if longer.size < least:
            break
        if longer.size == interval.size:
            candidates.pop()
        interval, end = longer, end + 1
        candidates.append((end, interval))
    # Going left, the longest candidate is maximal when it can go no further.
    candidates.reverse()
    begin = place
    while candidates:
        can_grow = begin > 0 and read[begin - 1] != AMBIGUOUS
        kept = 0
        for rank in range(len(candidates)):
            own_end, interval = candidates[rank]
            longer = prepend(index, interval, read[begin - 1]) if can_grow else interval
            if can_grow and longer.size >= least:
                if kept == 0 or longer.size != candidates[kept - 1][1].size:
                    candidates[kept] = (own_end, longer)
                    kept += 1
            elif rank == 0 and own_end - begin >= options.min_seed_length:
                found.append(Match(begin, own_end, interval.row, interval.size))
        while len(candidates) > kept:
            candidates.pop()
        begin -= 1
    return max(end, place + 1)


@jit
def add_rare_pieces(index: FmIndex, options: Options, read: Array, found: list[Match]) -> None:
    """Round 3: cut the read wherever the piece so far is long enough and rare enough."""
    interval, begin = all_rows(index), 0
    for end in range(1, len(read) + 1):
        if read[end - 1] != AMBIGUOUS:
            interval = append(index, interval, read[end - 1])
            if (
                end - begin <= options.min_seed_length
                or interval.size >= options.round3_occurrences
            ):
                continue
            if interval.size > 0:
                found.append(Match(begin, end, interval.row, interval.size))
        interval, begin = all_rows(index), end


@jit
def rows_to_locate(match: Match, options: Options) -> range:
    """A frequent match is thinned, not skipped."""
    stride = max(1, match.occurrences // options.max_occurrences)
    return range(
        match.row, match.row + stride * min(match.occurrences, options.max_occurrences), stride
    )
