"""The index as the tuned variants hold it: its sizes, and the rank blocks.

A rank block is 32 bytes for 64 symbols of the BWT, with the first symbol in the lowest bit:

    | symbols before it that are <= A, <= C, <= G, <= T, 32 bits each | low bits | high bits |

Its counts start anew with each superblock. `superblocks[s, x + 1]` has those before superblock s,
plus a constant such that the count for x, less that for x - 1, is the row that a step lands on.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.index import layout as stored
from hetbench import Array, Device, DeviceError, Problem
from hetbench.jit import bare, inline, popcount

BLOCK_SYMBOLS = 64
BLOCK_BYTES = 32
SUPERBLOCK_SHIFT = 31
NARROW_ROWS = 2**32 - 256  # a text shorter than this gets 32-bit rows and positions
LONGEST_KMER = 14
BLOCKS_A_TASK = 1 << 18
# The tables take at most this share of the free memory, if that is enough for bwa's own density.
MEMORY_SHARE = 0.5
# [plane, byte]: that bit of each of a byte's four symbols, with the first now lowest.
_NIBBLES = np.array(
    [sum((np.arange(256) >> 6 - 2 * n + plane & 1) << n for n in range(4)) for plane in (0, 1)]
)


class TableLayout(NamedTuple):
    is_wide: bool
    suffix_step: int  # the suffix array holds every row that is a multiple of this
    kmer_length: int
    superblock_shift: int

    @property
    def row_type(self) -> type[np.uint32 | np.int64]:
        return np.int64 if self.is_wide else np.uint32

    def table_bytes(self, text_length: int) -> list[int]:
        """The sizes of the suffix array, the k-mer table, the rank blocks and the text."""
        row = np.dtype(self.row_type).itemsize
        return [
            row * (text_length // self.suffix_step + 1),
            row * 4 * 4**self.kmer_length,
            BLOCK_BYTES * (text_length // BLOCK_SYMBOLS + 1),
            text_length // 4,
        ]


def choose_layout(
    problem: Problem, device: Device, rows_per_kmer: int, max_buffer_bytes: float = np.inf
) -> TableLayout:
    """The densest suffix array that fits, and k-mers that occur at least about so often."""
    text_length, sparsest = int(problem.arrays["smaller"][4]), problem.params["sample_step"]
    free = device.free_bytes()
    kmer_length = min(((text_length // rows_per_kmer).bit_length() - 1) // 2, LONGEST_KMER)
    layout = TableLayout(
        is_wide=text_length >= NARROW_ROWS,
        suffix_step=1,
        kmer_length=max(min(kmer_length, problem.params["k"]), 1),
        superblock_shift=SUPERBLOCK_SHIFT,
    )
    while True:
        sizes = layout.table_bytes(text_length)
        if sum(sizes) <= MEMORY_SHARE * free and max(sizes) <= max_buffer_bytes:
            return layout
        # Shrink the larger of the two tables that can shrink.
        if layout.kmer_length > 1 and sizes[1] > sizes[0]:
            layout = layout._replace(kmer_length=layout.kmer_length - 1)
        elif layout.suffix_step < sparsest:
            layout = layout._replace(suffix_step=2 * layout.suffix_step)
        else:
            break
    needed = sum(sizes) + problem.arrays["samples"].nbytes + problem.arrays["packed"].nbytes
    if needed > free or max(sizes) > max_buffer_bytes:
        raise DeviceError(
            f"the index needs at least {needed / 2**20:,.1f} MiB on {device.info.name}, "
            f"{max(sizes) / 2**20:,.1f} MiB of it in one piece, and {free / 2**20:,.1f} MiB is "
            "free; free some, choose a larger device with --device, or use --variant reference, "
            "which reads the index from its files"
        )
    return layout


def rank_blocks(problem: Problem, layout: TableLayout, device: Device) -> tuple[Array, Array]:
    """The blocks, as four int64 each, and the superblocks."""
    bwt, smaller = problem.arrays["bwt"], problem.arrays["smaller"]
    text_length = int(smaller[4])
    count = text_length // BLOCK_SYMBOLS + 1
    firsts = np.arange((text_length >> layout.superblock_shift) + 1) << layout.superblock_shift
    words = firsts // stored.BLOCK_SYMBOLS * stored.BLOCK_WORDS
    words[firsts == text_length] = len(bwt) - stored.COUNT_WORDS
    before = bwt[words[:, None] + np.arange(stored.COUNT_WORDS)].view(np.int64)
    memory = np.empty((count + 1) * BLOCK_BYTES, np.uint8)
    blocks = memory[-memory.ctypes.data % BLOCK_BYTES :][: count * BLOCK_BYTES].view(np.int64)
    blocks = blocks.reshape(count, 4)

    def fill(first: int) -> None:
        part = blocks[first : first + BLOCKS_A_TASK]
        _fill_blocks(bwt, text_length, before, layout.superblock_shift, first, part)

    list(device.map(fill, range(0, count, BLOCKS_A_TASK)))
    superblocks = np.zeros((len(before), 5), np.int64)
    superblocks[:, 1:] = (before + smaller[:4] + 1).cumsum(axis=1)
    return blocks, superblocks


def segment_bounds(problem: Problem) -> Array:
    """Where each contig begins on each strand of the text, and where the text ends."""
    forward = problem.arrays["contig_bounds"]
    return np.append(forward[:-1], 2 * forward[-1] - forward[::-1])


@bare
def _fill_blocks(
    bwt: Array, text_length: int, before: Array, shift: int, first: int, blocks: Array
) -> None:
    for block in range(len(blocks)):
        symbol = (first + block) * BLOCK_SYMBOLS
        words = bwt[symbol // stored.BLOCK_SYMBOLS * stored.BLOCK_WORDS :]
        inside = symbol % stored.BLOCK_SYMBOLS
        low, high = _planes(words, inside, min(BLOCK_SYMBOLS, text_length - symbol))
        low_before, high_before = _planes(words, 0, inside)
        total = 0
        blocks[block, 0] = blocks[block, 1] = 0
        for base in range(4):
            total += int(np.int64(words[2 * base]) + (np.int64(words[2 * base + 1]) << 32))
            total -= before[symbol >> shift, base]
            if inside:
                total += popcount(
                    (low_before ^ ((base & 1) - 1)) & (high_before ^ ((base >> 1) - 1))
                )
            blocks[block, base >> 1] |= total << 32 * (base & 1)
        blocks[block, 2], blocks[block, 3] = low, high


@inline
def _planes(words: Array, first: int, count: int) -> tuple[int, int]:
    """The low and the high bits of `count` symbols of a stored block, from a word's first."""
    low = high = 0
    for offset in range(0, count, stored.WORD_SYMBOLS):
        word = words[stored.COUNT_WORDS + (first + offset) // stored.WORD_SYMBOLS]
        for byte in range(4):
            four = np.uint8(word >> (24 - 8 * byte))
            low |= _NIBBLES[0, four] << (offset + 4 * byte)
            high |= _NIBBLES[1, four] << (offset + 4 * byte)
    return low, high
