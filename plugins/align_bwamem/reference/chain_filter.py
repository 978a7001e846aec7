"""The chain filter, and the seed filter for long reads."""

import math

import numpy as np

from align_bwamem.options import (
    AMBIGUOUS_PENALTY,
    MAX_GAP,
    SEED_FLANK,
    SEED_WINDOW_LIMIT,
    BwaOptions,
    Scoring,
)
from align_bwamem.reference.chaining import Chain, Seed, chain_weight, segment_of
from align_bwamem.reference.introsort import introsort_order
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS


@jit
def filter_chains(options: BwaOptions, chains: list[Chain]) -> list[Chain]:
    """The kept chains, by descending weight.

    A chain is accepted unless it overlaps an accepted chain on the read and is much lighter. The
    first chain to overlap each accepted one, its runner-up, is kept even if it is not accepted.
    """
    heavy = [chain for chain in chains if chain_weight(chain) >= options.min_chain_weight]
    ranked = [
        heavy[number] for number in introsort_order([-chain_weight(chain) for chain in heavy])
    ]
    weights = [chain_weight(chain) for chain in ranked]
    spans = [(chain[0].begin, chain[-1].begin + chain[-1].length) for chain in ranked]
    accepted = [0 for _ in range(0)]
    has_runner_up, is_kept = [False for _ in ranked], [False for _ in ranked]
    for chain in range(len(ranked)):
        for heavier in accepted:
            if not overlap_significantly(spans[chain], spans[heavier]):
                continue
            if not has_runner_up[heavier]:
                has_runner_up[heavier] = is_kept[chain] = True
            is_light = np.float32(weights[chain]) < options.drop_ratio * np.float32(
                weights[heavier]
            )
            if is_light and weights[chain] <= weights[heavier] - 2 * options.min_seed_length:
                break
        else:
            accepted.append(chain)
            is_kept[chain] = True
    return [ranked[chain] for chain in range(len(ranked)) if is_kept[chain]]


@jit
def overlap_significantly(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether two ranges of the read overlap by at least half of the shorter one."""
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    shorter = min(one[1] - one[0], other[1] - other[0])
    return overlap > 0 and overlap >= 0.5 * shorter and shorter < MAX_GAP


@jit
def filter_seeds(
    packed: Array, segments: Array, options: BwaOptions, read: Array, chain: Chain
) -> Chain:
    """The chain without its poor seeds, if the read is long enough for the seed filter.

    A short seed is scored by local alignment in a window around it.
    """
    threshold = 5.5 * math.log(len(read))
    if options.min_chain_weight > 0:
        threshold = float(np.float32(1.1) * np.float32(options.min_chain_weight))
    if threshold > np.float32(0.05) * np.float32(len(read)):
        return chain
    kept = []
    for seed in chain:
        begin = max(seed.begin - SEED_FLANK, 0)
        end = min(seed.begin + seed.length + SEED_FLANK, len(read))
        genome_length = segments[-1] // 2
        strand_begin = genome_length if seed.position >= genome_length else 0
        text_begin = max(seed.position - SEED_FLANK, strand_begin)
        text_end = min(seed.position + seed.length + SEED_FLANK, strand_begin + genome_length)
        if max(end - begin, text_end - text_begin) >= SEED_WINDOW_LIMIT:
            score = options.scoring.match * seed.length
            kept.append(Seed(seed.begin, seed.position, seed.length, score))
            continue
        segment = segment_of(segments, seed.position)
        positions = range(max(text_begin, segments[segment]), min(text_end, segments[segment + 1]))
        text = [text_base(packed, genome_length, at) for at in positions]
        score = local_score(options.scoring, read[begin:end], text)
        if score >= int(options.scoring.match * threshold + 0.499):
            kept.append(Seed(seed.begin, seed.position, seed.length, score))
    return kept


@jit
def text_base(packed: Array, genome_length: int, position: int) -> int:
    forward = position if position < genome_length else 2 * genome_length - 1 - position
    base = int(packed[forward // 4] >> (6 - 2 * (forward % 4)) & 3)
    return base if position < genome_length else 3 - base


@jit
def pair_score(scoring: Scoring, read_base: int, base: int) -> int:
    if read_base == AMBIGUOUS:
        return -AMBIGUOUS_PENALTY
    return scoring.match if read_base == base else -scoring.mismatch


@jit
def local_score(scoring: Scoring, query: Array, text: list[int]) -> int:
    """The best Smith-Waterman score with affine gaps."""
    cells, deletions = np.zeros(len(query), np.int64), np.zeros(len(query), np.int64)
    best = 0
    for base in text:
        diagonal = insertion = 0
        for column in range(len(query)):
            pair = pair_score(scoring, query[column], base)
            cell = max(0, diagonal + pair, deletions[column], insertion)
            diagonal, cells[column] = cells[column], cell
            deletions[column] = max(deletions[column], cell - scoring.deletion_open)
            deletions[column] -= scoring.deletion_extend
            insertion = max(insertion, cell - scoring.insertion_open) - scoring.insertion_extend
            best = max(best, cell)
    return best
