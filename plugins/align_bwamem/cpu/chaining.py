"""Suffix-array look-up and chaining. A chain is a linked list, named by its first seed."""

import numpy as np

from align_bwamem.cpu import btree
from align_bwamem.cpu.btree import NONE
from align_bwamem.cpu.fm_index import Index, locate
from align_bwamem.index.genome import interval_of
from align_bwamem.options import MAX_GAP, Options
from hetbench import Array
from hetbench.jit import bare, inline

# `last` is kept in a chain's first seed. A seed that the long-read filter drops has a score of 0.
SEED = np.dtype(
    [("position", np.int64)]
    + [(name, np.int32) for name in ("begin", "length", "score", "segment", "next", "last")]
)


@bare
def locate_all(index: Index, options: Options, matches: Array, positions: Array) -> None:
    """The loads here do not depend on each other, so the CPU overlaps their cache misses."""
    count = 0
    for match in matches:
        stride = max(1, match["occurrences"] // options.max_occurrences)
        for taken in range(min(match["occurrences"], options.max_occurrences)):
            row = match["first"] + taken * stride
            positions[count] = row if match["is_located"] else locate(index, row)
            count += 1


@bare
def chain_read(
    index: Index, options: Options, matches: Array, positions: Array, seeds: Array, nodes: Array
) -> int:
    """Chain one read's seeds, and return the root of the tree of its chains."""
    root, used, count = 0, 1, 0
    btree.clear(nodes[root])
    for match in matches:
        length = match["end"] - match["begin"]
        for _ in range(min(match["occurrences"], options.max_occurrences)):
            seed, position = seeds[count], positions[count]
            seed["position"], seed["begin"], seed["length"] = position, match["begin"], length
            seed["score"], seed["segment"] = length, interval_of(index.segments, position)
            seed["next"], seed["last"] = NONE, count
            if position + length <= index.segments[seed["segment"] + 1]:
                chain = btree.find(nodes, root, position)
                if chain == NONE or not _absorb(options, seeds, chain, count):
                    root, used = btree.insert(nodes, root, used, position, count)
            count += 1
    return root


@inline
def _absorb(options: Options, seeds: Array, chain: int, arriving: int) -> bool:
    first, seed = seeds[chain], seeds[arriving]
    last = seeds[first["last"]]
    if first["segment"] != seed["segment"]:
        return False
    # Seeds arrive in order of begin, and the chain was found by position: so neither is too low.
    in_read, in_text = seed["begin"] - last["begin"], seed["position"] - last["position"]
    if max(in_read, in_text) + seed["length"] <= last["length"]:
        return True
    if in_text < 0 or abs(in_read - in_text) > options.band:
        return False
    if max(in_read, in_text) - last["length"] >= MAX_GAP:
        return False
    last["next"] = first["last"] = arriving
    return True


@inline
def weigh(seeds: Array, chain: int) -> int:
    in_read = in_text = read_front = text_front = 0
    while chain != NONE:
        seed = seeds[chain]
        if seed["score"]:
            read_end, text_end = seed["begin"] + seed["length"], seed["position"] + seed["length"]
            in_read += min(max(read_end - read_front, 0), seed["length"])
            in_text += min(max(text_end - text_front, 0), seed["length"])
            read_front, text_front = max(read_front, read_end), max(text_front, text_end)
        chain = seed["next"]
    return min(in_read, in_text)
