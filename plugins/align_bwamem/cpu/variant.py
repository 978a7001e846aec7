"""Takes slices of the reads through the stages, a slice a thread."""

import functools
from typing import NamedTuple

import numpy as np

from align_bwamem import answer, options
from align_bwamem.cpu import btree, fm_index
from align_bwamem.cpu.chain_filter import SPAN, filter_chains, score_seeds
from align_bwamem.cpu.chaining import SEED, chain_read, locate_all, weigh
from align_bwamem.cpu.extension import extend_chains
from align_bwamem.cpu.fm_index import Index, Text
from align_bwamem.cpu.introsort import STACK_DEPTH
from align_bwamem.cpu.seeding import SMEM, find_matches
from align_bwamem.options import SEED_WINDOW_LIMIT, Options, min_seed_scores
from align_bwamem.problem import CHAIN, EXTEND, Aligner, require_same_index, slices
from hetbench import Answer, Array, Device, Problem
from hetbench.jit import bare, inline

BASES_A_SLICE = 600_000  # at most
SLICES_A_THREAD = 4  # at least, as repeats make some slices slow
BASES_A_MATCH = 6  # a guess at the room for matches, which grows if it is wrong


class Seeded(NamedTuple):
    """A slice after seeding and look-up. Each of the bounds has an element a read, and one more."""

    bases: Array
    bounds: Array
    matches: Array
    match_bounds: Array
    positions: Array
    position_bounds: Array
    least_scores: Array


class Scratch(NamedTuple):
    """Room for one read."""

    seeds: Array
    nodes: Array
    chains: Array
    spans: Array
    stack: Array
    rows: Array


class Chains(NamedTuple):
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


def align(index: Index, problem: Problem, device: Device) -> Answer:
    settings, stage = options.from_params(problem.params), problem.params["stage"]
    bases, text = problem.arrays["bases"], Text(index.packed, index.segments, index.text_length)

    def run_slice(bounds: Array) -> Answer:
        seeded = _seed(index, settings, bases, bounds)
        if stage not in (CHAIN, EXTEND):
            return _match_lists(settings, seeded)
        chains = _chain(index, settings, seeded)
        return chains if stage == CHAIN else extend_chains(text, settings, bases, bounds, chains)

    size = min(BASES_A_SLICE, len(bases) // (SLICES_A_THREAD * device.threads) + 1000)
    return answer.concatenate(
        stage, list(device.map(run_slice, slices(problem.arrays["bounds"], size)))
    )


def _seed(index: Index, settings: Options, bases: Array, bounds: Array) -> Seeded:
    match_bounds = np.zeros(len(bounds), np.int64)
    matches = np.empty((bounds[-1] - bounds[0]) // BASES_A_MATCH + 1, SMEM)
    while not find_matches(index, settings, bases, bounds, matches, match_bounds[1:]):
        matches = np.empty(4 * len(matches), SMEM)
    matches = matches[: match_bounds[-1]]
    located_before = np.append(
        0, np.minimum(matches["occurrences"], settings.max_occurrences).cumsum()
    )
    positions = np.empty(located_before[-1], np.int64)
    locate_all(index, settings, matches, positions)
    least_scores = min_seed_scores(settings, bounds)
    if least_scores is None:
        least_scores = np.zeros(len(bounds) - 1, np.uint32)
    position_bounds = located_before[match_bounds]
    return Seeded(bases, bounds, matches, match_bounds, positions, position_bounds, least_scores)


def _match_lists(settings: Options, seeded: Seeded) -> Answer:
    return {
        "match_count": np.diff(seeded.match_bounds),
        "located": np.minimum(seeded.matches["occurrences"], settings.max_occurrences),
        **{name: seeded.matches[name] for name in ("begin", "end", "occurrences")},
        "position": seeded.positions,
    }


def _chain(index: Index, settings: Options, seeded: Seeded) -> Answer:
    most = np.diff(seeded.position_bounds).max()
    scratch = Scratch(
        seeds=np.empty(most, SEED),
        nodes=np.empty(most // btree.HALF + 1, btree.NODE),
        chains=np.empty(most, np.int64),
        spans=np.empty(most, SPAN),
        stack=np.empty((STACK_DEPTH, 3), np.int64),
        rows=np.empty((3, SEED_WINDOW_LIMIT), np.int16),
    )
    levels = answer.LEVELS[CHAIN]
    room = (len(seeded.least_scores), len(seeded.positions), len(seeded.positions))
    arrays: dict[str, Array] = {
        name: np.empty(size, dtype)
        for level, size in zip(levels, room, strict=True)
        for name, dtype in level.arrays.items()
    }
    used = _chain_reads(index, settings, seeded, scratch, Chains(**arrays))
    return {
        name: arrays[name][:size].copy()
        for level, size in zip(levels, used, strict=True)
        for name in level.arrays
    }


@bare
def _chain_reads(
    index: Index, settings: Options, seeded: Seeded, scratch: Scratch, out: Chains
) -> tuple[int, int, int]:
    """Return the numbers of reads, chains and seeds written."""
    chains = written = 0
    seeds = scratch.seeds
    for read in range(len(seeded.least_scores)):
        matches = seeded.matches[seeded.match_bounds[read] : seeded.match_bounds[read + 1]]
        positions = seeded.positions[seeded.position_bounds[read] :]
        root = chain_read(index, settings, matches, positions, seeds, scratch.nodes)
        found = scratch.chains[: btree.list_in_order(scratch.nodes, root, scratch.chains)]
        survivors = found[: filter_chains(settings, seeds, found, scratch.spans, scratch.stack)]
        out.chain_count[read] = len(survivors)
        out.repeat_bases[read] = _repeat_bases(settings, matches)
        for chain in survivors:
            if seeded.least_scores[read]:
                bases = seeded.bases[seeded.bounds[read] : seeded.bounds[read + 1]]
                least = seeded.least_scores[read]
                score_seeds(index, settings.scoring, bases, seeds, chain, least, scratch.rows)
            end = _write_seeds(seeds, chain, out, written)
            out.seed_count[chains], out.weight[chains] = end - written, weigh(seeds, chain)
            chains, written = chains + 1, end
    return len(seeded.least_scores), chains, written


@inline
def _write_seeds(seeds: Array, chain: int, out: Chains, written: int) -> int:
    while chain != btree.NONE:
        seed = seeds[chain]
        if seed["score"]:
            out.begin[written], out.position[written] = seed["begin"], seed["position"]
            out.length[written], out.score[written] = seed["length"], seed["score"]
            written += 1
        chain = seed["next"]
    return written


@inline
def _repeat_bases(settings: Options, matches: Array) -> int:
    covered = front = 0
    for match in matches:
        if match["occurrences"] > settings.max_occurrences and match["end"] > front:
            covered, front = covered + match["end"] - max(match["begin"], front), match["end"]
    return covered
