"""Rows and positions past 2^32, in a true index that is made without sorting.

The genome ends in a contig of Cs. Lengthening that contig only lengthens one run of C and one of G
in the BWT, and moves the reverse strand: so both the index and the right answer follow from those
of the small genome.
"""

import numpy as np
import pytest

from align_bwamem import hooks, options
from align_bwamem.common import tables
from align_bwamem.index.build import build_index
from align_bwamem.index.genome import Genome, from_records
from align_bwamem.index.layout import BLOCK_SYMBOLS, BLOCK_WORDS, COUNT_WORDS, Index
from align_bwamem.problem import make_problem
from align_bwamem.reference import fm_index
from hetbench import available_memory
from hetbench.sequences import encode
from read_sets import VARIANTS, expected, pieces, reads_of, records_of, run
from support import inventory

RUN, ADDED, STEP = 512, 2**31, 1024


def lengthened(index, before):
    """`before` bases precede the run."""
    small = fm_index.from_problem(make_problem(index, reads_of([]), options.DEFAULTS))
    length = index.smaller[4]
    positions = np.array([length, *(fm_index.locate(small, row) for row in range(1, length + 1))])
    c_row, g_row = (np.flatnonzero(positions == at)[0] for at in (before, before + RUN))

    blocks = np.append(index.bwt, np.zeros(COUNT_WORDS, np.uint32)).reshape(-1, BLOCK_WORDS)
    extra = ADDED // BLOCK_SYMBOLS
    bwt = np.empty((len(blocks) + 2 * extra, BLOCK_WORDS), np.uint32)
    counts = bwt.view(np.int64)[:, :4]
    first, second = (row // BLOCK_SYMBOLS + 2 for row in (c_row, g_row))  # inside each run
    bwt[:first] = blocks[:first]
    bwt[first + extra : second + extra] = blocks[first:second]
    bwt[second + 2 * extra :] = blocks[second:]
    for base, block, start in ((1, first, first), (2, second, second + extra)):
        bwt[start : start + extra] = blocks[block]
        counts[start : start + extra, base] += np.arange(0, ADDED, BLOCK_SYMBOLS)
    counts[first + extra :, 1] += ADDED
    counts[second + 2 * extra :, 2] += ADDED

    rows = np.arange(STEP, length + 2 * ADDED + 1, STEP)
    in_c, in_g = np.clip(rows - c_row, 0, ADDED), np.clip(rows - g_row - ADDED, 0, ADDED)
    old = rows - in_c - in_g
    samples = positions[old] + ADDED * (positions[old] > before)
    samples += (
        ADDED * (positions[old] > before + RUN) + in_c * (old == c_row) + in_g * (old == g_row)
    )

    packed = np.full((before + RUN + ADDED) // 4 + 1, 0x55, np.uint8)
    packed[: before // 4] = index.genome.packed[: before // 4]
    *contigs, last = index.genome.contigs
    genome = Genome([*contigs, last._replace(length=RUN + ADDED)], [], packed)
    primary = int(index.primary + ADDED * (index.primary > c_row) + ADDED * (index.primary > g_row))
    smaller = index.smaller + ADDED * np.array([0, 0, 1, 2, 2])
    return Index(genome, primary, smaller, bwt.reshape(-1)[:-COUNT_WORDS], samples, STEP)


def test_every_variant_at_hand(monkeypatch):
    if available_memory() < 12 << 30:
        pytest.skip("an index of 2^32 symbols and its copies need 12 GiB of memory")
    random = np.random.default_rng(0)
    unique = random.integers(4, size=4000, dtype=np.uint8)
    bases = np.concatenate([unique, *pieces(random, unique[:300], 19, 200, 0.02)])[: 7680 - 1] % 4
    bases = np.append(bases, encode(b"A"))
    records = records_of([bases, encode(b"C" * RUN)])
    index = build_index("", from_records("", records), lambda *_: None)
    reads = reads_of(
        [*pieces(random, bases[:-50], 200, 120, 0.02), *pieces(random, bases, 3, 900, 0.1)]
    )
    right = dict(expected(make_problem(index, reads, options.DEFAULTS)))
    right["position"] = right["position"] + 2 * ADDED * (right["position"] > len(bases))

    huge = make_problem(lengthened(index, len(bases)), reads, options.DEFAULTS)
    assert min(right["position"].max(), huge.arrays["smaller"][3]) > 2**32
    monkeypatch.setattr(tables, "MEMORY_FRACTION", 0)  # so that no dense suffix array is made
    # The variants would each fill 2 GiB with the same rank blocks.
    make_blocks, made = tables.rank_blocks, {}

    def rank_blocks(problem, layout, device):
        if layout.superblock_shift not in made:
            made[layout.superblock_shift] = make_blocks(problem, layout, device)
        return made[layout.superblock_shift]

    monkeypatch.setattr(tables, "rank_blocks", rank_blocks)
    for variant in ["reference", *VARIANTS]:
        if variant.partition("_")[0] not in inventory().missing:
            assert hooks.verify(huge, right, run(variant, huge)) is None, variant
