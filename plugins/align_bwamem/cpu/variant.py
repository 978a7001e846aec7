"""The `cpu` variant: each thread takes one slice of the reads at a time through all stages."""

import functools
from typing import NamedTuple

import numpy as np

from align_bwamem import answer, options
from align_bwamem.common.introsort import make_stack
from align_bwamem.cpu import btree, fm_index
from align_bwamem.cpu.chain_filter import SPAN, filter_chains, score_seeds
from align_bwamem.cpu.chaining import SEED, chain_read, chain_weight, locate_seeds
from align_bwamem.cpu.extension import extend_chains
from align_bwamem.cpu.fm_index import FmIndex, Text
from align_bwamem.cpu.seeding import find_smems
from align_bwamem.options import SEED_WINDOW_LIMIT, BwaOptions, min_seed_scores
from align_bwamem.problem import (
    CHAIN,
    SAM,
    SMEMS,
    Aligner,
    alt_segments,
    require_same_index,
    slice_bases,
    slices,
)
from hetbench import Answer, Array, Device, Problem
from hetbench.jit import bare, inline

MAX_SLICE_BASES = 600_000


class Seeded(NamedTuple):
    """A slice of reads after seeding and suffix-array look-up."""

    bases: Array
    bounds: Array
    smems: Array
    smem_bounds: Array
    positions: Array  # of the seeds, in the text
    position_bounds: Array
    min_scores: Array  # per read, for the long-read seed filter; 0 if it does not apply


class Scratch(NamedTuple):
    """Working arrays, large enough for the slice's read with the most seeds."""

    seeds: Array
    nodes: Array
    chains: Array
    spans: Array
    stack: Array
    rows: Array  # of the seed filter's Smith-Waterman matrix


class Chains(NamedTuple):
    """The arrays of a CHAIN answer."""

    chain_count: Array
    repeat_bases: Array
    seed_count: Array
    weight: Array
    begin: Array
    position: Array
    length: Array
    score: Array


def setup(problem: Problem, device: Device) -> Aligner:
    return require_same_index(problem, functools.partial(align, fm_index.build(problem, device)))


def align(index: FmIndex, problem: Problem, device: Device) -> Answer:
    bwa_options, stage = options.from_params(problem.params), problem.params["stage"]
    if stage == SAM:
        from align_bwamem.postprocess.sam_stage import align_to_sam  # as other stages need none

        return align_to_sam(problem, device, functools.partial(align, index, device=device))
    is_alt = alt_segments(problem)
    bases, text = problem.arrays["bases"], Text(index.packed, index.segments, index.text_length)

    def run_slice(bounds: Array) -> Answer:
        seeded = seed_slice(index, bwa_options, bases, bounds)
        if stage == SMEMS:
            return _smem_answer(bwa_options, seeded)
        chains = chain_slice(index, is_alt, bwa_options, seeded)
        return chains if stage == CHAIN else extend_chains(text, bwa_options, bases, bounds, chains)

    size = min(MAX_SLICE_BASES, slice_bases(len(bases), device.threads))
    return answer.concatenate(
        stage, list(device.map(run_slice, slices(problem.arrays["bounds"], size)))
    )


def seed_slice(index: FmIndex, bwa_options: BwaOptions, bases: Array, bounds: Array) -> Seeded:
    smems, smem_bounds = find_smems(index, bwa_options, bases, bounds)
    seeds_before = np.append(
        0, np.minimum(smems["occurrences"], bwa_options.max_occurrences).cumsum()
    )
    positions = np.empty(seeds_before[-1], np.int64)
    locate_seeds(index, bwa_options, smems, positions, fm_index.new_lookups())
    min_scores = min_seed_scores(bwa_options, bounds)
    if min_scores is None:
        min_scores = np.zeros(len(bounds) - 1, np.uint32)
    position_bounds = seeds_before[smem_bounds]
    return Seeded(bases, bounds, smems, smem_bounds, positions, position_bounds, min_scores)


def _smem_answer(bwa_options: BwaOptions, seeded: Seeded) -> Answer:
    return {
        "match_count": np.diff(seeded.smem_bounds),
        "located": np.minimum(seeded.smems["occurrences"], bwa_options.max_occurrences),
        **{name: seeded.smems[name] for name in ("begin", "end", "occurrences")},
        "position": seeded.positions,
    }


def chain_slice(index: FmIndex, is_alt: Array, bwa_options: BwaOptions, seeded: Seeded) -> Answer:
    """The CHAIN answer for a slice."""
    max_seeds = np.diff(seeded.position_bounds).max(initial=0)
    scratch = Scratch(
        seeds=np.empty(max_seeds, SEED),
        nodes=np.empty(max_seeds // btree.MIN_KEYS + 1, btree.NODE),
        chains=np.empty(max_seeds, np.int64),
        spans=np.empty(max_seeds, SPAN),
        stack=make_stack(),
        rows=np.empty((3, SEED_WINDOW_LIMIT), np.int16),
    )
    levels = answer.LEVELS[CHAIN]
    capacities = (len(seeded.min_scores), len(seeded.positions), len(seeded.positions))
    arrays: dict[str, Array] = {
        name: np.empty(size, dtype)
        for level, size in zip(levels, capacities, strict=True)
        for name, dtype in level.arrays.items()
    }
    used = _chain_reads(index, is_alt, bwa_options, seeded, scratch, Chains(**arrays))
    return {
        name: arrays[name][:size].copy()
        for level, size in zip(levels, used, strict=True)
        for name in level.arrays
    }


@bare
def _chain_reads(
    index: FmIndex,
    is_alt: Array,
    bwa_options: BwaOptions,
    seeded: Seeded,
    scratch: Scratch,
    out: Chains,
) -> tuple[int, int, int]:
    """Chain and filter each read's seeds. Return the numbers of reads, chains and seeds."""
    chains = seed_total = 0
    seeds = scratch.seeds
    for read in range(len(seeded.min_scores)):
        smems = seeded.smems[seeded.smem_bounds[read] : seeded.smem_bounds[read + 1]]
        positions = seeded.positions[seeded.position_bounds[read] :]
        root = chain_read(index, bwa_options, smems, positions, seeds, scratch.nodes)
        found = scratch.chains[: btree.list_in_order(scratch.nodes, root, scratch.chains)]
        count = filter_chains(bwa_options, is_alt, seeds, found, scratch.spans, scratch.stack)
        kept = found[:count]
        out.chain_count[read] = len(kept)
        out.repeat_bases[read] = _repeat_bases(bwa_options, smems)
        for chain in kept:
            if seeded.min_scores[read]:
                bases = seeded.bases[seeded.bounds[read] : seeded.bounds[read + 1]]
                min_score = seeded.min_scores[read]
                score_seeds(
                    index, bwa_options.scoring, bases, seeds, chain, min_score, scratch.rows
                )
            end = _write_seeds(seeds, chain, out, seed_total)
            out.seed_count[chains] = end - seed_total
            out.weight[chains] = chain_weight(seeds, chain)
            chains, seed_total = chains + 1, end
    return len(seeded.min_scores), chains, seed_total


@inline
def _write_seeds(seeds: Array, chain: int, out: Chains, seed_total: int) -> int:
    """Append the chain's seeds that the seed filter kept to `out`, and return the new total."""
    while chain != btree.NONE:
        seed = seeds[chain]
        if seed["score"]:
            out.begin[seed_total], out.position[seed_total] = seed["begin"], seed["position"]
            out.length[seed_total], out.score[seed_total] = seed["length"], seed["score"]
            seed_total += 1
        chain = seed["next"]
    return seed_total


@inline
def _repeat_bases(bwa_options: BwaOptions, smems: Array) -> int:
    """How many of the read's bases lie in an SMEM with more than `max_occurrences`."""
    covered = covered_to = 0
    for smem in smems:
        if smem["occurrences"] > bwa_options.max_occurrences and smem["end"] > covered_to:
            covered += smem["end"] - max(smem["begin"], covered_to)
            covered_to = smem["end"]
    return covered
