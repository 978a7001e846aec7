"""The chain filter, as `kernels/filtering.h` describes it, and the seed filter for long reads."""

import numpy as np

from align_bwamem import options as settings
from align_bwamem.cpu.chaining import weigh
from align_bwamem.cpu.index import Index, text_base
from align_bwamem.cpu.ranking import sort_by_weight
from align_bwamem.cpu.tree import NONE
from align_bwamem.options import LONGEST_PIECE, MAX_GAP, SEED_FLANK, Options
from hetbench import Array
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS

SPAN = np.dtype([(name, np.int32) for name in ("begin", "end", "weight", "has_runner_up")])


@bare
def filter_chains(options: Options, seeds: Array, chains: Array, spans: Array, stack: Array) -> int:
    """Move the survivors to the front of `chains`, in their order, and return their number."""
    count = 0
    for chain in chains:
        weight = weigh(seeds, chain)
        if weight >= options.least_weight:
            chains[count], count = weight << 32 | chain, count + 1
    sort_by_weight(chains[:count], stack)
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
            if is_small and span["weight"] - weight >= 2 * options.shortest_seed:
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
    index: Index, read: Array, seeds: Array, chain: int, least: int, rows: Array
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
        if len(piece) < LONGEST_PIECE and end - first < LONGEST_PIECE:
            first = max(first, index.segments[seed["segment"]])
            end = min(end, index.segments[seed["segment"] + 1])
            score = _local_score(index, piece, first, end, rows)
            seed["score"] = score if score >= least else 0


@inline
def _local_score(index: Index, piece: Array, first: int, end: int, rows: Array) -> int:
    """Smith-Waterman. A row is done in two loops, of which the first vectorises."""
    opening, best = settings.GAP_OPEN + settings.GAP_EXTEND, 0
    cells, deletions, partial = rows[0], rows[1], rows[2]
    for column in range(len(piece) + 1):
        cells[column] = deletions[column] = 0
    for position in range(first, end):
        base = text_base(index, position)
        for column in range(len(piece)):
            pair = settings.MATCH_SCORE if piece[column] == base else -settings.MISMATCH_PENALTY
            pair = -settings.AMBIGUOUS_PENALTY if piece[column] == AMBIGUOUS else pair
            deletion = max(deletions[column] - settings.GAP_EXTEND, cells[column + 1] - opening, 0)
            deletions[column], partial[column] = deletion, max(cells[column] + pair, deletion)
        insertion = 0
        for column in range(len(piece)):
            cells[column + 1] = max(partial[column], insertion)
            insertion = max(insertion - settings.GAP_EXTEND, partial[column] - opening)
            best = max(best, partial[column])
    return best
