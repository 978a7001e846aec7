"""Look-alikes of the input: each sequence shuffled so as to keep its pairs of adjacent bases.

A stretch of bases is a walk that uses every edge of a graph whose vertices are A, C, G and T. To
draw evenly among all such walks, choose each vertex's last edge as a random tree that leads to the
final base, and take its other edges in random order.

Ambiguous letters and simple repeats stay where they are, and the stretches between them are
shuffled one by one. Genomes hold far more such repeats than their pairs of bases would give, so
otherwise a run of A or of CA would stand out in almost any input.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array, Device
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.panel import Copy

# A simple repeat has this many bases in a row that each equal the one a period before. Random DNA
# has one in some 20,000 bases.
REPEAT_RUN = 8
REPEAT_PERIODS = range(1, 5)


class Graph(NamedTuple):
    """The edges from base b lead to targets[first[b] : first[b] + unused[b]]."""

    targets: Array
    first: Array
    unused: Array
    last: Array  # the edge by which the walk leaves each base for good


def shuffled_copies(real: Copy, count: int, seed: int, device: Device) -> list[Copy]:
    stretches = _runs((real.text != AMBIGUOUS) & ~in_simple_repeat(real.text))
    states = np.random.SeedSequence(seed).generate_state(count, np.uint64)

    def shuffled(copy: int) -> Copy:
        text = real.text.copy()
        graph = Graph(np.empty_like(text), *np.empty((3, 4), np.int64))
        shuffle_stretches(text, stretches, graph, states[copy : copy + 1].copy())
        return real._replace(text=text)

    return list(device.map(shuffled, range(count)))


def in_simple_repeat(text: Array) -> Array:
    changes = np.zeros(len(text) + 1, np.int8)
    for period in REPEAT_PERIODS:
        runs = _runs((text[period:] == text[:-period]) & (text[period:] != AMBIGUOUS))
        begins, ends = runs[runs[:, 1] - runs[:, 0] >= REPEAT_RUN].T
        changes[begins] += 1
        changes[ends + period] -= 1
    return np.cumsum(changes[:-1], dtype=np.int8) > 0


def _runs(flags: Array) -> Array:
    """Where each run of true flags begins and ends."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


@bare
def shuffle_stretches(text: Array, stretches: Array, graph: Graph, state: Array) -> None:
    for stretch in range(len(stretches)):
        bases = text[stretches[stretch, 0] : stretches[stretch, 1]]
        list_edges(bases, graph)
        choose_last_edges(bases[-1], graph, state)
        walk(bases, graph, state)


@inline
def list_edges(bases: Array, graph: Graph) -> None:
    targets, first, unused, _ = graph
    for base in range(4):
        unused[base] = 0
    for position in range(len(bases) - 1):
        unused[bases[position]] += 1
    listed = 0
    for base in range(4):
        first[base] = listed
        listed += unused[base]
        unused[base] = 0
    for position in range(len(bases) - 1):
        targets[first[bases[position]] + unused[bases[position]]] = bases[position + 1]
        unused[bases[position]] += 1


@inline
def choose_last_edges(final: int, graph: Graph, state: Array) -> None:
    """Grow the tree by Wilson's method, and put each of its edges first in its base's list."""
    targets, first, unused, last = graph
    tree = 1 << final
    for origin in range(4):
        base = origin
        while unused[base] and not tree >> base & 1:
            last[base] = first[base] + draw(state, unused[base])
            base = targets[last[base]]
        base = origin
        while unused[base] and not tree >> base & 1:
            tree |= 1 << base
            targets[first[base]], targets[last[base]] = targets[last[base]], targets[first[base]]
            base = targets[first[base]]


@inline
def walk(bases: Array, graph: Graph, state: Array) -> None:
    targets, first, unused, _ = graph
    final = bases[-1]
    for position in range(1, len(bases)):
        base = bases[position - 1]
        reserved = 1 if base != final and unused[base] > 1 else 0
        edge = first[base] + reserved + draw(state, unused[base] - reserved)
        bases[position] = targets[edge]
        unused[base] -= 1
        targets[edge] = targets[first[base] + unused[base]]


@inline
def draw(state: Array, count: int) -> int:
    """A number below `count`, from the SplitMix64 generator whose state is `state[0]`."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(((word >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)))
