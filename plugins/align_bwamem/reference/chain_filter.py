"""The chain filter, and the seed filter for long reads."""

import math

import numpy as np

from align_bwamem.options import SEED_FILTER_BLOCKS, SEED_FLANK, SEED_WINDOW_LIMIT, BwaOptions
from align_bwamem.reference.chaining import Chain, Seed, chain_weight, segment_of
from align_bwamem.reference.introsort import introsort_order
from align_bwamem.reference.local_alignment import row_maxima
from hetbench import Array
from hetbench.jit import jit


@jit
def filter_chains(
    segments: Array, is_alt: Array, options: BwaOptions, chains: list[Chain]
) -> list[Chain]:
    """The kept chains, by descending weight.

    A chain is accepted unless it overlaps an accepted chain on the read and is much lighter. The
    first chain to overlap each accepted one, its runner-up, is kept even if it is not accepted. A
    chain on an ALT contig, by `is_alt` of its segment, has no such effect on one that is not.
    """
    heavy = [chain for chain in chains if chain_weight(chain) >= options.min_chain_weight]
    ranked = [
        heavy[number] for number in introsort_order([-chain_weight(chain) for chain in heavy])
    ]
    weights = [chain_weight(chain) for chain in ranked]
    spans = [(chain[0].begin, chain[-1].begin + chain[-1].length) for chain in ranked]
    accepted = [0 for _ in range(0)]
    has_runner_up, is_kept = [False for _ in ranked], [False for _ in ranked]
    on_alt = [is_alt[segment_of(segments, chain[0].position)] != 0 for chain in ranked]
    is_contested = [False for _ in ranked]
    for chain in range(len(ranked)):
        for heavier in accepted:
            if on_alt[heavier] and not on_alt[chain]:
                continue
            if not overlap_significantly(options, spans[chain], spans[heavier]):
                continue
            is_contested[chain] = True
            if not has_runner_up[heavier]:
                has_runner_up[heavier] = is_kept[chain] = True
            least_weight = options.drop_ratio * np.float32(weights[heavier])
            is_light = np.float32(weights[chain]) < least_weight
            if is_light and weights[chain] <= weights[heavier] - 2 * options.min_seed_length:
                break
        else:
            accepted.append(chain)
            is_kept[chain] = True
    contested = [chain for chain in range(len(ranked)) if is_kept[chain] and is_contested[chain]]
    for chain in contested[options.max_contested - 1 :]:
        is_kept[chain] = False
    return [ranked[chain] for chain in range(len(ranked)) if is_kept[chain]]


@jit
def overlap_significantly(
    options: BwaOptions, one: tuple[int, int], other: tuple[int, int]
) -> bool:
    """Whether two ranges of the read overlap by enough of the shorter one."""
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    shorter = min(one[1] - one[0], other[1] - other[0])
    is_enough = np.float32(overlap) >= options.overlap_fraction * np.float32(shorter)
    return overlap > 0 and bool(is_enough) and shorter < options.max_gap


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
        text = np.array([text_base(packed, genome_length, at) for at in positions])
        maxima, _ = row_maxima(options.scoring, read[begin:end].copy(), text, SEED_FILTER_BLOCKS)
        score = maxima.max()
        if score >= int(options.scoring.match * threshold + 0.499):
            kept.append(Seed(seed.begin, seed.position, seed.length, score))
    return kept


@jit
def text_base(packed: Array, genome_length: int, position: int) -> int:
    forward = position if position < genome_length else 2 * genome_length - 1 - position
    base = int(packed[forward // 4] >> (6 - 2 * (forward % 4)) & 3)
    return base if position < genome_length else 3 - base
