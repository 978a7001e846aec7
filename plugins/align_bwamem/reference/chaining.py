"""Suffix-array look-up, which turns SMEMs into seeds, and chaining."""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import BwaOptions
from align_bwamem.reference import btree
from align_bwamem.reference.fm_index import FmIndex, locate
from align_bwamem.reference.seeding import Smem, rows_to_locate
from hetbench import Array
from hetbench.jit import jit


class Seed(NamedTuple):
    begin: int  # in the read
    position: int  # in the text
    length: int
    score: int


Chain = list[Seed]


def segment_bounds(contig_bounds: Array) -> Array:
    """The bounds of the text's segments. A segment is one contig on one strand."""
    return np.concatenate([contig_bounds, 2 * contig_bounds[-1] - contig_bounds[-2::-1]])


@jit
def segment_of(segments: Array, position: int) -> int:
    return int(np.searchsorted(segments, position, side="right")) - 1


@jit
def find_seeds(
    index: FmIndex, segments: Array, options: BwaOptions, smems: list[Smem]
) -> list[Seed]:
    """A seed for each located occurrence of each SMEM, unless it crosses out of its segment."""
    seeds = []
    for smem in smems:
        length = smem.end - smem.begin
        for row in rows_to_locate(smem, options):
            position = locate(index, row)
            if segment_of(segments, position) == segment_of(segments, position + length - 1):
                seeds.append(Seed(smem.begin, position, length, length))
    return seeds


@jit
def chain_seeds(segments: Array, options: BwaOptions, seeds: list[Seed]) -> list[Chain]:
    """The chains of these seeds, in order of their first seeds' positions."""
    tree = btree.new_tree(len(seeds))
    chains = [seeds for _ in range(0)]  # an empty list whose type numba can infer
    for seed in seeds:
        nearest = btree.find(tree, seed.position)
        if nearest == btree.NONE or not merge_into_chain(segments, options, chains[nearest], seed):
            btree.insert(tree, len(chains), seed.position)
            chains.append([seed])
    return [chains[chain] for chain in btree.in_order(tree)]


@jit
def merge_into_chain(segments: Array, options: BwaOptions, chain: Chain, seed: Seed) -> bool:
    """Append a seed to a chain if it fits. Return whether the chain took it or covers it."""
    first, last = chain[0], chain[-1]
    if segment_of(segments, first.position) != segment_of(segments, seed.position):
        return False
    if (
        first.begin <= seed.begin
        and first.position <= seed.position
        and seed.begin + seed.length <= last.begin + last.length
        and seed.position + seed.length <= last.position + last.length
    ):
        return True
    read_distance, text_distance = seed.begin - last.begin, seed.position - last.position
    is_near = max(read_distance, text_distance) - last.length < options.max_gap
    if text_distance >= 0 and abs(read_distance - text_distance) <= options.band and is_near:
        chain.append(seed)
        return True
    return False


@jit
def chain_weight(chain: Chain) -> int:
    """The bases that a chain's seeds cover in the read or in the text, whichever are fewer."""
    in_read = in_text = read_covered_to = text_covered_to = 0
    for seed in chain:
        in_read += max(0, seed.begin + seed.length - max(seed.begin, read_covered_to))
        in_text += max(0, seed.position + seed.length - max(seed.position, text_covered_to))
        read_covered_to = max(read_covered_to, seed.begin + seed.length)
        text_covered_to = max(text_covered_to, seed.position + seed.length)
    return min(in_read, in_text)
