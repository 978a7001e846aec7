"""The full check of an index's .bwt, .sa and .pac files against each other.

From each sampled row, a walk goes back through the text by LF-mapping until it meets another. If
every walk spells the genome and arrives where the samples say, the three files are one index.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.index.layout import (
    BLOCK_SYMBOLS,
    BLOCK_WORDS,
    COUNT_WORDS,
    WORD_SYMBOLS,
    Index,
    count_in_block,
    running_counts,
)
from align_bwamem.workers import Workers
from hetbench import Array
from hetbench.jit import bare, inline, prefetch

WALKS_PER_TASK = 1 << 16
WALKS_IN_FLIGHT = 16  # so that their cache misses overlap
# To tell a wrong sample from a wrong BWT, this many of the failed walks go on for so many steps.
MAX_RETRIED_WALKS, MAX_RETRIED_STEPS = 1000, 1 << 20
_WALK = np.dtype([(name, np.int64) for name in ("sample", "row", "position")])


class _Outcome(IntEnum):
    RIGHT = 0
    OTHER_BASES = 1
    OTHER_POSITION = 2


class _Arrays(NamedTuple):
    bwt: Array
    samples: Array
    packed: Array
    smaller: Array
    primary: int
    step: int


def faulty_file(index: Index, workers: Workers, progress: Callable[[int, int], None]) -> str | None:
    """The suffix of the file that disagrees with the other two, or None."""
    length = 2 * index.genome.length
    # With true counts, LF-mapping stays inside the BWT, and every walk ends.
    for stored, counts in running_counts(index.bwt, length):
        if not np.array_equal(stored, counts):
            return ".bwt"
    if not np.array_equal(counts.view(np.int64), np.diff(index.smaller)):
        return ".bwt"
    arrays, outcomes = _arrays(index), np.zeros(len(index.samples) + 1, np.uint8)

    def walk(first: int) -> int:
        results = outcomes[first : first + WALKS_PER_TASK]
        _walk(arrays, first, np.empty(WALKS_IN_FLIGHT, _WALK), results)
        return first + len(results)

    for done in workers.map(walk, range(0, len(outcomes), WALKS_PER_TASK)):
        progress(done, len(outcomes))
    if not len(failed := np.flatnonzero(outcomes == _Outcome.OTHER_POSITION)):
        return ".pac" if outcomes.any() else None
    retried = failed[:: len(failed) // MAX_RETRIED_WALKS + 1].tolist()
    return ".sa" if any(_passes_wrong_samples(arrays, sample) for sample in retried) else ".bwt"


def _arrays(index: Index) -> _Arrays:
    return _Arrays(
        index.bwt,
        index.samples,
        index.genome.packed,
        index.smaller,
        index.primary,
        index.sample_step,
    )


@bare
def _walk(index: _Arrays, first: int, walks: Array, outcomes: Array) -> None:
    """Walk from each sample from number `first` on. Sample 0 is the row of the empty suffix."""
    active = started = 0
    while active or started < len(outcomes):
        while active < len(walks) and started < len(outcomes):
            walk, row = walks[active], (first + started) * index.step
            walk["sample"], walk["row"], walk["position"] = started, row, _sampled(index, row)
            active, started = active + 1, started + 1
        for number in range(active - 1, -1, -1):
            walk = walks[number]
            row, position, sample = walk["row"], walk["position"], walk["sample"]
            if row == index.primary or not 0 < position <= index.smaller[4]:
                has_arrived = row == index.primary and position == 0
            else:
                row, is_same_base = _step_back(index, row, position)
                if not is_same_base:
                    outcomes[sample] = _Outcome.OTHER_BASES
                if row & (index.step - 1):
                    walk["row"], walk["position"] = row, position - 1
                    prefetch(index.bwt, row // BLOCK_SYMBOLS * BLOCK_WORDS)
                    prefetch(index.bwt, (row // BLOCK_SYMBOLS + 1) * BLOCK_WORDS - 1)
                    continue
                has_arrived = _sampled(index, row) == position - 1
            if not has_arrived:
                outcomes[sample] = _Outcome.OTHER_POSITION
            active -= 1
            walks[number] = walks[active]


@bare
def _passes_wrong_samples(index: _Arrays, sample: int) -> bool:
    """Whether a failed walk, if it goes on, spells the genome until it agrees with a sample."""
    row = sample * index.step
    position = _sampled(index, row)
    for _ in range(MAX_RETRIED_STEPS):
        if row == index.primary or not 0 < position <= index.smaller[4]:
            return row == index.primary and position == 0
        (row, is_same_base), position = _step_back(index, row, position), position - 1
        if not is_same_base:
            return False
        if row & (index.step - 1) == 0 and _sampled(index, row) == position:
            break
    return True


@inline
def _sampled(index: _Arrays, row: int) -> int:
    return int(index.samples[row // index.step - 1] if row else index.smaller[4])


@inline
def _step_back(index: _Arrays, row: int, position: int) -> tuple[int, bool]:
    """The row's LF-mapping, and whether its symbol is the text's base before `position`."""
    block, offset = divmod(row - (row > index.primary), BLOCK_SYMBOLS)
    words = index.bwt[block * BLOCK_WORDS :]
    base = words[COUNT_WORDS + offset // WORD_SYMBOLS] >> (30 - 2 * (offset % WORD_SYMBOLS)) & 3
    before = np.int64(words[2 * base]) + (np.int64(words[2 * base + 1]) << 32)
    row = index.smaller[base] + 1 + before + count_in_block(index.bwt, block, offset, base)
    forward = min(position - 1, index.smaller[4] - position)
    return row, base == forward_base(index.packed, forward) ^ 3 * (forward != position - 1)
