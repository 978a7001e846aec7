"""Suffix-array look-up, which turns SMEMs into seeds, and chaining.

A chain is a linked list of seeds. It is identified by the index of its first seed.
"""

import numpy as np

from align_bwamem.cpu import btree
from align_bwamem.cpu.btree import NONE
from align_bwamem.cpu.fm_index import FmIndex, locate_rows
from align_bwamem.index.genome import interval_of
from align_bwamem.options import BwaOptions
from hetbench import Array
from hetbench.jit import bare, inline

# `begin` is in the read and `position` in the text. `next` links a chain's seeds, and `last` is
# valid only in its first seed. A seed that the long-read filter has dropped has a `score` of 0.
SEED = np.dtype(
    [("position", np.int64)]
    + [(name, np.int32) for name in ("begin", "length", "score", "segment", "next", "last")]
)


@bare
def locate_seeds(
    index: FmIndex, options: BwaOptions, smems: Array, positions: Array, lookups: Array
) -> None:
    """Fill `positions` with the text position of every seed of these SMEMs.

    This is a pass of its own because its loads are independent, so their cache misses overlap.
    """
    count = 0
    for smem in smems:
        stride = max(1, smem["occurrences"] // options.max_occurrences)
        for taken in range(min(smem["occurrences"], options.max_occurrences)):
            row = smem["start"] + taken * stride
            positions[count] = row if smem["is_located"] else ~row
            count += 1
    locate_rows(index, positions, lookups)


@bare
def chain_read(
    index: FmIndex, options: BwaOptions, smems: Array, positions: Array, seeds: Array, nodes: Array
) -> int:
    """Chain one read's seeds, and return the root of the B-tree of its chains."""
    root, node_count, count = 0, 1, 0
    btree.clear(nodes[root])
    for smem in smems:
        length = smem["end"] - smem["begin"]
        for _ in range(min(smem["occurrences"], options.max_occurrences)):
            seed, position = seeds[count], positions[count]
            seed["position"], seed["begin"], seed["length"] = position, smem["begin"], length
            seed["score"], seed["segment"] = length, interval_of(index.segments, position)
            seed["next"], seed["last"] = NONE, count
            # A seed that crosses from one contig or strand into the next is dropped.
            if position + length <= index.segments[seed["segment"] + 1]:
                chain = btree.find(nodes, root, position)
                if chain == NONE or not _merge_into_chain(options, seeds, chain, count):
                    root, node_count = btree.insert(nodes, root, node_count, position, count)
            count += 1
    return root


@inline
def _merge_into_chain(options: BwaOptions, seeds: Array, chain: int, new_seed: int) -> bool:
    """Append a seed to a chain if it fits. Return whether the chain took it or covers it."""
    first, seed = seeds[chain], seeds[new_seed]
    last = seeds[first["last"]]
    if first["segment"] != seed["segment"]:
        return False
    # The seed cannot start before the chain does: seeds arrive in the order of the read, and the
    # chain's key is at most the seed's position. So only its ends need testing for containment.
    read_distance = seed["begin"] - last["begin"]
    text_distance = seed["position"] - last["position"]
    if max(read_distance, text_distance) + seed["length"] <= last["length"]:
        return True
    if text_distance < 0 or abs(read_distance - text_distance) > options.band:
        return False
    if max(read_distance, text_distance) - last["length"] >= options.max_gap:
        return False
    last["next"] = first["last"] = new_seed
    return True


@inline
def chain_weight(seeds: Array, chain: int) -> int:
    """The bases that a chain's seeds cover in the read or in the text, whichever are fewer."""
    in_read = in_text = read_covered_to = text_covered_to = 0
    while chain != NONE:
        seed = seeds[chain]
        if seed["score"]:
            read_end, text_end = seed["begin"] + seed["length"], seed["position"] + seed["length"]
            in_read += min(max(read_end - read_covered_to, 0), seed["length"])
            in_text += min(max(text_end - text_covered_to, 0), seed["length"])
            read_covered_to = max(read_covered_to, read_end)
            text_covered_to = max(text_covered_to, text_end)
        chain = seed["next"]
    return min(in_read, in_text)
