"""The searches of seeding, as state machines that stop wherever they would wait for memory.

Nearly every step of a search reads a random place in the index. So a search prefetches that place
and returns, and the caller advances others meanwhile. `kernels/seeding.h` explains the searches,
which find the same SMEMs as bwa's in fewer steps.
"""

from typing import Any

import numpy as np

from align_bwamem.cpu.fm_index import (
    FmIndex,
    Interval,
    append_base,
    kmer_interval,
    lf_mapping,
    prepend_base,
    text_base,
)
from align_bwamem.options import BwaOptions
from hetbench import Array
from hetbench.jit import bare, inline, prefetch
from hetbench.sequences import AMBIGUOUS

# The read's bases from `begin` up to `end` occur in the text. `start` is the first row of their SA
# interval or, if `is_located`, the text position of their only occurrence.
_MATCH = [(name, np.int64) for name in ("read", "begin", "end", "start", "occurrences")]
SMEM = np.dtype([*_MATCH, ("is_located", np.bool_)], align=True)
SEARCH = np.dtype(
    [
        *_MATCH,
        ("reverse_row", np.int64),
        ("state", np.int64),
        ("kmer", np.int64),  # that is being looked up
        ("steps", np.int64),  # of LF-mapping, while the match is being located
        ("max_begin", np.int64),  # of the maximal matches that are wanted,
        ("min_occurrences", np.int64),  # and how often they must occur
        ("piece", np.int64),  # in the third round: where the seed begins,
        ("smems_begun", np.int64),  # and how many of the read's SMEMs begin there or before
        ("is_located", np.bool_),
    ],
    align=True,
)
# The states in which a search waits for memory, those that it passes through, and the last.
_KMER, _LEFT, _RIGHT, _LOCATE, _COMPARE = range(5)
START, _TRY_LEFT, _LEFT_DONE, _TRY_RIGHT, _FOUND, DONE = range(5, 11)
# Most unique k-mers are chance hits. A few more extension steps rule one out more cheaply than
# a suffix-array look-up would.
STEPS_BEFORE_LOCATING = 3


@bare
def advance_maximal(
    index: FmIndex, options: BwaOptions, read: Array, search: Any, found: Array, count: int
) -> int:
    """Advance a search for the maximal matches that end at `search["end"]` or later.

    Each is the longest that reaches left from there, extended to the right. Return the new `count`
    of `found`.
    """
    state = search["state"]
    if state == _KMER:
        _set_interval(search, kmer_interval(index, search["kmer"]))
        is_too_rare = search["occurrences"] < search["min_occurrences"]
        search["begin"] += is_too_rare
        state = _LEFT_DONE if is_too_rare else _TRY_LEFT
    elif state == _LEFT:
        state = (
            _TRY_LEFT if _step_left(index, read, search, search["min_occurrences"]) else _LEFT_DONE
        )
    elif state == _RIGHT:
        state = (
            _TRY_RIGHT if _step_right(index, read, search, search["min_occurrences"]) else _FOUND
        )
    elif state == _LOCATE:
        state = _step_to_sample(index, search)
    elif state == _COMPARE:
        _compare_left(index, read, search)
        state = _LEFT_DONE
    while START <= state < DONE:
        begin, end = search["begin"], search["end"]
        if state == _TRY_LEFT:
            if not _is_base(read, begin - 1):
                state = _LEFT_DONE
            elif (
                search["occurrences"] == 1
                and end - begin >= index.kmer_length + STEPS_BEFORE_LOCATING
            ):
                state = _await_sample(index, search, np.int64(0))
            else:
                state = _await_ranks(index, search, _LEFT)
        elif state == _LEFT_DONE:
            state = DONE if begin > search["max_begin"] else _TRY_RIGHT
            if state != DONE and end - begin < options.min_seed_length:
                search["end"], state = begin + options.min_seed_length, START
        elif state == _TRY_RIGHT:
            if search["is_located"]:
                _compare_right(index, read, search)
                state = _FOUND
            elif search["occurrences"] == 1:
                state = _await_sample(index, search, np.int64(0))
            else:
                state = _await_ranks(index, search, _RIGHT) if _is_base(read, end) else _FOUND
        elif state == _FOUND:
            count, search["end"], state = _add(found, count, search), end + 1, START
        elif end > len(read):
            state = DONE
        else:
            state = _await_kmer(index, read, search)
            if search["kmer"] < 0:
                search["begin"], state = search["begin"] + 1, _LEFT_DONE
    search["state"] = state
    return count


@bare
def advance_third_round(
    index: FmIndex,
    options: BwaOptions,
    read: Array,
    smems: Array,
    search: Any,
    found: Array,
    count: int,
) -> int:
    """Advance the third round of a read with these true SMEMs, and return the new `count`.

    The read is cut into consecutive pieces, each ending once it is long enough and rare enough.
    """
    state = search["state"]
    if state == _KMER:
        _set_interval(search, kmer_interval(index, search["kmer"]))
        state = _TRY_LEFT
    elif state == _LEFT:
        _step_left(index, read, search, np.int64(0))
        state = _TRY_LEFT
    elif state == _RIGHT:
        _step_right(index, read, search, np.int64(0))
        state = _TRY_RIGHT
    while START <= state < DONE:
        if state == _TRY_LEFT:
            smem = smems[search["smems_begun"] - 1]
            if smem["is_located"] and search["occurrences"] == 1 and options.round3_occurrences > 1:
                # A unique piece inside a unique SMEM takes its position from the SMEM.
                search["start"] = smem["start"] + search["piece"] - smem["begin"]
                search["begin"], search["is_located"], state = search["piece"], True, _FOUND
            elif search["begin"] > search["piece"]:
                state = _await_ranks(index, search, _LEFT)
            else:
                state = _TRY_RIGHT
        elif state == _TRY_RIGHT:
            if search["occurrences"] < options.round3_occurrences:
                state = _FOUND
            elif _is_base(read, search["end"]):
                state = _await_ranks(index, search, _RIGHT)
            else:
                search["piece"], state = search["end"] + 1, START
        elif state == _FOUND:
            count = _add(found, count, search) if search["occurrences"] else count
            search["piece"], state = search["end"], START
        else:
            state = (
                _await_kmer(index, read, search)
                if _next_piece(options, read, smems, search)
                else DONE
            )
    search["state"] = state
    return count


@inline
def _next_piece(options: BwaOptions, read: Array, smems: Array, search: Any) -> bool:
    """Move on to the first piece that occurs, and say whether there is one."""
    begin, begun = search["piece"], search["smems_begun"]
    while begin + options.min_seed_length < len(read):
        end = begin + options.min_seed_length + 1
        while begun < len(smems) and smems[begun]["begin"] <= begin:
            begun += 1
        if begun and smems[begun - 1]["end"] >= end:
            search["piece"], search["end"], search["smems_begun"] = begin, end, begun
            return True
        # A piece that is in no SMEM does not occur. Skip it, or up to an ambiguous base in it.
        begin += 1
        while begin < end and read[begin - 1] != AMBIGUOUS:
            begin += 1
    return False


@inline
def _is_base(read: Array, at: int) -> bool:
    return 0 <= at < len(read) and read[np.uint64(at)] != AMBIGUOUS


@inline
def _add(found: Array, count: int, search: Any) -> int:
    """Store the match at index `count` if that fits, and return count + 1 in any case."""
    if count < len(found):
        smem = found[count]
        smem["read"], smem["begin"], smem["end"] = search["read"], search["begin"], search["end"]
        smem["start"], smem["occurrences"] = search["start"], search["occurrences"]
        smem["is_located"] = search["is_located"]
    return count + 1


@inline
def _interval(search: Any) -> Interval:
    return Interval(search["start"], search["reverse_row"], search["occurrences"])


@inline
def _set_interval(search: Any, interval: Interval) -> None:
    search["start"], search["reverse_row"], search["occurrences"] = interval


@inline
def _await_kmer(index: FmIndex, read: Array, search: Any) -> int:
    """Begin anew with the k-mer that ends at `end`. Its code is -1 if it has an ambiguous base."""
    kmer = seen = 0
    search["begin"], search["is_located"] = search["end"] - index.kmer_length, False
    for base in read[search["begin"] : search["end"]]:
        kmer, seen = kmer << 2 | base, seen | base
    search["kmer"] = -1 if seen >= AMBIGUOUS else kmer
    prefetch(index.kmers, 4 * max(search["kmer"], 0))
    return _KMER


@inline
def _await_ranks(index: FmIndex, search: Any, state: int) -> int:
    row = search["start"] if state == _LEFT else search["reverse_row"]
    prefetch(index.blocks, 4 * (row >> 6))
    prefetch(index.blocks, 4 * (row + search["occurrences"] >> 6))
    return state


@inline
def _await_sample(index: FmIndex, search: Any, steps: int | np.int64) -> int:
    search["steps"] = steps
    if search["start"] & ((1 << index.suffix_shift) - 1):
        prefetch(index.blocks, 4 * (search["start"] >> 6))
    else:
        prefetch(index.suffixes, search["start"] >> index.suffix_shift)
    return _LOCATE


@inline
def _step_left(index: FmIndex, read: Array, search: Any, min_size: int | np.int64) -> bool:
    """Take in the base on the left, if the match then still occurs `min_size` times."""
    base = int(np.int64(read[np.uint64(search["begin"] - 1)]))
    longer = prepend_base(index, _interval(search), base)
    if longer.size >= min_size:
        _set_interval(search, longer)
        search["begin"] -= 1
    return bool(longer.size >= min_size)


@inline
def _step_right(index: FmIndex, read: Array, search: Any, min_size: int | np.int64) -> bool:
    longer = append_base(index, _interval(search), int(np.int64(read[np.uint64(search["end"])])))
    if longer.size >= min_size:
        _set_interval(search, longer)
        search["end"] += 1
    return bool(longer.size >= min_size)


@inline
def _step_to_sample(index: FmIndex, search: Any) -> int:
    """One step of locating a unique match."""
    row, position = search["start"], search["steps"]
    if row != index.primary:
        if row & ((1 << index.suffix_shift) - 1):
            search["start"] = lf_mapping(index, row)
            return _await_sample(index, search, search["steps"] + 1)
        position += int(np.int64(index.suffixes[row >> index.suffix_shift]))
    search["start"], search["is_located"] = position, True
    prefetch(index.packed, min(position, index.text_length - 1 - position) >> 2)
    return _COMPARE


@inline
def _compare_left(index: FmIndex, read: Array, search: Any) -> None:
    begin, position = search["begin"], search["start"]
    while min(begin, position) > 0 and read[np.uint64(begin - 1)] == text_base(index, position - 1):
        begin, position = begin - 1, position - 1
    search["begin"], search["start"] = begin, position


@inline
def _compare_right(index: FmIndex, read: Array, search: Any) -> None:
    end, diagonal = search["end"], search["start"] - search["begin"]
    last = min(len(read), index.text_length - diagonal)
    while end < last and read[np.uint64(end)] == text_base(index, diagonal + end):
        end += 1
    search["end"] = end
