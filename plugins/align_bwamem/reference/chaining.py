"""From matches to seeds, and from seeds to chains."""

from typing import NamedTuple

import numpy as np

from align_bwamem.options import MAX_GAP, Options
from align_bwamem.reference import btree
from align_bwamem.reference.fm_index import FmIndex, locate
from align_bwamem.reference.seeding import Match, rows_to_locate
from hetbench import Array
from hetbench.jit import jit


class Seed(NamedTuple):
    begin: int  # in the read
    position: int  # in the text
    length: int
    score: int


Chain = list[Seed]


def segment_bounds(contig_bounds: Array) -> Array:
    """A segment is one contig on one strand of the text."""
    return np.concatenate([contig_bounds, 2 * contig_bounds[-1] - contig_bounds[-2::-1]])


@jit
def segment_of(segments: Array, position: int) -> int:
    return int(np.searchsorted(segments, position, side="right")) - 1


@jit
def find_seeds(index: FmIndex, segments: Array, options: Options, matches: list[Match]) -> Chain:
    seeds = []
    for match in matches:
        length = match.end - match.begin
        for row in rows_to_locate(match, options):
            position = locate(index, row)
            if segment_of(segments, position) == segment_of(segments, position + length - 1):
                seeds.append(Seed(match.begin, position, length, length))
    return seeds


@jit
def chain_seeds(segments: Array, options: Options, seeds: list[Seed]) -> list[Chain]:
    """The chains, by ascending position of their first seeds."""
    tree = btree.new_tree(len(seeds))
    chains = [seeds for _ in range(0)]
    for seed in seeds:
        nearest = btree.find(tree, seed.position)
        if nearest == btree.NONE or not absorb(segments, options, chains[nearest], seed):
            btree.insert(tree, len(chains), seed.position)
            chains.append([seed])
    return [chains[chain] for chain in btree.in_order(tree)]


@jit
def absorb(segments: Array, options: Options, chain: Chain, seed: Seed) -> bool:
    """Append the seed, or find it already covered; or else return False."""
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
    in_read, in_text = seed.begin - last.begin, seed.position - last.position
    is_near = max(in_read, in_text) - last.length < MAX_GAP
    if in_text >= 0 and abs(in_read - in_text) <= options.band and is_near:
        chain.append(seed)
        return True
    return False


@jit
def weight_of(chain: Chain) -> int:
    """The bases that the seeds cover, in the read or in the text, whichever are fewer."""
    in_read = in_text = read_front = text_front = 0
    for seed in chain:
        in_read += max(0, seed.begin + seed.length - max(seed.begin, read_front))
        in_text += max(0, seed.position + seed.length - max(seed.position, text_front))
        read_front = max(read_front, seed.begin + seed.length)
        text_front = max(text_front, seed.position + seed.length)
    return min(in_read, in_text)
