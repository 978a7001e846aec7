"""The FM-index in memory: rank blocks, a dense suffix array and a table of k-mers."""

from typing import NamedTuple

import numpy as np

from align_bwamem.common import tables
from align_bwamem.common.tables import HIGH_BITS_WORD, LOW_BITS_WORD
from align_bwamem.index.genome import forward_base
from align_bwamem.problem import EXPECTED_BASES, text_length_of
from hetbench import Array, Device, Problem
from hetbench.jit import bare, inline, popcount, prefetch

# With longer k-mers than this gives, the table's cache misses cost more than the steps it saves.
ROWS_PER_KMER = 4
WALKS_PER_TASK = 1 << 16
WALKS_IN_FLIGHT = 16
_WALK = np.dtype([("row", np.int64), ("position", np.int64)])
_LOOKUP = np.dtype([(name, np.int64) for name in ("row", "steps", "place")])
# Filling in the suffix array takes a step for each row, however dense it is to be. On human DNA, a
# base of reads repays about this many rows, and it takes this many bases to repay a k-mer's entry.
ROWS_PER_REPAYING_BASE, BASES_PER_KMER = 4, 4


class Interval(NamedTuple):
    """The bidirectional SA interval of a pattern."""

    row: int  # the first row whose suffix starts with the pattern
    reverse_row: int  # the same for the pattern's reverse complement
    size: int  # the number of occurrences


class FmIndex(NamedTuple):
    blocks: Array  # `common/tables.py` describes the rank blocks and the superblocks
    superblocks: Array
    suffixes: Array  # the text position of every row that is a multiple of 2 ** suffix_shift
    kmers: Array  # each k-mer's Interval, padded to four numbers; its first base is the top digit
    packed: Array
    segments: Array  # the bounds of each contig on each strand
    primary: int
    text_length: int
    superblock_shift: int
    suffix_shift: int
    kmer_length: int


class Text(NamedTuple):
    """The part of the index that extension needs.

    Its numba type does not depend on the width of a row, so extension is compiled only once.
    """

    packed: Array
    segments: Array
    text_length: int


def build(problem: Problem, device: Device) -> FmIndex:
    """The in-memory index for a problem's genome, with the tables that all its reads will repay."""
    layout = tables.choose_layout(problem, device, ROWS_PER_KMER, np.inf, _repaid(problem))
    text_length, step = text_length_of(problem), problem.params["sample_step"]
    index = FmIndex(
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
        end = min(first + WALKS_PER_TASK, len(sampled))
        _fill_suffixes(index, step, first, end, np.empty(WALKS_IN_FLIGHT, _WALK))

    if layout.suffix_step < step:
        list(device.map(walk, range(0, len(sampled), WALKS_PER_TASK)))
    _fill_kmers(index)
    return index


def _repaid(problem: Problem) -> tables.Limits:
    if (bases := problem.params.get(EXPECTED_BASES)) is None:
        return tables.NO_LIMITS
    is_repaid = bases * ROWS_PER_REPAYING_BASE >= text_length_of(problem)
    return tables.Limits(1 if is_repaid else problem.params["sample_step"], bases // BASES_PER_KMER)


@inline
def _rank(index: FmIndex, row: int, base: int) -> tuple[int, int]:
    """The row that LF-mapping with `base` leads to, and a count of earlier symbols <= `base`.

    The count includes a constant, so only the difference between two such counts has a meaning.
    """
    symbol = row - (row > index.primary)
    block, superblock = np.uint64(symbol >> 6), np.uint64(symbol >> index.superblock_shift)
    earlier_mask = (1 << (symbol & 63)) - 1
    low, high = index.blocks[block, LOW_BITS_WORD], index.blocks[block, HIGH_BITS_WORD]
    base_low, base_high = -(base & 1), -(base >> 1)
    same_high = ~(high ^ base_high) & earlier_mask
    equal = popcount(same_high & ~(low ^ base_low))
    less = popcount((~high & base_high & earlier_mask) | (same_high & ~low & base_low))
    at_most = index.superblocks[superblock, np.uint64(base + 1)] + _block_count(index, block, base)
    below = index.superblocks[superblock, np.uint64(base)]
    below += _block_count(index, block, (base - 1) & 3) * (base > 0)
    return at_most - below + equal, at_most + equal + less


@inline
def _block_count(index: FmIndex, block: np.uint64, base: int) -> int:
    """The number of symbols <= `base` from the start of the superblock up to this block."""
    return int(index.blocks[block, np.uint64(base >> 1)]) >> 32 * (base & 1) & 0xFFFFFFFF


@inline
def prepend_base(index: FmIndex, interval: Interval, base: int) -> Interval:
    """The interval of a pattern with `base` put in front of it."""
    row, reverse_row, size = interval
    first, at_most_first = _rank(index, row, base)
    last, at_most_last = _rank(index, row + size, base)
    return Interval(first, reverse_row + size - (at_most_last - at_most_first), last - first)


@inline
def append_base(index: FmIndex, interval: Interval, base: int) -> Interval:
    """The interval of a pattern with `base` put after it."""
    reverse = Interval(interval.reverse_row, interval.row, interval.size)
    reverse = prepend_base(index, reverse, 3 - base)
    return Interval(reverse.reverse_row, reverse.row, reverse.size)


@inline
def lf_mapping(index: FmIndex, row: int) -> int:
    """The row of the suffix that begins one base earlier."""
    symbol = row - (row > index.primary)
    block, bit = np.uint64(symbol >> 6), symbol & 63
    low, high = index.blocks[block, LOW_BITS_WORD], index.blocks[block, HIGH_BITS_WORD]
    base = (low >> bit & 1) | (high >> bit & 1) << 1
    return _rank(index, row, base)[0]


def new_lookups() -> Array:
    return np.empty(WALKS_IN_FLIGHT, _LOOKUP)


@bare
def locate_rows(index: FmIndex, positions: Array, lookups: Array) -> None:
    """Replace each `~row` in `positions` by the text position of that row's suffix.

    A look-up walks by LF-mapping to a sampled row. Several are interleaved, so that their cache
    misses overlap.
    """
    mask, active, place = (1 << index.suffix_shift) - 1, 0, 0
    while active or place < len(positions):
        while active < len(lookups) and place < len(positions):
            row = ~positions[place]
            if row >= 0 and row & mask:
                lookups[active]["row"], lookups[active]["steps"] = row, 0
                lookups[active]["place"], active = place, active + 1
                prefetch(index.blocks, 4 * (row >> 6))
            elif row >= 0:
                positions[place] = index.suffixes[row >> index.suffix_shift]
            place += 1
        for number in range(active - 1, -1, -1):
            lookup = lookups[number]
            row = lookup["row"]
            if row & mask and row != index.primary:
                row = lf_mapping(index, row)
                lookup["row"], lookup["steps"] = row, lookup["steps"] + 1
                if row & mask:
                    prefetch(index.blocks, 4 * (row >> 6))
                else:
                    prefetch(index.suffixes, row >> index.suffix_shift)
                continue
            sample = 0 if row & mask else np.int64(index.suffixes[row >> index.suffix_shift])
            positions[lookup["place"]], active = sample + lookup["steps"], active - 1
            lookups[number] = lookups[active]


@inline
def text_base(index: FmIndex | Text, position: int) -> int:
    is_reverse = 2 * position >= index.text_length
    forward = index.text_length - 1 - position if is_reverse else position
    return forward_base(index.packed, forward) ^ 3 * is_reverse


@bare
def _fill_suffixes(index: FmIndex, step: int, first: int, end: int, walks: Array) -> None:
    """Fill in the suffix array, starting from bwa's samples number `first` up to `end`.

    A walk goes backwards through the text by LF-mapping, from one sampled row until it meets
    another. Several walks are interleaved, so that their cache misses overlap.
    """
    active = 0
    while active or first < end:
        while active < len(walks) and first < end:
            walks[active]["row"] = first * step
            walks[active]["position"] = index.suffixes[first * step >> index.suffix_shift]
            active, first = active + 1, first + 1
        for number in range(active - 1, -1, -1):
            walk = walks[number]
            row, position = walk["row"], walk["position"]
            if row & ((1 << index.suffix_shift) - 1) == 0:
                index.suffixes[row >> index.suffix_shift] = position
            row = 0 if row == index.primary else lf_mapping(index, row)
            if row & (step - 1):
                walk["row"], walk["position"] = row, position - 1
                prefetch(index.blocks, 4 * (row >> 6))
                prefetch(index.suffixes, row >> index.suffix_shift)
            else:
                active -= 1
                walk["row"], walk["position"] = walks[active]["row"], walks[active]["position"]


@bare
def _fill_kmers(index: FmIndex) -> None:
    """Fill the k-mer table in place, by extending all shorter k-mers backwards by one base."""
    kmers = index.kmers
    kmers[0, 0], kmers[0, 1], kmers[0, 2] = 0, 0, index.text_length + 1
    for length in range(index.kmer_length):
        for shorter in range(1 << 2 * length):
            interval = kmer_interval(index, shorter)
            for base in range(4):
                kmer = base << 2 * length | shorter
                entry = kmers[kmer]
                entry[0], entry[1], entry[2] = prepend_base(index, interval, base)


@inline
def kmer_interval(index: FmIndex, kmer: int) -> Interval:
    entry = index.kmers[kmer]
    return Interval(int(np.int64(entry[0])), int(np.int64(entry[1])), int(np.int64(entry[2])))
