"""bwa's unstable sort, in place, whose order among equal keys shows in its output.

Entries are rows of `keys`, which has two columns, and are put in ascending order of those. With no
`keys`, an entry holds a weight above 32 other bits, and the heaviest comes first.
"""

from hetbench import Array
from hetbench.jit import bare, inline

SMALL_PART = 16
COMB_SHRINK = 1.2473309501039787
STACK_DEPTH = 130


@inline
def _precedes(keys: Array | None, one: int, other: int) -> bool:
    if keys is None:
        return one >> 32 > other >> 32
    column = int(keys[one, 0] == keys[other, 0])
    return bool(keys[one, column] < keys[other, column])


@bare
def introsort(entries: Array, keys: Array | None, stack: Array) -> None:
    depth_limit, pending = 4, int(len(entries) > 2)
    while 1 << depth_limit // 2 < len(entries):
        depth_limit += 2
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(entries), 1
    while pending:
        pending -= 1
        first, end, depth = stack[pending, 0], stack[pending, 1], stack[pending, 2]
        if depth == depth_limit:
            _comb(entries[first:end], keys)
            continue
        pivot = first + _partition(entries[first:end], keys)
        for low, high in ((first, pivot), (pivot + 1, end)):
            if high - low > SMALL_PART:
                stack[pending, 0], stack[pending, 1], stack[pending, 2] = low, high, depth + 1
                pending += 1
    for done in range(1, len(entries)):
        entry, place = entries[done], done
        while place and _precedes(keys, entry, entries[place - 1]):
            entries[place], place = entries[place - 1], place - 1
        entries[place] = entry


@inline
def _partition(part: Array, keys: Array | None) -> int:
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
def _comb(part: Array, keys: Array | None) -> None:
    gap = len(part)
    while True:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap += (11 - gap) * (9 <= gap <= 10)
        is_calm = True
        for low in range(len(part) - gap):
            if _precedes(keys, part[low + gap], part[low]):
                part[low], part[low + gap], is_calm = part[low + gap], part[low], False
        if gap == 2 and is_calm:
            return
