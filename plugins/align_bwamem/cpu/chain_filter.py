"""The chain filter, as `kernels/filtering.h` describes it, and the seed filter for long reads."""

import numpy as np

from align_bwamem.cpu.btree import NONE
from align_bwamem.cpu.chaining import weigh
from align_bwamem.cpu.fm_index import Index, text_base
from align_bwamem.cpu.introsort import introsort
from align_bwamem.cpu.scoring import pair_score
from align_bwamem.options import MAX_GAP, SEED_FLANK, SEED_WINDOW_LIMIT, Options, Scoring
from hetbench import Array
from hetbench.jit import bare, inline

SPAN = np.dtype([(name, np.int32) for name in ("begin", "end", "weight", "has_runner_up")])


@bare
def filter_chains(options: Options, seeds: Array, chains: Array, spans: Array, stack: Array) -> int:
    """Move the survivors to the front of `chains`, in their order, and return their number."""
    count = 0
    for chain in chains:
        weight = weigh(seeds, chain)
        if weight >= options.min_chain_weight:
            chains[count], count = weight << 32 | chain, count + 1
    introsort(chains[:count], None, stack)
    survivors = known = 0
    for entry in chains[:count]:
        weight, chain = entry >> 32, entry & 0xFFFFFFFF
        last = seeds[seeds[chain]["last"]]
        begin, end = seeds[chain]["begin"], last["begin"] + last["length"]
        survives = is_new = True
        for span in spans[:known]:
            is_new &= (begin, end) != (span["begin"], span["end"])
            overlap = min(end, span["end"]) - max(begin, span["begin"])
            shorter = min(end - begin, span["end"] - span["begin"])
            if 2 * overlap < shorter or shorter >= MAX_GAP:
                continue
            had_runner_up, span["has_runner_up"] = span["has_runner_up"], True
            is_small = np.float32(weight) < options.drop_ratio * np.float32(span["weight"])
            if is_small and span["weight"] - weight >= 2 * options.min_seed_length:
                survives, is_new = not had_runner_up, False
                break
        if is_new:
            span, known = spans[known], known + 1
            span["begin"], span["end"], span["weight"] = begin, end, weight
            span["has_runner_up"] = False
        if survives:
            chains[survivors], survivors = chain, survivors + 1
    return survivors


@bare
def score_seeds(
    index: Index, scoring: Scoring, read: Array, seeds: Array, chain: int, least: int, rows: Array
) -> None:
    """Give a chain's short seeds their local alignment scores, or 0 if that is below `least`."""
    half = index.text_length // 2
    while chain != NONE:
        seed = seeds[chain]
        chain, strand = seed["next"], half * (seed["position"] >= half)
        piece = read[
            max(seed["begin"] - SEED_FLANK, 0) : seed["begin"] + seed["length"] + SEED_FLANK
        ]
        first = max(seed["position"] - SEED_FLANK, strand)
        end = min(seed["position"] + seed["length"] + SEED_FLANK, strand + half)
        if len(piece) < SEED_WINDOW_LIMIT and end - first < SEED_WINDOW_LIMIT:
            first = max(first, index.segments[seed["segment"]])
            end = min(end, index.segments[seed["segment"] + 1])
            score = _local_score(index, scoring, piece, first, end, rows)
            seed["score"] = score if score >= least else 0
        else:
            seed["score"] = scoring.match * seed["length"]


@inline
def _local_score(
    index: Index, scoring: Scoring, piece: Array, first: int, end: int, rows: Array
) -> int:
    """Smith-Waterman. A row is done in two loops, of which the first vectorises."""
    best = 0
    cells, deletions, partial = rows[0], rows[1], rows[2]
    for column in range(len(piece) + 1):
        cells[column] = deletions[column] = 0
    for position in range(first, end):
        base = text_base(index, position)
        for column in range(len(piece)):
            pair = pair_score(scoring, piece[column], base)
            deletion = max(deletions[column], cells[column + 1] - scoring.deletion_open)
            deletion = max(deletion - scoring.deletion_extend, 0)
            deletions[column], partial[column] = deletion, max(cells[column] + pair, deletion)
        insertion = 0
        for column in range(len(piece)):
            cells[column + 1] = max(partial[column], insertion)
            insertion = max(insertion, partial[column] - scoring.insertion_open)
            insertion -= scoring.insertion_extend
            best = max(best, partial[column])
    return best
