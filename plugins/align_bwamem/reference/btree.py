"""The B-tree of chains by key. Its shape decides between chains with equal keys."""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.jit import jit

MOST_KEYS = 9
HALF = MOST_KEYS // 2
NONE = -1
ROOT = 0
NODE = np.dtype(
    [("size", np.int64), ("chains", np.int64, MOST_KEYS), ("children", np.int64, MOST_KEYS + 1)]
)


class Tree(NamedTuple):
    nodes: Array
    used: Array  # one element: the number of nodes
    keys: Array  # by chain


@jit
def new_tree(most_chains: int) -> Tree:
    nodes = np.empty(most_chains // HALF + 2, NODE)
    tree = Tree(nodes, np.zeros(1, np.int64), np.empty(most_chains, np.int64))
    new_node(tree)
    return tree


@jit
def new_node(tree: Tree) -> int:
    node = int(tree.used[0])
    tree.used[0] += 1
    tree.nodes[node]["size"] = 0
    for place in range(MOST_KEYS + 1):
        tree.nodes[node]["children"][place] = NONE
    return node


@jit
def place_in(tree: Tree, node: int, key: int) -> tuple[int, bool]:
    """The place after the node's leftmost equal key, or else after its smaller keys."""
    for place in range(tree.nodes[node]["size"]):
        other = tree.keys[tree.nodes[node]["chains"][place]]
        if other >= key:
            return place + (other == key), other == key
    return tree.nodes[node]["size"], False


@jit
def find(tree: Tree, key: int) -> int:
    """The chain with the greatest key that is not above this one, or NONE."""
    node, chain = ROOT, NONE
    while node != NONE:
        place, is_equal = place_in(tree, node, key)
        if place > 0:
            chain = tree.nodes[node]["chains"][place - 1]
        node = NONE if is_equal else tree.nodes[node]["children"][place]
    return chain


@jit
def insert(tree: Tree, chain: int, key: int) -> None:
    nodes, node = tree.nodes, int(np.int64(ROOT))
    tree.keys[chain] = key
    if nodes[ROOT]["size"] == MOST_KEYS:
        moved = new_node(tree)
        nodes[moved] = nodes[ROOT]
        nodes[ROOT]["size"] = 0
        nodes[ROOT]["children"][0] = moved
        split_child(tree, node, nodes[ROOT]["size"])
    place, _ = place_in(tree, node, key)
    while nodes[node]["children"][0] != NONE:
        if nodes[nodes[node]["children"][place]]["size"] == MOST_KEYS:
            split_child(tree, node, place)
            place += key > tree.keys[nodes[node]["chains"][place]]
        node = nodes[node]["children"][place]
        place, _ = place_in(tree, node, key)
    put(tree, node, place, chain, NONE)


@jit
def split_child(tree: Tree, parent: int, place: int) -> None:
    sibling = new_node(tree)
    left, right = tree.nodes[tree.nodes[parent]["children"][place]], tree.nodes[sibling]
    for moved in range(HALF):
        right["chains"][moved] = left["chains"][HALF + 1 + moved]
    for moved in range(HALF + 1):
        right["children"][moved] = left["children"][HALF + 1 + moved]
    left["size"] = right["size"] = HALF
    put(tree, parent, place, left["chains"][HALF], sibling)


@jit
def put(tree: Tree, node: int, place: int, chain: int, right_child: int) -> None:
    own = tree.nodes[node]
    for moved in range(own["size"], place, -1):
        own["chains"][moved] = own["chains"][moved - 1]
        own["children"][moved + 1] = own["children"][moved]
    own["chains"][place] = chain
    own["children"][place + 1] = right_child
    own["size"] += 1


@jit
def in_order(tree: Tree) -> list[int]:
    chains = []
    pending = [(int(np.int64(ROOT)), 0)]  # a node, and how many of its children are done
    while pending:
        node, done = pending.pop()
        own = tree.nodes[node]
        if done > 0:
            chains.append(own["chains"][done - 1])
        if done < own["size"]:
            pending.append((node, done + 1))
        if own["children"][done] != NONE:
            pending.append((own["children"][done], 0))
    return chains
