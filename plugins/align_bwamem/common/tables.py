"""The tables that the tuned variants derive from bwa's index: their sizes, and the rank blocks.

Rank blocks answer the FM-index's Occ queries. Each is 32 bytes for 64 symbols of the BWT. It holds
the low and the high bits of the symbols in separate words, with the first symbol in the lowest bit:

    | earlier symbols that are <= A, <= C, <= G, <= T, 32 bits each | low bits | high bits |

So that 32 bits suffice, the counts restart at each superblock. `superblocks[s, x + 1]` counts the
symbols <= x before superblock s. The C array is folded into it: the total count for x, minus the
total count for x - 1, is the row that LF-mapping with base x leads to.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.index import layout as bwa_layout
from align_bwamem.problem import text_length_of
from hetbench import Array, Device, DeviceMemoryError, Problem
from hetbench.jit import bare, inline, popcount

BLOCK_SYMBOLS = 64
BLOCK_BYTES = 32
LOW_BITS_WORD, HIGH_BITS_WORD = 2, 3  # of a block's four 64-bit words
SUPERBLOCK_SHIFT = 31
WIDE_TEXT_LENGTH = 2**32 - 256  # a text shorter than this gets 32-bit rows and positions
MAX_KMER_LENGTH = 14
BLOCKS_PER_TASK = 1 << 18
# The tables shrink until they fit this fraction of the free memory, or until the suffix array is
# as sparse as bwa's.
MEMORY_FRACTION = 0.5
_ADVICE = (
    "choose another device with --device, or use --variant reference, which reads the index from "
    "its files"
)
# _NIBBLES[0, byte] has the low bits of the four symbols in a byte of bwa's BWT, and
# _NIBBLES[1, byte] their high bits, with the first symbol in the lowest bit.
_NIBBLES = np.array(
    [sum((np.arange(256) >> 6 - 2 * n + plane & 1) << n for n in range(4)) for plane in (0, 1)]
)


class TableBytes(NamedTuple):
    suffix_array: int
    kmer_table: int
    rank_blocks: int
    text: int


class TableLayout(NamedTuple):
    """The shape of the tables, for one genome on one device."""

    is_wide: bool  # whether rows and positions need 64 bits
    suffix_step: int  # the suffix array holds every row that is a multiple of this
    kmer_length: int  # the k-mer table has the SA interval of every string of this length
    superblock_shift: int  # a superblock has 2 ** superblock_shift symbols

    @property
    def row_type(self) -> type[np.uint32 | np.int64]:
        return np.int64 if self.is_wide else np.uint32

    def table_bytes(self, text_length: int) -> TableBytes:
        row_bytes = np.dtype(self.row_type).itemsize
        return TableBytes(
            suffix_array=row_bytes * (text_length // self.suffix_step + 1),
            kmer_table=row_bytes * 4 * 4**self.kmer_length,
            rank_blocks=BLOCK_BYTES * (text_length // BLOCK_SYMBOLS + 1),
            text=text_length // 4,
        )


class Limits(NamedTuple):
    """The largest tables that are wanted, even if larger ones would fit."""

    min_suffix_step: int = 1
    max_kmers: int = 4**MAX_KMER_LENGTH


NO_LIMITS = Limits()


def choose_layout(
    problem: Problem,
    device: Device,
    rows_per_kmer: int,
    max_buffer_bytes: float = np.inf,
    limits: Limits = NO_LIMITS,
) -> TableLayout:
    """The layout with the densest suffix array that fits in the device's memory.

    The k-mers are as long as they can be while an average one still occurs `rows_per_kmer` times.
    """
    text_length, max_step = text_length_of(problem), problem.params["sample_step"]
    free = device.free_bytes()
    kmers = min(text_length // rows_per_kmer, limits.max_kmers)
    kmer_length = min((kmers.bit_length() - 1) // 2, MAX_KMER_LENGTH)
    layout = TableLayout(
        is_wide=text_length >= WIDE_TEXT_LENGTH,
        suffix_step=limits.min_suffix_step,
        kmer_length=max(min(kmer_length, problem.params["k"]), 1),
        superblock_shift=SUPERBLOCK_SHIFT,
    )
    while True:
        sizes = layout.table_bytes(text_length)
        if sum(sizes) <= MEMORY_FRACTION * free and max(sizes) <= max_buffer_bytes:
            return layout
        # Shrink the larger of the two tables that can shrink.
        if layout.kmer_length > 1 and sizes.kmer_table > sizes.suffix_array:
            layout = layout._replace(kmer_length=layout.kmer_length - 1)
        elif layout.suffix_step < max_step:
            layout = layout._replace(suffix_step=2 * layout.suffix_step)
        else:
            break
    needed = sum(sizes) + problem.arrays["samples"].nbytes + problem.arrays["packed"].nbytes
    if needed > free:
        raise DeviceMemoryError(
            f"the index needs at least {needed / 2**20:,.1f} MiB on {device.info.name}, and "
            f"{free / 2**20:,.1f} MiB is free; free some, {_ADVICE}"
        )
    if (largest := max(*sizes, problem.arrays["samples"].nbytes)) > max_buffer_bytes:
        raise DeviceMemoryError(
            f"the index needs {largest / 2**20:,.1f} MiB in one buffer, and OpenCL's limit on "
            f"{device.info.name} is {max_buffer_bytes / 2**20:,.1f} MiB "
            f"(CL_DEVICE_MAX_MEM_ALLOC_SIZE); {_ADVICE}"
        )
    return layout


def rank_blocks(problem: Problem, layout: TableLayout, device: Device) -> tuple[Array, Array]:
    """The rank blocks, as four int64 each and aligned to their size, and the superblocks."""
    bwt, smaller = problem.arrays["bwt"], problem.arrays["smaller"]
    text_length = int(smaller[4])
    count = text_length // BLOCK_SYMBOLS + 1
    superblock_starts = (
        np.arange((text_length >> layout.superblock_shift) + 1) << layout.superblock_shift
    )
    words = superblock_starts // bwa_layout.BLOCK_SYMBOLS * bwa_layout.BLOCK_WORDS
    words[superblock_starts == text_length] = len(bwt) - bwa_layout.COUNT_WORDS
    before = bwt[words[:, None] + np.arange(bwa_layout.COUNT_WORDS)].view(np.int64)
    memory = np.empty((count + 1) * BLOCK_BYTES, np.uint8)
    blocks = memory[-memory.ctypes.data % BLOCK_BYTES :][: count * BLOCK_BYTES].view(np.int64)
    blocks = blocks.reshape(count, 4)

    def fill(first: int) -> None:
        part = blocks[first : first + BLOCKS_PER_TASK]
        _fill_blocks(bwt, text_length, before, layout.superblock_shift, first, part)

    list(device.map(fill, range(0, count, BLOCKS_PER_TASK)))
    superblocks = np.zeros((len(before), 5), np.int64)
    superblocks[:, 1:] = (before + smaller[:4] + 1).cumsum(axis=1)
    return blocks, superblocks


def segment_bounds(problem: Problem) -> Array:
    """The bounds of the text's segments. A segment is one contig on one strand."""
    forward = problem.arrays["contig_bounds"]
    return np.append(forward[:-1], 2 * forward[-1] - forward[::-1])


@bare
def _fill_blocks(
    bwt: Array, text_length: int, before: Array, shift: int, first: int, blocks: Array
) -> None:
    """Convert bwa's BWT to rank blocks, from block number `first` on.

    `before[s, x]` counts base x before superblock s, and `shift` is the layout's superblock_shift.
    """
    for block in range(len(blocks)):
        symbol = (first + block) * BLOCK_SYMBOLS
        words = bwt[symbol // bwa_layout.BLOCK_SYMBOLS * bwa_layout.BLOCK_WORDS :]
        offset = symbol % bwa_layout.BLOCK_SYMBOLS
        low, high = _bit_planes(words, offset, min(BLOCK_SYMBOLS, text_length - symbol))
        low_before, high_before = _bit_planes(words, 0, offset)
        total = 0
        blocks[block, 0] = blocks[block, 1] = 0
        for base in range(4):
            total += int(np.int64(words[2 * base]) + (np.int64(words[2 * base + 1]) << 32))
            total -= before[symbol >> shift, base]
            if offset:
                total += popcount(
                    (low_before ^ ((base & 1) - 1)) & (high_before ^ ((base >> 1) - 1))
                )
            blocks[block, base >> 1] |= total << 32 * (base & 1)
        blocks[block, LOW_BITS_WORD], blocks[block, HIGH_BITS_WORD] = low, high


@inline
def _bit_planes(words: Array, first: int, count: int) -> tuple[int, int]:
    """The low and the high bits of `count` symbols of one of bwa's blocks.

    They start at symbol `first`, which must be the first of a word.
    """
    low = high = 0
    for offset in range(0, count, bwa_layout.WORD_SYMBOLS):
        word = words[bwa_layout.COUNT_WORDS + (first + offset) // bwa_layout.WORD_SYMBOLS]
        for byte in range(4):
            symbols = np.uint8(word >> (24 - 8 * byte))
            low |= _NIBBLES[0, symbols] << (offset + 4 * byte)
            high |= _NIBBLES[1, symbols] << (offset + 4 * byte)
    return low, high
