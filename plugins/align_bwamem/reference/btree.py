"""A B-tree of one read's chains, keyed by the text position of each chain's first seed.

Chains can have equal keys, and which of them a new seed is tested against then depends on the
tree's shape. So nodes are searched and split exactly as in bwa.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.jit import jit

MAX_KEYS = 9
MIN_KEYS = MAX_KEYS // 2  # in each half of a split node
NONE = -1
ROOT = 0
NODE = np.dtype(
    [("size", np.int64), ("chains", np.int64, MAX_KEYS), ("children", np.int64, MAX_KEYS + 1)]
)


class Tree(NamedTuple):
    nodes: Array
    node_count: Array  # an array of one element, so that it can be updated
    keys: Array  # indexed by chain


@jit
def new_tree(max_chains: int) -> Tree:
    nodes = np.empty(max_chains // MIN_KEYS + 2, NODE)
    tree = Tree(nodes, np.zeros(1, np.int64), np.empty(max_chains, np.int64))
    new_node(tree)
    return tree


@jit
def new_node(tree: Tree) -> int:
    node = int(tree.node_count[0])
    tree.node_count[0] += 1
    tree.nodes[node]["size"] = 0
    for slot in range(MAX_KEYS + 1):
        tree.nodes[node]["children"][slot] = NONE
    return node


@jit
def find_slot(tree: Tree, node: int, key: int) -> tuple[int, bool]:
    """The slot for a key in a node, and whether the node has an equal key.

    The slot is after the leftmost equal key if there is one, and otherwise after all smaller keys.
    """
    for slot in range(tree.nodes[node]["size"]):
        other = tree.keys[tree.nodes[node]["chains"][slot]]
        if other >= key:
            return slot + (other == key), other == key
    return tree.nodes[node]["size"], False


@jit
def find(tree: Tree, key: int) -> int:
    """The chain with the greatest key that is not above this one, or NONE."""
    node, chain = ROOT, NONE
    while node != NONE:
        slot, is_equal = find_slot(tree, node, key)
        if slot > 0:
            chain = tree.nodes[node]["chains"][slot - 1]
        node = NONE if is_equal else tree.nodes[node]["children"][slot]
    return chain


@jit
def insert(tree: Tree, chain: int, key: int) -> None:
    nodes, node = tree.nodes, int(np.int64(ROOT))
    tree.keys[chain] = key
    if nodes[ROOT]["size"] == MAX_KEYS:
        moved = new_node(tree)
        nodes[moved] = nodes[ROOT]
        nodes[ROOT]["size"] = 0
        nodes[ROOT]["children"][0] = moved
        split_child(tree, node, nodes[ROOT]["size"])
    slot, _ = find_slot(tree, node, key)
    while nodes[node]["children"][0] != NONE:
        if nodes[nodes[node]["children"][slot]]["size"] == MAX_KEYS:
            split_child(tree, node, slot)
            slot += key > tree.keys[nodes[node]["chains"][slot]]
        node = nodes[node]["children"][slot]
        slot, _ = find_slot(tree, node, key)
    insert_at(tree, node, slot, chain, NONE)


@jit
def split_child(tree: Tree, parent: int, slot: int) -> None:
    """Split a full child: its middle key moves to the parent, and its upper half to a new node."""
    sibling = new_node(tree)
    left, right = tree.nodes[tree.nodes[parent]["children"][slot]], tree.nodes[sibling]
    for moved in range(MIN_KEYS):
        right["chains"][moved] = left["chains"][MIN_KEYS + 1 + moved]
    for moved in range(MIN_KEYS + 1):
        right["children"][moved] = left["children"][MIN_KEYS + 1 + moved]
    left["size"] = right["size"] = MIN_KEYS
    insert_at(tree, parent, slot, left["chains"][MIN_KEYS], sibling)


@jit
def insert_at(tree: Tree, node: int, slot: int, chain: int, right_child: int) -> None:
    record = tree.nodes[node]
    for moved in range(record["size"], slot, -1):
        record["chains"][moved] = record["chains"][moved - 1]
        record["children"][moved + 1] = record["children"][moved]
    record["chains"][slot] = chain
    record["children"][slot + 1] = right_child
    record["size"] += 1


@jit
def in_order(tree: Tree) -> list[int]:
    """The tree's chains, in order of key."""
    chains = []
    pending = [(int(np.int64(ROOT)), 0)]  # a node, and how many of its children are done
    while pending:
        node, done = pending.pop()
        record = tree.nodes[node]
        if done > 0:
            chains.append(record["chains"][done - 1])
        if done < record["size"]:
            pending.append((node, done + 1))
        if record["children"][done] != NONE:
            pending.append((record["children"][done], 0))
    return chains
