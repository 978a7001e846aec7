"""The B-tree of chains by position, with the node rules of `kernels/tree.h`."""

from typing import Any

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline

NONE = -1
KEYS = 9
HALF = KEYS // 2
UNUSED_KEY = 2**63 - 1
NODE = np.dtype(
    [
        ("keys", np.int64, KEYS),
        ("chains", np.int32, KEYS),
        ("children", np.int32, KEYS + 1),
        ("size", np.int32),
        ("parent", np.int32),
        ("visited", np.int32),
    ]
)


@inline
def clear(node: Any) -> None:
    node["size"], node["children"][0] = 0, NONE
    for place in range(KEYS):
        node["keys"][place] = UNUSED_KEY


@inline
def _place(node: Any, key: int) -> tuple[int, bool]:
    smaller = equal = 0
    for place in range(KEYS):
        smaller += node["keys"][place] < key
        equal |= node["keys"][place] == key
    return smaller + equal, equal != 0


@inline
def find(nodes: Array, node: int, key: int) -> int:
    chain = NONE
    while True:
        place, is_equal = _place(nodes[node], key)
        if place:
            chain = nodes[node]["chains"][place - 1]
        if is_equal or nodes[node]["children"][0] == NONE:
            return chain
        node = nodes[node]["children"][place]


@inline
def insert(nodes: Array, root: int, used: int, key: int, chain: int) -> tuple[int, int]:
    """Return the root, and the number of nodes in use."""
    if nodes[root]["size"] == KEYS:
        clear(nodes[used])
        nodes[used]["children"][0] = root
        _split(nodes[used], 0, nodes[root], nodes[used + 1], used + 1)
        root, used = used, used + 2
    node = nodes[root]
    place, _ = _place(node, key)
    while node["children"][0] != NONE:
        child = nodes[node["children"][place]]
        if child["size"] == KEYS:
            _split(node, place, child, nodes[used], used)
            place, used = place + (key > node["keys"][place]), used + 1
        node = nodes[node["children"][place]]
        place, _ = _place(node, key)
    _put(node, place, key, chain, NONE)
    return root, used


@inline
def _split(parent: Any, place: int, left: Any, right: Any, right_number: int) -> None:
    _put(parent, place, left["keys"][HALF], left["chains"][HALF], right_number)
    clear(right)
    for moved in range(HALF):
        right["keys"][moved] = left["keys"][HALF + 1 + moved]
        right["chains"][moved] = left["chains"][HALF + 1 + moved]
    for moved in range(HALF + 1):
        right["children"][moved] = left["children"][HALF + 1 + moved]
        left["keys"][HALF + moved] = UNUSED_KEY
    left["size"] = right["size"] = HALF


@inline
def _put(node: Any, place: int, key: int, chain: int, right_child: int) -> None:
    for to in range(node["size"], place, -1):
        node["keys"][to], node["chains"][to] = node["keys"][to - 1], node["chains"][to - 1]
        node["children"][to + 1] = node["children"][to]
    node["keys"][place], node["chains"][place], node["children"][place + 1] = (
        key,
        chain,
        right_child,
    )
    node["size"] += 1


@bare
def list_in_order(nodes: Array, root: int, chains: Array) -> int:
    count, at = 0, root
    nodes[root]["parent"], nodes[root]["visited"] = NONE, 0
    while at != NONE:
        node = nodes[at]
        place = node["visited"]
        node["visited"] += 1
        if place > node["size"]:
            at = node["parent"]
            continue
        if place:
            chains[count], count = node["chains"][place - 1], count + 1
        child = node["children"][place]
        if child != NONE:
            nodes[child]["parent"], nodes[child]["visited"], at = at, 0, child
    return count
