"""The `reference` variant: takes each read through the stages, and flattens the results."""

import numpy as np

from align_bwamem import answer, options
from align_bwamem.options import BwaOptions
from align_bwamem.problem import CHAIN, COVER, EXTEND, SAM, Aligner, alt_segments, slices
from align_bwamem.reference import fm_index
from align_bwamem.reference.chain_filter import filter_chains, filter_seeds
from align_bwamem.reference.chaining import (
    Chain,
    chain_seeds,
    chain_weight,
    find_seeds,
    segment_bounds,
)
from align_bwamem.reference.extension import extend_chains
from align_bwamem.reference.fm_index import FmIndex
from align_bwamem.reference.sam import sam_answer
from align_bwamem.reference.seeding import Smem, find_smems, rows_to_locate
from align_bwamem.sam_problem import at_stage
from hetbench import Answer, Array, Device, Problem
from hetbench.jit import jit

BASES_PER_SLICE = 100_000


def setup(problem: Problem, device: Device) -> Aligner:
    return align


def align(problem: Problem, device: Device) -> Answer:
    arrays, stage = problem.arrays, problem.params["stage"]
    if stage == SAM:
        return sam_answer(problem, align(at_stage(problem, COVER), device))
    index, bwa_options = fm_index.from_problem(problem), options.from_params(problem.params)
    genome = (arrays["packed"], segment_bounds(arrays["contig_bounds"]), alt_segments(problem))
    levels = answer.LEVELS[COVER if stage == EXTEND else stage]

    def run_slice(bounds: Array) -> Answer:
        tables: tuple[Array, ...]
        if stage == CHAIN:
            tables = all_chains(index, *genome, bwa_options, arrays["bases"], bounds)
        elif stage in (EXTEND, COVER):
            tables = all_regions(index, *genome, bwa_options, arrays["bases"], bounds)
        else:
            tables = all_smems(index, bwa_options, arrays["bases"], bounds)
        return {
            name: column
            for level, table in zip(levels, tables, strict=True)
            for name, column in zip(
                level.arrays, table.reshape(-1, len(level.arrays)).T, strict=True
            )
        }

    # When the reference is timed, the device has one thread.
    return answer.concatenate(
        stage, list(device.map(run_slice, slices(arrays["bounds"], BASES_PER_SLICE)))
    )


@jit
def all_chains(
    index: FmIndex,
    packed: Array,
    segments: Array,
    is_alt: Array,
    bwa_options: BwaOptions,
    bases: Array,
    bounds: Array,
) -> tuple[Array, Array, Array]:
    """The fields of every read, of every chain and of every seed, in `answer.LEVELS` order."""
    reads, chains, seeds = [], [], []
    for number in range(len(bounds) - 1):
        read = bases[bounds[number] : bounds[number + 1]]
        smems = find_smems(index, bwa_options, read)
        kept = find_chains(index, packed, segments, is_alt, bwa_options, read, smems)
        reads.append(len(kept))
        reads.append(repeat_bases(bwa_options, len(read), smems))
        for chain in kept:
            chains.append(len(chain))
            chains.append(chain_weight(chain))
            for seed in chain:
                for field in seed:
                    seeds.append(field)
    return np.array(reads), np.array(chains), np.array(seeds)


@jit
def all_regions(
    index: FmIndex,
    packed: Array,
    segments: Array,
    is_alt: Array,
    bwa_options: BwaOptions,
    bases: Array,
    bounds: Array,
) -> tuple[Array, Array]:
    """The fields of every read and of every region, in `answer.LEVELS` order."""
    reads, regions = [], []
    for number in range(len(bounds) - 1):
        read = bases[bounds[number] : bounds[number + 1]]
        smems = find_smems(index, bwa_options, read)
        chains = find_chains(index, packed, segments, is_alt, bwa_options, read, smems)
        found = extend_chains(packed, segments, bwa_options, read, chains)
        reads.append(len(found))
        reads.append(repeat_bases(bwa_options, len(read), smems))
        for region in found:
            for field in region:
                regions.append(field)
    return np.array(reads), np.array(regions)


@jit
def all_smems(
    index: FmIndex, bwa_options: BwaOptions, bases: Array, bounds: Array
) -> tuple[Array, Array, Array]:
    """The fields of every read, SMEM and located occurrence, in `answer.LEVELS` order."""
    reads, smems, positions = [], [], []
    for number in range(len(bounds) - 1):
        found = find_smems(index, bwa_options, bases[bounds[number] : bounds[number + 1]])
        reads.append(len(found))
        for smem in found:
            rows = rows_to_locate(smem, bwa_options)
            for field in (len(rows), smem.begin, smem.end, smem.occurrences):
                smems.append(field)
            for row in rows:
                positions.append(fm_index.locate(index, row))
    return np.array(reads), np.array(smems), np.array(positions)


@jit
def find_chains(
    index: FmIndex,
    packed: Array,
    segments: Array,
    is_alt: Array,
    bwa_options: BwaOptions,
    read: Array,
    smems: list[Smem],
) -> list[Chain]:
    """One read's kept chains: look-up, chaining, the chain filter and the seed filter."""
    found = chain_seeds(segments, bwa_options, find_seeds(index, segments, bwa_options, smems))
    kept = filter_chains(segments, is_alt, bwa_options, found)
    return [filter_seeds(packed, segments, bwa_options, read, chain) for chain in kept]


@jit
def repeat_bases(bwa_options: BwaOptions, length: int, smems: list[Smem]) -> int:
    """How many of the read's bases lie in an SMEM with more than `max_occurrences`."""
    covered = np.zeros(length, np.int64)
    for smem in smems:
        if smem.occurrences > bwa_options.max_occurrences:
            covered[smem.begin : smem.end].fill(1)
    return int(covered.sum())
