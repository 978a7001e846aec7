"""Finds each sequence's best window for a weight matrix, on the host and in integers.

A lookup table gives the score of every four bases at every fourth position of the matrix. An entry
holds both strands' scores, in the halves of one word, so a window costs one load per four bases.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS
from motif_pb import patterns
from motif_pb.discovery.sequence_sets import SequenceSet

CHUNK = 4  # bases per lookup


class Hits(NamedTuple):
    """Each sequence's best window. A tie goes to the leftmost, and then to the forward strand."""

    positions: Array  # in the set's text
    scores: Array
    is_forward: Array

    def select(self, mask: Array) -> "Hits":
        return Hits(*(column[mask] for column in self))

    def bases(self, sequences: SequenceSet, length: int) -> Array:
        """One row for each window, with its bases as they are read on its strand."""
        windows = sequences.text[self.positions[:, None] + np.arange(length)]
        return np.where(self.is_forward[:, None], windows, 3 - windows[:, ::-1])

    def counts(self, sequences: SequenceSet, length: int) -> Array:
        """The windows' count matrix, by position and base."""
        return patterns.count_matrix(self.bases(sequences, length))


def best_windows(weights: Array, strands: str, sequences: SequenceSet) -> Hits:
    """The windows with the highest sum of `weights[position, base]`, which are integers.

    A sequence with no window gets a lower score than any window can have.
    """
    lowest = weights.min(axis=1, keepdims=True)
    forward = (weights - lowest).astype(np.int64)
    both = forward + (forward[::-1, ::-1] << 32 if strands == "both" else 0)
    # The last base of a window is in the lowest bits, so the table counts from the window's end.
    padded = np.concatenate([both[::-1], np.zeros((-len(both) % CHUNK, 4), np.int64)])
    digits = np.arange(4**CHUNK)[:, None] >> 2 * np.arange(CHUNK) & 3
    table = padded.reshape(-1, CHUNK, 4)[:, np.arange(CHUNK), digits].sum(axis=2).ravel()
    count = len(sequences.records)
    hits = Hits(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.bool_))
    text = sequences.text.view()
    text.flags.writeable = False  # numba would compile for a writable text separately
    _scan(table, len(weights), text, sequences.bounds, hits)
    return hits._replace(scores=hits.scores + lowest.sum())


@bare
def _scan(table: Array, length: int, text: Array, bounds: Array, hits: Hits) -> None:
    chunks = np.uint64(len(table) >> 2 * CHUNK)
    for sequence in range(len(bounds) - 1):
        best, window, unambiguous_run = -1, np.uint64(0), 0
        for position in range(np.uint64(bounds[sequence]), np.uint64(bounds[sequence + 1])):
            base = text[position]
            window = window << np.uint64(2) | np.uint64(base & 3)
            unambiguous_run = 0 if base == AMBIGUOUS else unambiguous_run + 1
            if unambiguous_run < length:
                continue
            both, rest = 0, window
            for chunk in range(chunks):
                both += table[chunk << np.uint64(2 * CHUNK) | rest & np.uint64(4**CHUNK - 1)]
                rest >>= np.uint64(2 * CHUNK)
            forward, reverse = both & 0xFFFFFFFF, both >> 32
            if max(forward, reverse) > best:
                best = max(forward, reverse)
                hits.positions[sequence] = np.int64(position) - length + 1
                hits.is_forward[sequence] = forward >= reverse
        hits.scores[sequence] = best


@inline
def roll(forward: int, reverse: int, base: int, size: int) -> tuple[int, int]:
    """A packed word of this size and its reverse complement, moved on by one base."""
    code = int(np.int64(base)) & 3
    return (forward << 2 | code) & ((1 << 2 * size) - 1), reverse >> 2 | (3 - code) << 2 * size - 2
