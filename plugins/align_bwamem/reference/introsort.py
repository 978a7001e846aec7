"""bwa's unstable sort, whose order among equal keys shows in its output.

It is a stable sort of the array as an incomplete quicksort leaves it.
"""

from hetbench.jit import jit

Item = tuple[int, int]  # a key, and the item's place in the input

LEFT_UNSORTED = 16
COMB_SHRINK = 1.2473309501039787


@jit
def introsort_order(keys: list[int]) -> list[int]:
    """The places of the keys, in ascending order of key."""
    items = [(keys[place], place) for place in range(len(keys))]
    bits = 2
    while 1 << bits < len(items):
        bits += 1
    parts = [(0, len(items) - 1, 1)]
    while parts and len(items) > 2:
        first, last, depth = parts.pop()
        if depth == 2 * bits:
            comb(items, first, last)
            continue
        pivot = partition(items, first, last)
        for low, high in ((first, pivot - 1), (pivot + 1, last)):
            if high - low + 1 > LEFT_UNSORTED:
                parts.append((low, high, depth + 1))
    for done in range(1, len(items)):
        while done > 0 and items[done][0] < items[done - 1][0]:
            swap(items, done, done - 1)
            done -= 1
    return [place for _, place in items]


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
    ups = [place for place in range(first + 1, last + 1) if items[place][0] >= pivot]
    downs = [place for place in range(last - 1, first, -1) if items[place][0] <= pivot]
    swaps = 0
    while swaps < len(downs) and ups[swaps] < downs[swaps]:
        swap(items, ups[swaps], downs[swaps])
        swaps += 1
    home = min(ups[swaps], downs[swaps - 1]) if swaps else ups[0]
    swap(items, home, last)
    return home


@jit
def comb(items: list[Item], first: int, last: int) -> None:
    gap, swapped = last - first + 1, True
    while gap > 2 or swapped:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap = 11 if 9 <= gap <= 10 else gap
        swapped = False
        for place in range(first, last + 1 - gap):
            if items[place + gap][0] < items[place][0]:
                swap(items, place, place + gap)
                swapped = True
