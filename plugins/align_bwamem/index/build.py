"""Builds the FM-index of a genome by sorting all suffixes in memory."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np
from pydivsufsort import divsufsort

from align_bwamem.index.genome import Genome
from align_bwamem.index.layout import (
    BLOCK_SYMBOLS,
    BLOCK_WORDS,
    COUNT_WORDS,
    SAMPLE_STEP,
    WORD_SYMBOLS,
    Index,
    bwt_words,
)
from hetbench import Array, InputError, available_memory
from hetbench.jit import bare, prefetch

Progress = Callable[[float, float, str], None]
PROGRESS_STEPS = 3
PREFETCH_ROWS = 32


def bytes_to_build(bases: int) -> int:
    """The memory that a build needs: for the text, its suffix array, and the index itself."""
    text = 2 * bases
    return text + text * (4 if text < 2**31 else 8) + text


def build_index(source: str, genome: Genome, progress: Progress) -> Index:
    """The index of a genome. `source` names the genome in error messages."""
    needed, available = bytes_to_build(genome.length), available_memory()
    if needed > available:
        raise InputError(
            f"{source}: indexing {genome.length:,} bases needs {needed / 2**30:,.1f} GiB of "
            f"memory, and {available / 2**30:,.1f} GiB is available; `bwa index` needs far "
            "less, and you can use its files, or an index built on a larger machine"
        )
    text = np.empty(2 * genome.length, np.uint8)
    _unpack_both_strands(genome.packed, text)
    suffixes = _sort_suffixes(text, progress)
    progress(2, PROGRESS_STEPS, "indexing: writing the BWT")
    bwt, totals = np.zeros(bwt_words(len(text)), np.uint32), np.zeros(4, np.int64)
    primary = _fill_bwt(text, suffixes, bwt, totals)
    bwt[-COUNT_WORDS:] = totals.view(np.uint32)
    samples = suffixes[SAMPLE_STEP - 1 :: SAMPLE_STEP].astype(np.int64)
    return Index(genome, primary, np.concatenate([[0], totals.cumsum()]), bwt, samples)


def _sort_suffixes(text: Array, progress: Progress) -> Array:
    """The text's suffix array, without row 0, which is the empty suffix.

    The sort runs on another thread, so that Ctrl-C and the progress display still work.
    """
    outcome: Future[Array] = Future()

    def sort() -> None:
        try:
            outcome.set_result(divsufsort(text))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=sort, daemon=True).start()
    while not wait([outcome], timeout=0.5).done:
        progress(1, PROGRESS_STEPS, f"indexing: sorting {len(text):,} suffixes")
    return outcome.result()


@bare
def _unpack_both_strands(packed: Array, text: Array) -> None:
    for position in range(len(text) // 2):
        base = packed[position >> 2] >> (6 - 2 * (position & 3)) & 3
        text[position] = base
        text[len(text) - 1 - position] = 3 - base


@bare
def _fill_bwt(text: Array, suffixes: Array, bwt: Array, counts: Array) -> int:
    """Write the BWT's blocks, add each base's total to `counts`, and return the primary row."""
    primary = symbol = 0
    for row in range(len(text) + 1):
        if row + PREFETCH_ROWS < len(text):
            prefetch(text, suffixes[row + PREFETCH_ROWS])
        position = suffixes[row - 1] if row else len(text)
        if position == 0:
            primary = row
            continue
        block, offset = symbol // BLOCK_SYMBOLS * BLOCK_WORDS, symbol % BLOCK_SYMBOLS
        if offset == 0:
            for base in range(4):
                bwt[block + 2 * base] = counts[base] & 0xFFFFFFFF
                bwt[block + 2 * base + 1] = counts[base] >> 32
        base = text[position - 1]
        bwt[block + COUNT_WORDS + offset // WORD_SYMBOLS] |= base << (30 - 2 * (offset & 15))
        counts[base] += 1
        symbol += 1
    return primary
