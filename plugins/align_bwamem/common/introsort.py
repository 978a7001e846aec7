"""bwa's introsort. It is not stable, and the order that it gives equal keys shows in the output.

It is a quicksort that falls back on comb sort when it goes too deep, and that leaves short ranges
to a final insertion sort.
"""

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline

MAX_UNSORTED = 16  # a range of up to this many entries is left to the insertion sort
COMB_SHRINK = 1.2473309501039787
_STACK_DEPTH = 130
_RANGE = np.dtype([("first", np.int64), ("end", np.int64), ("depth", np.int64)])


def make_stack() -> Array:
    """Scratch space for `introsort`, which can serve any number of calls on one thread."""
    return np.empty(_STACK_DEPTH, _RANGE)


@inline
def _precedes(keys: Array | None, one: int, other: int) -> bool:
    if keys is None:
        return one >> 32 > other >> 32
    column = int(keys[one, 0] == keys[other, 0])
    return bool(keys[one, column] < keys[other, column])


@bare
def introsort(entries: Array, keys: Array | None, stack: Array) -> None:
    """Sort `entries` in place.

    With `keys`, an entry is the index of a row of `keys`, and entries ascend by that row's two
    columns. Without `keys`, an entry is `weight << 32 | anything`, and entries descend by weight.
    """
    depth_limit, pending = 4, int(len(entries) > 2)
    while 1 << depth_limit // 2 < len(entries):
        depth_limit += 2
    stack[0]["first"], stack[0]["end"], stack[0]["depth"] = 0, len(entries), 1
    while pending:
        pending -= 1
        top = stack[pending]
        first, end, depth = top["first"], top["end"], top["depth"]
        if depth == depth_limit:
            _comb_sort(entries[first:end], keys)
            continue
        pivot = first + _partition(entries[first:end], keys)
        for low, high in ((first, pivot), (pivot + 1, end)):
            if high - low > MAX_UNSORTED:
                top = stack[pending]
                top["first"], top["end"], top["depth"] = low, high, depth + 1
                pending += 1
    for done in range(1, len(entries)):
        entry, slot = entries[done], done
        while slot and _precedes(keys, entry, entries[slot - 1]):
            entries[slot], slot = entries[slot - 1], slot - 1
        entries[slot] = entry


@inline
def _partition(part: Array, keys: Array | None) -> int:
    """Partition around bwa's choice of pivot, and return the index at which the pivot ends up."""
    last = len(part) - 1
    middle = chosen = last // 2 + 1
    if not _precedes(keys, part[middle], part[0]):
        chosen = 0 if _precedes(keys, part[last], part[0]) else last
    elif _precedes(keys, part[middle], part[last]):
        chosen = last
    pivot = part[chosen]
    part[chosen], part[last] = part[last], pivot
    up, down = 0, last
    while True:
        up, down = up + 1, down - 1
        while _precedes(keys, part[up], pivot):
            up += 1
        while up < down and _precedes(keys, pivot, part[down]):
            down -= 1
        if up >= down:
            part[last], part[up] = part[up], pivot
            return up
        part[up], part[down] = part[down], part[up]


@inline
def _comb_sort(part: Array, keys: Array | None) -> None:
    gap = len(part)
    while True:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap = 11 if 9 <= gap <= 10 else gap
        swapped = False
        for low in range(len(part) - gap):
            if _precedes(keys, part[low + gap], part[low]):
                part[low], part[low + gap], swapped = part[low + gap], part[low], True
        if gap == 2 and not swapped:
            return
