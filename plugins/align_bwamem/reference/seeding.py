"""Seeding: SMEM search, re-seeding and the third round. As in bwa, all results are "SMEMs"."""

from typing import NamedTuple

from align_bwamem.options import BwaOptions
from align_bwamem.reference.fm_index import FmIndex, all_rows, append_base, prepend_base
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS


class Smem(NamedTuple):
    """The read's bases from `begin` up to `end`, and their SA interval."""

    begin: int
    end: int
    row: int
    occurrences: int


@jit
def find_smems(index: FmIndex, options: BwaOptions, read: Array) -> list[Smem]:
    """The results of all three rounds, with duplicates kept, ordered by begin and then end."""
    found = [Smem(0, 0, 0, 0) for _ in range(0)]  # empty, but typed for numba
    pivot = 0
    while pivot < len(read):
        pivot = add_maximal_matches(index, options, read, pivot, 1, found)
    for smem in found.copy():  # re-seeding
        is_long = smem.end - smem.begin >= options.reseed_length
        if is_long and smem.occurrences <= options.reseed_occurrences:
            middle = (smem.begin + smem.end) // 2
            add_maximal_matches(index, options, read, middle, smem.occurrences + 1, found)
    if options.round3_occurrences > 0:
        add_third_round(index, options, read, found)
    for done in range(1, len(found)):
        smem, slot = found[done], done
        while slot > 0 and smem < found[slot - 1]:
            found[slot] = found[slot - 1]
            slot -= 1
        found[slot] = smem
    return found


@jit
def add_maximal_matches(
    index: FmIndex, options: BwaOptions, read: Array, pivot: int, min_size: int, found: list[Smem]
) -> int:
    """Add the long enough maximal matches that cover `pivot` and occur at least `min_size` times.

    Return the end of the match that reaches furthest right, or pivot + 1 if there is none.
    """
    # Going right, keep each end after which the number of occurrences falls.
    interval, end = all_rows(index), pivot
    candidates = [(end, interval) for _ in range(0)]
    while end < len(read) and read[end] != AMBIGUOUS:
        longer = append_base(index, interval, read[end])
        if longer.size < min_size:
            break
        if longer.size == interval.size:
            candidates.pop()
        interval, end = longer, end + 1
        candidates.append((end, interval))
    # Going left, the longest candidate is maximal when it can go no further.
    candidates.reverse()
    begin = pivot
    while candidates:
        can_extend = begin > 0 and read[begin - 1] != AMBIGUOUS
        kept = 0
        for rank in range(len(candidates)):
            candidate_end, interval = candidates[rank]
            longer = prepend_base(index, interval, read[begin - 1]) if can_extend else interval
            if can_extend and longer.size >= min_size:
                if kept == 0 or longer.size != candidates[kept - 1][1].size:
                    candidates[kept] = (candidate_end, longer)
                    kept += 1
            elif rank == 0 and candidate_end - begin >= options.min_seed_length:
                found.append(Smem(begin, candidate_end, interval.row, interval.size))
        while len(candidates) > kept:
            candidates.pop()
        begin -= 1
    return max(end, pivot + 1)


@jit
def add_third_round(index: FmIndex, options: BwaOptions, read: Array, found: list[Smem]) -> None:
    """Cut the read into consecutive pieces, each as soon as it is long enough and rare enough."""
    interval, begin = all_rows(index), 0
    for end in range(1, len(read) + 1):
        if read[end - 1] != AMBIGUOUS:
            interval = append_base(index, interval, read[end - 1])
            if (
                end - begin <= options.min_seed_length
                or interval.size >= options.round3_occurrences
            ):
                continue
            if interval.size > 0:
                found.append(Smem(begin, end, interval.row, interval.size))
        interval, begin = all_rows(index), end


@jit
def rows_to_locate(smem: Smem, options: BwaOptions) -> range:
    """The rows of an SMEM that become seeds: all, or `max_occurrences` evenly spaced ones."""
    stride = max(1, smem.occurrences // options.max_occurrences)
    return range(
        smem.row, smem.row + stride * min(smem.occurrences, options.max_occurrences), stride
    )
