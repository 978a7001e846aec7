"""Takes each read through the stages, and lays the results out as an answer."""

import numpy as np

from align_bwamem import answer, options
from align_bwamem.options import Options
from align_bwamem.problem import CHAIN, EXTEND, Aligner, slices
from align_bwamem.reference import fm_index
from align_bwamem.reference.chain_filter import filter_chains, filter_seeds
from align_bwamem.reference.chaining import (
    Chain,
    chain_seeds,
    find_seeds,
    segment_bounds,
    weight_of,
)
from align_bwamem.reference.extension import grow_regions
from align_bwamem.reference.fm_index import FmIndex
from align_bwamem.reference.seeding import Match, find_matches, rows_to_locate
from hetbench import Answer, Array, Device, Problem
from hetbench.jit import jit

BASES_A_SLICE = 100_000


def setup(problem: Problem, device: Device) -> Aligner:
    return align


def align(problem: Problem, device: Device) -> Answer:
    arrays, stage = problem.arrays, problem.params["stage"]
    index, settings = fm_index.from_problem(problem), options.from_params(problem.params)
    genome = (arrays["packed"], segment_bounds(arrays["contig_bounds"]))

    def run_slice(bounds: Array) -> Answer:
        tables: tuple[Array, ...]
        if stage == CHAIN:
            tables = all_chains(index, *genome, settings, arrays["bases"], bounds)
        elif stage == EXTEND:
            tables = all_regions(index, *genome, settings, arrays["bases"], bounds)
        else:
            tables = all_matches(index, settings, arrays["bases"], bounds)
        return {
            name: column
            for level, table in zip(answer.LEVELS[stage], tables, strict=True)
            for name, column in zip(
                level.arrays, table.reshape(-1, len(level.arrays)).T, strict=True
            )
        }

    # When the reference is timed, the device has one thread.
    return answer.concatenate(
        stage, list(device.map(run_slice, slices(arrays["bounds"], BASES_A_SLICE)))
    )


@jit
def all_chains(
    index: FmIndex, packed: Array, segments: Array, settings: Options, bases: Array, bounds: Array
) -> tuple[Array, Array, Array]:
    """The fields of each read, of each chain and of each seed, in the order of `answer.LEVELS`."""
    reads, chains, seeds = [], [], []
    for number in range(len(bounds) - 1):
        read = bases[bounds[number] : bounds[number + 1]]
        matches = find_matches(index, settings, read)
        survivors = find_chains(index, packed, segments, settings, read, matches)
        reads.append(len(survivors))
        reads.append(repeat_bases(settings, len(read), matches))
        for chain in survivors:
            chains.append(len(chain))
            chains.append(weight_of(chain))
            for seed in chain:
                for field in seed:
                    seeds.append(field)
    return np.array(reads), np.array(chains), np.array(seeds)


@jit
def all_regions(
    index: FmIndex, packed: Array, segments: Array, settings: Options, bases: Array, bounds: Array
) -> tuple[Array, Array]:
    """The same, for each read and region."""
    reads, regions = [], []
    for number in range(len(bounds) - 1):
        read = bases[bounds[number] : bounds[number + 1]]
        matches = find_matches(index, settings, read)
        chains = find_chains(index, packed, segments, settings, read, matches)
        grown = grow_regions(packed, segments, settings, read, chains)
        reads.append(len(grown))
        reads.append(repeat_bases(settings, len(read), matches))
        for region in grown:
            for field in region:
                regions.append(field)
    return np.array(reads), np.array(regions)


@jit
def all_matches(
    index: FmIndex, settings: Options, bases: Array, bounds: Array
) -> tuple[Array, Array, Array]:
    """The same, for each read, match and occurrence."""
    reads, matches, positions = [], [], []
    for number in range(len(bounds) - 1):
        found = find_matches(index, settings, bases[bounds[number] : bounds[number + 1]])
        reads.append(len(found))
        for match in found:
            rows = rows_to_locate(match, settings)
            for field in (len(rows), match.begin, match.end, match.occurrences):
                matches.append(field)
            for row in rows:
                positions.append(fm_index.locate(index, row))
    return np.array(reads), np.array(matches), np.array(positions)


@jit
def find_chains(
    index: FmIndex,
    packed: Array,
    segments: Array,
    settings: Options,
    read: Array,
    matches: list[Match],
) -> list[Chain]:
    found = chain_seeds(segments, settings, find_seeds(index, segments, settings, matches))
    survivors = filter_chains(settings, found)
    return [filter_seeds(packed, segments, settings, read, chain) for chain in survivors]


@jit
def repeat_bases(settings: Options, length: int, matches: list[Match]) -> int:
    covered = np.zeros(length, np.int64)
    for match in matches:
        if match.occurrences > settings.max_occurrences:
            covered[match.begin : match.end].fill(1)
    return int(covered.sum())
