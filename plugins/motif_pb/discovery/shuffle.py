"""Background replicates made by shuffling each input sequence, preserving dinucleotide counts.

A stretch of bases is an Eulerian path in a graph whose vertices are A, C, G and T, and whose edges
are its dinucleotides. To sample such paths uniformly, the last edges out of the vertices are chosen
as a random tree rooted at the final base, and each vertex's other edges are taken in random order.

Ambiguous letters and simple repeats of up to three bases stay in place, and each stretch between
them is shuffled separately. Genomes have far more of those than their dinucleotide counts predict,
so otherwise a run of A or of CA would be significant in almost any input.

Shuffles are drawn from the input itself, so they meet the null hypothesis of `enrichment` only
approximately. The trials in benchmarks/motif_recovery.py check the outcome.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array, Device
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.sequence_sets import SequenceSet, runs
from motif_pb.discovery.simple_repeats import in_simple_repeat

MAX_KEPT_UNIT = 3  # repeats of longer units are rarer, and some factors bind them


class Graph(NamedTuple):
    """The dinucleotide graph. Base b's edges lead to targets[first[b] : first[b] + unused[b]]."""

    targets: Array
    first: Array
    unused: Array
    last: Array  # the edge by which the path leaves each base for the last time


def shuffled_replicates(
    foreground: SequenceSet, count: int, seed: int, device: Device
) -> list[SequenceSet]:
    """`count` shuffles of the input. The seed alone decides them, whatever the device."""
    is_kept = (foreground.text == AMBIGUOUS) | in_simple_repeat(foreground.text, MAX_KEPT_UNIT)
    stretches = runs(~is_kept)
    states = np.random.SeedSequence(seed).generate_state(count, np.uint64)

    def shuffled(index: int) -> SequenceSet:
        text = foreground.text.copy()
        graph = Graph(np.empty_like(text), *np.empty((3, 4), np.int64))
        shuffle_stretches(text, stretches, graph, states[index : index + 1].copy())
        return foreground._replace(text=text)

    return list(device.map(shuffled, range(count)))


@bare
def shuffle_stretches(text: Array, stretches: Array, graph: Graph, state: Array) -> None:
    for stretch in range(len(stretches)):
        bases = text[stretches[stretch, 0] : stretches[stretch, 1]]
        build_graph(bases, graph)
        choose_last_edges(bases[-1], graph, state)
        write_random_path(bases, graph, state)


@inline
def build_graph(bases: Array, graph: Graph) -> None:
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
    """Draw the tree of last edges by Wilson's algorithm, and move each to the front of its list."""
    targets, first, unused, last = graph
    tree = 1 << final
    for origin in range(4):
        base = origin
        while unused[base] and not tree >> base & 1:
            last[base] = first[base] + random_below(state, unused[base])
            base = targets[last[base]]
        base = origin
        while unused[base] and not tree >> base & 1:
            tree |= 1 << base
            targets[first[base]], targets[last[base]] = targets[last[base]], targets[first[base]]
            base = targets[first[base]]


@inline
def write_random_path(bases: Array, graph: Graph, state: Array) -> None:
    """Overwrite `bases` with a random path that takes each base's tree edge last."""
    targets, first, unused, _ = graph
    final = bases[-1]
    for position in range(1, len(bases)):
        base = bases[position - 1]
        reserved = 1 if base != final and unused[base] > 1 else 0
        edge = first[base] + reserved + random_below(state, unused[base] - reserved)
        bases[position] = targets[edge]
        unused[base] -= 1
        targets[edge] = targets[first[base] + unused[base]]


@inline
def random_below(state: Array, count: int) -> int:
    """A random integer below `count`, from the SplitMix64 generator whose state is `state[0]`."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    word = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(((word >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)))
