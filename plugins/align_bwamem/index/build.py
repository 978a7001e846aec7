"""Builds the FM-index of a genome, on all threads and without ever holding its suffix array.

The suffixes on the difference cover are ranked first. Then each pass gathers a share of all
suffixes, sorts them bucket by bucket, and writes their rows of the BWT and of the samples.
"""

import functools
from collections.abc import Callable

import numpy as np

from align_bwamem.index import suffix_order
from align_bwamem.index.buckets import Buckets
from align_bwamem.index.genome import Genome, forward_base
from align_bwamem.index.layout import (
    BLOCK_SYMBOLS,
    BLOCK_WORDS,
    COUNT_WORDS,
    SAMPLE_STEP,
    WORD_SYMBOLS,
    Index,
    bwt_words,
    running_counts,
)
from align_bwamem.index.suffix_order import COVER, KEY_BASES, PERIOD, PREFETCH_SUFFIXES, Text
from align_bwamem.workers import Workers, new_workers
from hetbench import Array, InputError, available_memory
from hetbench.jit import bare, prefetch

Progress = Callable[[float, float, str], None]
# A pass holds 8 bytes for each of its suffixes, and each pass scans the whole text.
PASSES, MIN_PASS_SUFFIXES = 14, 1 << 20
# The text takes 0.5, the cover's ranks 1, the index 1.5, and a pass 1.15. The rest is to spare.
BYTES_PER_BASE = 4.5
SYMBOLS_PER_TASK = 1 << 18  # whole blocks, so that no two threads write one word


def build_index(
    source: str, genome: Genome, progress: Progress, threads: int | None = None
) -> Index:
    """The index of a genome. `source` names the genome in error messages."""
    needed, available = BYTES_PER_BASE * genome.length, available_memory()
    if needed > available:
        raise InputError(
            f"{source}: indexing {genome.length:,} bases needs {needed / 2**30:,.1f} GiB of "
            f"memory, and {available / 2**30:,.1f} GiB is available; `bwa index` needs less, "
            "and you can use its files, or an index built on a larger machine"
        )
    length = 2 * genome.length
    bwt, samples = np.zeros(bwt_words(length), np.uint32), np.empty(length // SAMPLE_STEP, np.int64)
    progress(0, length, "indexing: ranking a sample of the suffixes")
    with new_workers(threads) as workers:
        text = _with_ranks(_both_strands(genome, workers), workers)
        buckets = Buckets(text, np.arange(PERIOD), workers)
        primary = 1 + int(buckets.bounds[buckets.of_whole_text])
        write = functools.partial(_write_rows, text, primary, bwt, samples)
        write(np.array([length]), 0)  # the empty suffix
        capacity = max(length // PASSES, MIN_PASS_SUFFIXES, np.diff(buckets.bounds).max())
        suffixes, first = np.empty(min(capacity, length), np.int64), 0
        while first < buckets.count:
            done = int(buckets.bounds[first])
            progress(done, length, f"indexing: sorting {length:,} suffixes")
            end = int(np.searchsorted(buckets.bounds, done + capacity, "right")) - 1
            ranges = buckets.gather(first, end, suffixes)
            workers.run(lambda part: suffix_order.sort_fully(text, suffixes[part]), ranges)
            _write_pass(write, suffixes[: ranges[-1].stop], 1 + done, primary, workers)
            first = end
    for stored, counts in running_counts(bwt, length):
        stored[:] = counts
    return Index(genome, primary, np.append(0, counts.view(np.int64).cumsum()), bwt, samples)


def _both_strands(genome: Genome, workers: Workers) -> Text:
    length = 2 * genome.length
    words = np.zeros((length + 2 * PERIOD) // KEY_BASES + 2, np.uint64)

    def pack(first: int) -> None:
        _pack_text(genome.packed, length, first, min(first + SYMBOLS_PER_TASK, length), words)

    workers.run(pack, range(0, length, SYMBOLS_PER_TASK))
    return Text(words, length, np.empty(0, np.int64))


def _with_ranks(text: Text, workers: Workers) -> Text:
    """Rank the cover's suffixes by prefix doubling: each round compares twice as many bases."""
    buckets = Buckets(text, COVER, workers)
    order, ties = np.empty(buckets.bounds[-1], np.int64), np.empty(buckets.bounds[-1], np.bool_)
    ranked = text._replace(ranks=np.empty((text.length // PERIOD + 1) * len(COVER), np.int64))

    def refine(depth: int, part: slice) -> bool:
        if depth < PERIOD:
            return suffix_order.sort_by_prefix(text, order[part], ties[part])
        return suffix_order.sort_by_ranks(ranked, order[part], ties[part], depth)

    def write_ranks(part: slice) -> None:
        suffix_order.write_ranks(ranked.ranks, order[part], ties[part], part.start)

    pending, depth = buckets.gather(0, buckets.count, order), PERIOD // 2
    while pending:
        has_ties = workers.run(functools.partial(refine, depth), pending)
        workers.run(write_ranks, pending)
        pending = [part for part, is_tied in zip(pending, has_ties, strict=True) if is_tied]
        depth *= 2
    return ranked


def _write_pass(
    write: Callable[[Array, int], None], suffixes: Array, row: int, primary: int, workers: Workers
) -> None:
    """Write the sorted suffixes, of which the first has this row."""
    symbols = np.arange(row - row % SYMBOLS_PER_TASK, row + len(suffixes), SYMBOLS_PER_TASK)
    cuts = np.append(symbols + (symbols >= primary) - row, len(suffixes)).clip(0, len(suffixes))
    ranges = map(slice, [0, *cuts[:-1].tolist()], cuts.tolist())
    workers.run(lambda part: write(suffixes[part], row + part.start), ranges)


@bare
def _pack_text(packed: Array, length: int, first: int, end: int, words: Array) -> None:
    for start in range(first, end, KEY_BASES):
        word = 0
        for position in range(start, min(start + KEY_BASES, end)):
            forward = min(position, length - 1 - position)
            base = forward_base(packed, forward) ^ 3 * (forward != position)
            word |= base << (62 - 2 * (position - start))
        words[start // KEY_BASES] = np.uint64(word)


@bare
def _write_rows(
    text: Text, primary: int, bwt: Array, samples: Array, suffixes: Array, first_row: int
) -> None:
    """Write the BWT's symbols and the samples for consecutive rows. The counts are left out."""
    for number in range(len(suffixes)):
        if number + PREFETCH_SUFFIXES < len(suffixes):
            prefetch(text.words, (suffixes[number + PREFETCH_SUFFIXES] - 1) >> 5)
        row, before = first_row + number, suffixes[number] - 1
        if row and row % SAMPLE_STEP == 0:
            samples[row // SAMPLE_STEP - 1] = before + 1
        if row != primary:
            base = np.int64(text.words[np.uint64(before >> 5)]) >> (62 - 2 * (before & 31)) & 3
            block, offset = divmod(row - (row > primary), BLOCK_SYMBOLS)
            word = block * BLOCK_WORDS + COUNT_WORDS + offset // WORD_SYMBOLS
            bwt[np.uint64(word)] |= base << (30 - 2 * (offset % WORD_SYMBOLS))
