"""A B-tree of one read's chains, keyed by the text position of each chain's first seed.

Chains can have equal keys, and which of them a new seed is tested against then depends on the
tree's shape. So nodes are searched and split exactly as in bwa; `kernels/btree.h` has the rules.
"""

from typing import Any

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline

NONE = -1
MAX_KEYS = 9
MIN_KEYS = MAX_KEYS // 2  # in each half of a split node
UNUSED_KEY = 2**63 - 1  # above every real key, so that a search need not test the node's size
NODE = np.dtype(
    [
        ("keys", np.int64, MAX_KEYS),
        ("chains", np.int32, MAX_KEYS),
        ("children", np.int32, MAX_KEYS + 1),
        ("size", np.int32),
        # `list_in_order` keeps its state in these two, and so needs no stack.
        ("parent", np.int32),
        ("visited", np.int32),
    ]
)


@inline
def clear(node: Any) -> None:
    """Make a node an empty leaf."""
    node["size"], node["children"][0] = 0, NONE
    for slot in range(MAX_KEYS):
        node["keys"][slot] = UNUSED_KEY


@inline
def _find_slot(node: Any, key: int) -> tuple[int, bool]:
    """The slot for a key in a node, and whether the node has an equal key.

    The slot is after the leftmost equal key if there is one, and otherwise after all smaller keys.
    """
    smaller = equal = 0
    for slot in range(MAX_KEYS):
        smaller += node["keys"][slot] < key
        equal |= node["keys"][slot] == key
    return smaller + equal, equal != 0


@inline
def find(nodes: Array, node: int, key: int) -> int:
    """The chain with the greatest key that is at most `key`, or NONE. `node` is the root."""
    chain = NONE
    while True:
        slot, is_equal = _find_slot(nodes[node], key)
        if slot:
            chain = nodes[node]["chains"][slot - 1]
        if is_equal or nodes[node]["children"][0] == NONE:
            return chain
        node = nodes[node]["children"][slot]


@inline
def insert(nodes: Array, root: int, node_count: int, key: int, chain: int) -> tuple[int, int]:
    """Insert a chain, and return the new root and the new number of nodes."""
    if nodes[root]["size"] == MAX_KEYS:
        clear(nodes[node_count])
        nodes[node_count]["children"][0] = root
        _split(nodes[node_count], 0, nodes[root], nodes[node_count + 1], node_count + 1)
        root, node_count = node_count, node_count + 2
    node = nodes[root]
    slot, _ = _find_slot(node, key)
    while node["children"][0] != NONE:
        child = nodes[node["children"][slot]]
        if child["size"] == MAX_KEYS:
            _split(node, slot, child, nodes[node_count], node_count)
            slot, node_count = slot + (key > node["keys"][slot]), node_count + 1
        node = nodes[node["children"][slot]]
        slot, _ = _find_slot(node, key)
    _insert_at(node, slot, key, chain, NONE)
    return root, node_count


@inline
def _split(parent: Any, slot: int, left: Any, right: Any, right_number: int) -> None:
    """Split the full child `left`: its middle key moves to `parent`, its upper half to `right`."""
    _insert_at(parent, slot, left["keys"][MIN_KEYS], left["chains"][MIN_KEYS], right_number)
    clear(right)
    for moved in range(MIN_KEYS):
        right["keys"][moved] = left["keys"][MIN_KEYS + 1 + moved]
        right["chains"][moved] = left["chains"][MIN_KEYS + 1 + moved]
    for moved in range(MIN_KEYS + 1):
        right["children"][moved] = left["children"][MIN_KEYS + 1 + moved]
        left["keys"][MIN_KEYS + moved] = UNUSED_KEY
    left["size"] = right["size"] = MIN_KEYS


@inline
def _insert_at(node: Any, slot: int, key: int, chain: int, right_child: int) -> None:
    for to in range(node["size"], slot, -1):
        node["keys"][to], node["chains"][to] = node["keys"][to - 1], node["chains"][to - 1]
        node["children"][to + 1] = node["children"][to]
    node["keys"][slot], node["chains"][slot] = key, chain
    node["children"][slot + 1] = right_child
    node["size"] += 1


@bare
def list_in_order(nodes: Array, root: int, chains: Array) -> int:
    """Fill `chains` with the tree's chains in order of key, and return their number."""
    count, current = 0, root
    nodes[root]["parent"], nodes[root]["visited"] = NONE, 0
    while current != NONE:
        node = nodes[current]
        slot = node["visited"]
        node["visited"] += 1
        if slot > node["size"]:
            current = node["parent"]
            continue
        if slot:
            chains[count], count = node["chains"][slot - 1], count + 1
        child = node["children"][slot]
        if child != NONE:
            nodes[child]["parent"], nodes[child]["visited"], current = current, 0, child
    return count
