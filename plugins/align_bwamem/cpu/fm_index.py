"""The resident index: rank blocks, a dense suffix array and a k-mer table."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index import tables
from align_bwamem.index.genome import forward_base
from hetbench import Array, Device, Problem
from hetbench.jit import bare, inline, popcount, prefetch

ROWS_A_KMER = 4  # fewer, and the table misses the cache more than the steps that it saves
WALKS_A_TASK = 1 << 16
WALKS_IN_FLIGHT = 16

# A pattern's first row, its reverse complement's first row, and how many rows each has.
Interval = tuple[int, int, int]


class Index(NamedTuple):
    blocks: Array
    superblocks: Array
    suffixes: Array
    kmers: Array  # [k-mer, its first base highest]: an interval, padded to four numbers
    packed: Array
    segments: Array
    primary: int
    text_length: int
    superblock_shift: int
    suffix_shift: int
    kmer_length: int


class Text(NamedTuple):
    """What extension needs of an index. Its type is the same however wide the rows are."""

    packed: Array
    segments: Array
    text_length: int


def build(problem: Problem, device: Device) -> Index:
    layout = tables.choose_layout(problem, device, ROWS_A_KMER)
    text_length, step = int(problem.arrays["smaller"][4]), problem.params["sample_step"]
    index = Index(
        *tables.rank_blocks(problem, layout, device),
        suffixes=np.empty(text_length // layout.suffix_step + 1, layout.row_type),
        kmers=np.empty((4**layout.kmer_length, 4), layout.row_type),
        packed=problem.arrays["packed"],
        segments=tables.segment_bounds(problem),
        primary=problem.params["primary"],
        text_length=text_length,
        superblock_shift=layout.superblock_shift,
        suffix_shift=layout.suffix_step.bit_length() - 1,
        kmer_length=layout.kmer_length,
    )
    sampled = index.suffixes[:: step // layout.suffix_step]
    sampled[0], sampled[1:] = text_length, problem.arrays["samples"]

    def walk(first: int) -> None:
        end = min(first + WALKS_A_TASK, len(sampled))
        _fill_suffixes(index, step, first, end, np.empty((WALKS_IN_FLIGHT, 2), np.int64))

    if layout.suffix_step < step:
        list(device.map(walk, range(0, len(sampled), WALKS_A_TASK)))
    _fill_kmers(index)
    return index


@inline
def _counts(index: Index, row: int, base: int) -> tuple[int, int]:
    """Where a step from this row lands, and the rows before it with at most that base."""
    symbol = row - (row > index.primary)
    block, superblock = np.uint64(symbol >> 6), np.uint64(symbol >> index.superblock_shift)
    inside = (1 << (symbol & 63)) - 1
    low, high = index.blocks[block, 2], index.blocks[block, 3]
    own_low, own_high = -(base & 1), -(base >> 1)
    same_high = ~(high ^ own_high) & inside
    equal = popcount(same_high & ~(low ^ own_low))
    less = popcount((~high & own_high & inside) | (same_high & ~low & own_low))
    at_most = index.superblocks[superblock, np.uint64(base + 1)] + _stored(index, block, base)
    below = index.superblocks[superblock, np.uint64(base)]
    below += _stored(index, block, (base - 1) & 3) * (base > 0)
    return at_most - below + equal, at_most + equal + less


@inline
def _stored(index: Index, block: np.uint64, base: int) -> int:
    return int(index.blocks[block, np.uint64(base >> 1)]) >> 32 * (base & 1) & 0xFFFFFFFF


@inline
def prepend(index: Index, interval: Interval, base: int) -> Interval:
    row, mirror_row, size = interval
    first, at_most_first = _counts(index, row, base)
    last, at_most_last = _counts(index, row + size, base)
    return first, mirror_row + size - (at_most_last - at_most_first), last - first


@inline
def append(index: Index, interval: Interval, base: int) -> Interval:
    mirror_row, row, size = prepend(index, (interval[1], interval[0], interval[2]), 3 - base)
    return row, mirror_row, size


@inline
def step_back(index: Index, row: int) -> int:
    """The row of the suffix that begins one base earlier."""
    symbol = row - (row > index.primary)
    block, bit = np.uint64(symbol >> 6), symbol & 63
    base = (index.blocks[block, 2] >> bit & 1) | (index.blocks[block, 3] >> bit & 1) << 1
    return _counts(index, row, base)[0]


@inline
def locate(index: Index, row: int) -> int:
    steps = 0
    while row & ((1 << index.suffix_shift) - 1):
        if row == index.primary:
            return steps
        row, steps = step_back(index, row), steps + 1
    return int(np.int64(index.suffixes[row >> index.suffix_shift])) + steps


@inline
def text_base(index: Index | Text, position: int) -> int:
    is_reverse = 2 * position >= index.text_length
    forward = index.text_length - 1 - position if is_reverse else position
    return forward_base(index.packed, forward) ^ 3 * is_reverse


@bare
def _fill_suffixes(index: Index, step: int, first: int, end: int, walks: Array) -> None:
    """Walk back through the text from each sampled row to the next, several walks at a time."""
    active = 0
    while active or first < end:
        while active < len(walks) and first < end:
            walks[active, 0] = first * step
            walks[active, 1] = index.suffixes[first * step >> index.suffix_shift]
            active, first = active + 1, first + 1
        for walk in range(active - 1, -1, -1):
            row, position = walks[walk, 0], walks[walk, 1]
            if row & ((1 << index.suffix_shift) - 1) == 0:
                index.suffixes[row >> index.suffix_shift] = position
            row = 0 if row == index.primary else step_back(index, row)
            if row & (step - 1):
                walks[walk, 0], walks[walk, 1] = row, position - 1
                prefetch(index.blocks, 4 * (row >> 6))
                prefetch(index.suffixes, row >> index.suffix_shift)
            else:
                active -= 1
                walks[walk, 0], walks[walk, 1] = walks[active, 0], walks[active, 1]


@bare
def _fill_kmers(index: Index) -> None:
    """Lengthen all k-mers by a base at the front, in place, until they are long enough."""
    kmers = index.kmers
    kmers[0, 0], kmers[0, 1], kmers[0, 2] = 0, 0, index.text_length + 1
    for length in range(index.kmer_length):
        for shorter in range(1 << 2 * length):
            interval = kmer_interval(index, shorter)
            for base in range(4):
                kmer = base << 2 * length | shorter
                kmers[kmer, 0], kmers[kmer, 1], kmers[kmer, 2] = prepend(index, interval, base)


@inline
def kmer_interval(index: Index, kmer: int) -> Interval:
    entry = index.kmers[kmer]
    return int(np.int64(entry[0])), int(np.int64(entry[1])), int(np.int64(entry[2]))
