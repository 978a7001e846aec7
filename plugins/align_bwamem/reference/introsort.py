"""bwa's introsort. It is not stable, and the order that it gives equal keys shows in the output.

It is a quicksort that falls back on comb sort when it goes too deep, and that leaves short ranges
to a final insertion sort.
"""

from hetbench import Array
from hetbench.jit import jit

Item = tuple[int, int]  # a key, and the item's index in the input

MAX_UNSORTED = 16  # a range of up to this many items is left to the insertion sort
COMB_SHRINK = 1.2473309501039787


@jit
def introsort_order(keys: list[int]) -> list[int]:
    """The indices of the keys in ascending order of key, like numpy's argsort."""
    items = [(keys[index], index) for index in range(len(keys))]
    bits = 2
    while 1 << bits < len(items):
        bits += 1
    ranges = [(0, len(items) - 1, 1)]
    while ranges and len(items) > 2:
        first, last, depth = ranges.pop()
        if depth == 2 * bits:
            comb_sort(items, first, last)
            continue
        pivot = partition(items, first, last)
        for low, high in ((first, pivot - 1), (pivot + 1, last)):
            if high - low + 1 > MAX_UNSORTED:
                ranges.append((low, high, depth + 1))
    for done in range(1, len(items)):
        while done > 0 and items[done][0] < items[done - 1][0]:
            swap(items, done, done - 1)
            done -= 1
    return [index for _, index in items]


@jit
def introsort_array(keys: Array) -> list[int]:
    return introsort_order(list(keys))


@jit
def swap(items: list[Item], one: int, other: int) -> None:
    items[one], items[other] = items[other], items[one]


@jit
def partition(items: list[Item], first: int, last: int) -> int:
    """Partition from `first` to `last`, both included, and return where the pivot ends up."""
    middle = (first + last) // 2 + 1
    if items[middle][0] < items[first][0]:
        chosen = last if items[middle][0] < items[last][0] else middle
    else:
        chosen = first if items[last][0] < items[first][0] else last
    swap(items, chosen, last)
    pivot = items[last][0]
    from_left = [index for index in range(first + 1, last + 1) if items[index][0] >= pivot]
    from_right = [index for index in range(last - 1, first, -1) if items[index][0] <= pivot]
    swaps = 0
    while swaps < len(from_right) and from_left[swaps] < from_right[swaps]:
        swap(items, from_left[swaps], from_right[swaps])
        swaps += 1
    pivot_index = min(from_left[swaps], from_right[swaps - 1]) if swaps else from_left[0]
    swap(items, pivot_index, last)
    return pivot_index


@jit
def comb_sort(items: list[Item], first: int, last: int) -> None:
    gap, swapped = last - first + 1, True
    while gap > 2 or swapped:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap = 11 if 9 <= gap <= 10 else gap
        swapped = False
        for index in range(first, last + 1 - gap):
            if items[index + gap][0] < items[index][0]:
                swap(items, index, index + gap)
                swapped = True
