"""The chain filter, and the seed filter for long reads.

bwa compares each chain with every heavier chain that it has accepted. Among accepted chains with
the same span on the read only the first can matter, so only the distinct spans are stored here.
"""

import numpy as np

from align_bwamem.common.introsort import introsort
from align_bwamem.common.scoring import is_rival, pair_score
from align_bwamem.cpu.btree import NONE
from align_bwamem.cpu.chaining import chain_weight
from align_bwamem.cpu.fm_index import FmIndex, text_base
from align_bwamem.options import (
    SEED_FILTER_BLOCKS,
    SEED_FLANK,
    SEED_WINDOW_LIMIT,
    BwaOptions,
    Scoring,
)
from hetbench import Array
from hetbench.jit import bare, inline

# An accepted chain's range of the read. Its runner-up is the first lighter chain to overlap it,
# which is kept however light it is, so that MAPQ can be estimated.
SPAN = np.dtype(
    [(name, np.int32) for name in ("begin", "end", "weight", "is_alt", "has_runner_up")]
)


@bare
def filter_chains(
    options: BwaOptions,
    alt_segments: Array,
    seeds: Array,
    chains: Array,
    spans: Array,
    stack: Array,
) -> int:
    """Move the kept chains to the front of `chains`, heaviest first, and return their number."""
    count = 0
    for chain in chains:
        weight = chain_weight(seeds, chain)
        if weight >= options.min_chain_weight:
            chains[count], count = weight << 32 | chain, count + 1
    introsort(chains[:count], None, stack)
    kept = span_count = contested = 0
    for entry in chains[:count]:
        weight, chain = entry >> 32, entry & 0xFFFFFFFF
        last = seeds[seeds[chain]["last"]]
        begin, end = seeds[chain]["begin"], last["begin"] + last["length"]
        is_alt, is_contested = alt_segments[last["segment"]], False
        is_kept = is_new_span = True
        for span in spans[:span_count]:
            is_new_span &= begin != span["begin"] or end != span["end"] or is_alt != span["is_alt"]
            overlap = min(end, span["end"]) - max(begin, span["begin"])
            shorter = min(end - begin, span["end"] - span["begin"])
            if not is_rival(options, overlap, shorter) or shorter >= options.max_gap:
                continue
            if span["is_alt"] > is_alt:
                continue
            is_contested = True
            had_runner_up, span["has_runner_up"] = span["has_runner_up"], True
            is_light = np.float32(weight) < options.drop_ratio * np.float32(span["weight"])
            if is_light and span["weight"] - weight >= 2 * options.min_seed_length:
                is_kept, is_new_span = not had_runner_up, False
                break
        if is_new_span:
            span, span_count = spans[span_count], span_count + 1
            span["begin"], span["end"], span["weight"] = begin, end, weight
            span["is_alt"], span["has_runner_up"] = is_alt, False
        contested += is_kept and is_contested
        if is_kept and not (is_contested and contested >= options.max_contested):
            chains[kept], kept = chain, kept + 1
    return kept


@bare
def score_seeds(
    index: FmIndex,
    scoring: Scoring,
    read: Array,
    seeds: Array,
    chain: int,
    min_score: int,
    rows: Array,
) -> None:
    """Score a chain's seeds for the long-read filter, with 0 for a seed below `min_score`.

    A short seed gets the local alignment score of its window. A long one scores as an exact match.
    """
    genome_length = index.text_length // 2
    while chain != NONE:
        seed = seeds[chain]
        chain, strand_begin = seed["next"], genome_length * (seed["position"] >= genome_length)
        query = read[
            max(seed["begin"] - SEED_FLANK, 0) : seed["begin"] + seed["length"] + SEED_FLANK
        ]
        first = max(seed["position"] - SEED_FLANK, strand_begin)
        end = min(seed["position"] + seed["length"] + SEED_FLANK, strand_begin + genome_length)
        if len(query) < SEED_WINDOW_LIMIT and end - first < SEED_WINDOW_LIMIT:
            first = max(first, index.segments[seed["segment"]])
            end = min(end, index.segments[seed["segment"] + 1])
            score = _local_score(index, scoring, query, first, end, rows)
            seed["score"] = score if score >= min_score else 0
        else:
            seed["score"] = scoring.match * seed["length"]


@inline
def _local_score(
    index: FmIndex, scoring: Scoring, query: Array, first: int, end: int, rows: Array
) -> int:
    """The best local alignment score of `query` against the text from `first` up to `end`.

    Each row takes two loops, so that the first, which leaves out insertions, can be vectorised.
    """
    best = 0
    # Only with no penalty for opening, bwa cuts insertions: see reference/local_alignment.py.
    block = len(query) if scoring.insertion_open else -(-len(query) // SEED_FILTER_BLOCKS)
    cells, deletions, without_insertions = rows[0], rows[1], rows[2]
    for column in range(len(query) + 1):
        cells[column] = deletions[column] = 0
    for position in range(first, end):
        base = text_base(index, position)
        for column in range(len(query)):
            pair = pair_score(scoring, query[column], base)
            deletion = max(deletions[column], cells[column + 1] - scoring.deletion_open)
            deletion = max(deletion - scoring.deletion_extend, 0)
            deletions[column] = deletion
            without_insertions[column] = max(cells[column] + pair, deletion)
        insertion, next_block = 0, block
        for column in range(len(query)):
            cells[column + 1] = max(without_insertions[column], insertion)
            if column == next_block:
                insertion, next_block = 0, next_block + block
            insertion = max(insertion, without_insertions[column] - scoring.insertion_open)
            insertion -= scoring.insertion_extend
            best = max(best, without_insertions[column])
    return best
