"""The chain filter, and the seed filter for long reads."""

import math

import numpy as np

from align_bwamem import options as settings
from align_bwamem.options import MAX_GAP, SEED_FLANK, Options, Scoring
from align_bwamem.reference.chaining import Chain, Seed, segment_of, weight_of
from align_bwamem.reference.introsort import introsort_order
from hetbench import Array
from hetbench.jit import jit
from hetbench.sequences import AMBIGUOUS


@jit
def filter_chains(options: Options, chains: list[Chain]) -> list[Chain]:
    """The accepted chains and the first rival of each, by descending weight."""
    heavy = [chain for chain in chains if weight_of(chain) >= options.min_chain_weight]
    ranked = [heavy[place] for place in introsort_order([-weight_of(chain) for chain in heavy])]
    weights = [weight_of(chain) for chain in ranked]
    spans = [(chain[0].begin, chain[-1].begin + chain[-1].length) for chain in ranked]
    accepted = [0 for _ in range(0)]
    has_runner_up, survives = [False for _ in ranked], [False for _ in ranked]
    for chain in range(len(ranked)):
        for rival in accepted:
            if not clash(spans[chain], spans[rival]):
                continue
            if not has_runner_up[rival]:
                has_runner_up[rival] = survives[chain] = True
            is_small = np.float32(weights[chain]) < options.drop_ratio * np.float32(weights[rival])
            if is_small and weights[chain] <= weights[rival] - 2 * options.min_seed_length:
                break
        else:
            accepted.append(chain)
            survives[chain] = True
    return [ranked[chain] for chain in range(len(ranked)) if survives[chain]]


@jit
def clash(one: tuple[int, int], other: tuple[int, int]) -> bool:
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    shorter = min(one[1] - one[0], other[1] - other[0])
    return overlap > 0 and overlap >= 0.5 * shorter and shorter < MAX_GAP


@jit
def filter_seeds(
    packed: Array, segments: Array, options: Options, read: Array, chain: Chain
) -> Chain:
    """In a long read, score each short seed with its flanks, and drop the low scorers."""
    threshold = 5.5 * math.log(len(read))
    if options.min_chain_weight > 0:
        threshold = float(np.float32(1.1) * np.float32(options.min_chain_weight))
    if threshold > np.float32(0.05) * np.float32(len(read)):
        return chain
    kept = []
    for seed in chain:
        begin = max(seed.begin - SEED_FLANK, 0)
        end = min(seed.begin + seed.length + SEED_FLANK, len(read))
        half = segments[-1] // 2
        strand = half if seed.position >= half else 0
        first = max(seed.position - SEED_FLANK, strand)
        last = min(seed.position + seed.length + SEED_FLANK, strand + half)
        if max(end - begin, last - first) >= settings.SEED_WINDOW_LIMIT:
            score = options.scoring.match * seed.length
            kept.append(Seed(seed.begin, seed.position, seed.length, score))
            continue
        segment = segment_of(segments, seed.position)
        positions = range(max(first, segments[segment]), min(last, segments[segment + 1]))
        text = [text_base(packed, half, at) for at in positions]
        score = local_score(options.scoring, read[begin:end], text)
        if score >= int(options.scoring.match * threshold + 0.499):
            kept.append(Seed(seed.begin, seed.position, seed.length, score))
    return kept


@jit
def text_base(packed: Array, half: int, position: int) -> int:
    forward = position if position < half else 2 * half - 1 - position
    base = int(packed[forward // 4] >> (6 - 2 * (forward % 4)) & 3)
    return base if position < half else 3 - base


@jit
def pair_score(scoring: Scoring, read_base: int, base: int) -> int:
    if read_base == AMBIGUOUS:
        return -settings.AMBIGUOUS_PENALTY
    return scoring.match if read_base == base else -scoring.mismatch


@jit
def local_score(scoring: Scoring, piece: Array, text: list[int]) -> int:
    """The best Smith-Waterman score with affine gaps."""
    cells, deletions = np.zeros(len(piece), np.int64), np.zeros(len(piece), np.int64)
    best = 0
    for base in text:
        diagonal = insertion = 0
        for column in range(len(piece)):
            pair = pair_score(scoring, piece[column], base)
            cell = max(0, diagonal + pair, deletions[column], insertion)
            diagonal, cells[column] = cells[column], cell
            deletions[column] = max(deletions[column], cell - scoring.deletion_open)
            deletions[column] -= scoring.deletion_extend
            insertion = max(insertion, cell - scoring.insertion_open) - scoring.insertion_extend
            best = max(best, cell)
    return best
