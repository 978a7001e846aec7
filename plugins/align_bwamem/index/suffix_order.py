"""Compares and sorts suffixes of the text, in a time that does not depend on its repeats.

Suffixes are compared 32 bases at a time, for at most PERIOD bases. A *difference cover* settles the
rest (Kärkkäinen, "Fast BWT in small space by blockwise suffix sorting", 2007): it is a set of
residues modulo PERIOD such that any two positions, moved on by one shift below PERIOD, both land on
it. The suffixes that start on the cover are ranked first, and their ranks break every later tie.

The text is padded with A. Of two suffixes that are then equal, the shorter comes first.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline, prefetch

KEY_BASES = 32
PERIOD = 512
# Every distance up to PERIOD / 2 is a multiple of 16 less a number below 16.
COVER = np.union1d(np.arange(16), np.arange(0, PERIOD // 2 + 1, 16))
PREFETCH_SUFFIXES = 24
_SLOTS = np.searchsorted(COVER, np.arange(PERIOD))  # of each residue in COVER
# For each distance, a residue of the cover that has another that far ahead.
_ANCHORS = COVER[np.isin((np.arange(PERIOD)[:, None] + COVER) % PERIOD, COVER).argmax(axis=1)]
_MAX_INSERTION_SORT = 16


class Text(NamedTuple):
    words: Array  # of 32 bases, the first highest; 2 × PERIOD bases of padding follow
    length: int
    ranks: Array  # of the cover's suffixes, in the text's order; empty until they are sorted


def sort_by_prefix(text: Text, positions: Array, ties: Array) -> bool:
    """Sort suffixes by their first PERIOD bases, and return whether any are still tied.

    `ties[i]` becomes whether suffix i is tied with the one before it.
    """
    # NumPy's vectorised sort does most of the work, on keys whose low bits number the suffixes.
    index_bits, keys = len(positions).bit_length(), np.empty(len(positions), np.uint64)
    _numbered_keys(text, positions, index_bits, keys)
    keys.sort()
    _reorder(positions, index_bits, keys, ties)
    return _refine(text, positions, ties, (64 - index_bits) // 2, PERIOD, keys, _new_stack())


def sort_fully(text: Text, positions: Array) -> None:
    ties = np.empty(len(positions), np.bool_)
    if sort_by_prefix(text, positions, ties):
        _sort_ties(text, positions, ties)


def sort_by_ranks(text: Text, positions: Array, ties: Array, depth: int) -> bool:
    """Sort each run of tied suffixes of the cover by the ranks that lie `depth` bases further on.

    That is a multiple of PERIOD. Return whether ties remain.
    """
    keys = np.empty(len(positions), np.uint64)
    return _refine(text, positions, ties, depth, depth + 1, keys, _new_stack())


def _new_stack() -> Array:
    return np.empty((64, 2), np.int64)


@bare
def write_ranks(ranks: Array, positions: Array, ties: Array, first_rank: int) -> None:
    """Give sorted suffixes of the cover their ranks. Tied ones share the lowest."""
    rank = first_rank
    for number in range(len(positions)):
        rank = rank if ties[number] else first_rank + number
        ranks[_cover_index(positions[number])] = rank


@inline
def key_at(text: Text, position: int) -> np.uint64:
    """The 32 bases from `position` on."""
    word = np.uint64(position >> 5)
    return key_in(text.words[word], text.words[word + np.uint64(1)], position & 31)


@inline
def key_in(word: np.uint64, following: np.uint64, offset: int) -> np.uint64:
    shift = np.uint64(2 * offset)
    return word << shift | following >> np.uint64(1) >> (np.uint64(63) - shift)


@bare
def is_less(text: Text, one: int, other: int, known: int) -> bool:
    """Whether one suffix precedes another, given that they share their first `known` bases.

    Without ranks, only the first PERIOD bases count.
    """
    shift = (_ANCHORS[(other - one) & (PERIOD - 1)] - one) & (PERIOD - 1)
    for depth in range(known, shift if len(text.ranks) else PERIOD, KEY_BASES):
        key, other_key = key_at(text, one + depth), key_at(text, other + depth)
        if key != other_key:
            return bool(key < other_key)
    return len(text.ranks) > 0 and _rank_at(text, one + shift) < _rank_at(text, other + shift)


@inline
def _cover_index(position: int) -> np.uint64:
    return np.uint64(position // PERIOD * len(COVER) + _SLOTS[position & (PERIOD - 1)])


@inline
def _rank_at(text: Text, position: int) -> int:
    """Past the text's end, ranks are negative and fall, so that the shorter suffix wins."""
    if position >= text.length:
        return text.length - 1 - position
    return int(text.ranks[_cover_index(position)])


@inline
def _next_run(ties: Array, first: int) -> tuple[int, int]:
    """The first range of tied suffixes from `first` on, which is empty if there is none."""
    while first + 1 < len(ties) and not ties[np.uint64(first + 1)]:
        first += 1
    end = first + 1
    while end < len(ties) and ties[np.uint64(end)]:
        end += 1
    return (first, end) if end > first + 1 else (len(ties), len(ties))


@bare
def _numbered_keys(text: Text, positions: Array, index_bits: int, keys: Array) -> None:
    _load_keys(text, positions, int(np.int64(0)), keys)
    for number in range(len(keys)):
        keys[number] = keys[number] >> np.uint64(index_bits) << np.uint64(index_bits)
        keys[number] |= np.uint64(number)


@bare
def _reorder(positions: Array, index_bits: int, keys: Array, ties: Array) -> None:
    """Put the suffixes in the order of their sorted, numbered keys, which this overwrites."""
    shift, previous = np.uint64(index_bits), ~np.uint64(0)
    for number in range(len(keys)):
        bases = keys[number] >> shift
        ties[number], previous = bases == previous, bases
        keys[number] = positions[keys[number] ^ bases << shift]
    for number in range(len(keys)):
        positions[number] = keys[number]


@bare
def _refine(
    text: Text, positions: Array, ties: Array, first: int, end: int, keys: Array, stack: Array
) -> bool:
    """Sort each run of tied suffixes by their keys from `first` up to `end` bases into them."""
    has_ties, prefetched, (low, high) = False, 0, _next_run(ties, int(np.int64(0)))
    while low < high:
        for number in range(max(prefetched, high), min(high + 4 * PREFETCH_SUFFIXES, len(ties))):
            prefetch(text.words, (positions[number] + first) >> 5 if ties[number] else 0)
        group, is_tied, prefetched = slice(low, high), True, high + 4 * PREFETCH_SUFFIXES
        for depth in range(first, end, KEY_BASES):
            is_tied = _split(text, positions[group], ties[group], depth, keys, stack)
            if not is_tied:
                break
        has_ties, (low, high) = has_ties or is_tied, _next_run(ties, high)
    return has_ties


@inline
def _split(
    text: Text, positions: Array, ties: Array, depth: int, keys: Array, stack: Array
) -> bool:
    has_ties, (low, high) = False, _next_run(ties, int(np.int64(0)))
    while low < high:
        _load_keys(text, positions[low:high], depth, keys)
        _sort_by_key(keys[: high - low], positions[low:high], stack)
        for offset in range(1, high - low):
            ties[low + offset] = is_tied = keys[offset] == keys[offset - 1]
            has_ties |= is_tied
        low, high = _next_run(ties, high)
    return has_ties


@inline
def _load_keys(text: Text, positions: Array, depth: int, keys: Array) -> None:
    for number in range(len(positions)):
        if depth >= PERIOD:  # flipping the top bit makes signed ranks sort as unsigned keys
            keys[number] = np.uint64(_rank_at(text, positions[number] + depth)) ^ np.uint64(1 << 63)
            continue
        if number + PREFETCH_SUFFIXES < len(positions):
            prefetch(text.words, (positions[number + PREFETCH_SUFFIXES] + depth) >> 5)
        keys[number] = key_at(text, positions[number] + depth)


@bare
def _sort_by_key(keys: Array, positions: Array, stack: Array) -> None:
    """Quicksort with pseudo-random pivots. A pivot that is the least key takes its equals along."""
    low, high, pending, random = 0, len(keys), 0, np.uint64(1)
    while True:
        own_keys, own_positions = keys[low:high], positions[low:high]
        if high - low <= _MAX_INSERTION_SORT:
            _insertion_sort(own_keys, own_positions)
            if not pending:
                return
            pending -= 1
            low, high = stack[pending, 0], stack[pending, 1]
            continue
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        one = own_keys[(random >> np.uint64(16)) % np.uint64(high - low)]
        other, third = own_keys[0], own_keys[(high - low) >> 1]
        pivot = max(min(one, other), min(max(one, other), third))
        middle = low + _partition(own_keys, own_positions, pivot, False)
        if middle == low:
            low += _partition(own_keys, own_positions, pivot, True)
        elif middle - low < high - middle:  # the larger part waits, which bounds the stack
            stack[pending, 0], stack[pending, 1], pending, high = middle, high, pending + 1, middle
        else:
            stack[pending, 0], stack[pending, 1], pending, low = low, middle, pending + 1, middle


@inline
def _partition(keys: Array, positions: Array, pivot: np.uint64, takes_equal: bool) -> int:
    """Move the keys below the pivot to the front, without a branch, and return their number."""
    count = np.uint64(0)
    for number in range(len(keys)):
        key, position = keys[number], positions[number]
        keys[number], positions[number] = keys[count], positions[count]
        keys[count], positions[count] = key, position
        count += np.uint64(key <= pivot if takes_equal else key < pivot)
    return int(np.int64(count))


@inline
def _insertion_sort(keys: Array, positions: Array) -> None:
    one = np.uint64(1)
    for number in range(1, len(keys)):
        key, position, slot = keys[number], positions[number], np.uint64(number)
        while slot and keys[slot - one] > key:
            keys[slot], positions[slot], slot = keys[slot - one], positions[slot - one], slot - one
        keys[slot], positions[slot] = key, position


@bare
def _sort_ties(text: Text, positions: Array, ties: Array) -> None:
    """Heapsort each run of suffixes that share PERIOD bases."""
    low, high = _next_run(ties, int(np.int64(0)))
    while low < high:
        heap = positions[low:high]
        for root in range(len(heap) // 2 - 1, -1, -1):
            _sift_down(text, heap, root)
        for size in range(len(heap) - 1, 0, -1):
            heap[0], heap[size] = heap[size], heap[0]
            _sift_down(text, heap[:size], np.int64(0))
        low, high = _next_run(ties, high)


@inline
def _sift_down(text: Text, heap: Array, root: int | np.int64) -> None:
    known = int(np.int64(PERIOD))
    while 2 * root + 1 < len(heap):
        child = 2 * root + 1
        if child + 1 < len(heap) and is_less(text, heap[child], heap[child + 1], known):
            child += 1
        if not is_less(text, heap[root], heap[child], known):
            return
        heap[root], heap[child], root = heap[child], heap[root], child
