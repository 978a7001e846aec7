"""Seeded samples of the input, which keep the time of `find_motifs` linear in the input's size."""

from typing import NamedTuple

import numpy as np

from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.problem import concatenate, window_positions


class SampleSize(NamedTuple):
    """The limits of a sample. A short sequence costs more than its bases, so both are limited."""

    bases: int
    sequences: int

    def holds(self, sequences: SequenceSet) -> bool:
        return sequences.base_count <= self.bases and len(sequences.records) <= self.sequences


# The search is quadratic in this. It holds 250 peaks of 200 bases, and so about 25 sites of a motif
# that a tenth of the peaks have.
SEARCHED = SampleSize(50_000, 1_000)
# The search's results are ranked and refined on this many, before the best are tested on all.
RANKED = SampleSize(250_000, 5_000)
MIN_SEQUENCES = 20  # long sequences are cut, so that a sample has at least this many


def sample(sequences: SequenceSet, length: int, size: SampleSize, seed: int) -> SequenceSet:
    """Random sequences, up to that size. Each has a window of this length, and so has its piece."""
    if size.holds(sequences):
        return sequences
    random, sizes = np.random.default_rng(seed), np.diff(sequences.bounds) - 1
    longest = size.bases // min(len(sizes), MIN_SEQUENCES)
    order = random.permutation(len(sizes))[: size.sequences]
    chosen = np.sort(order[np.minimum(sizes[order], longest).cumsum() <= size.bases])
    pieces = []
    for sequence in chosen.tolist():
        bases = sequences.text[sequences.bounds[sequence] : sequences.bounds[sequence + 1] - 1]
        if len(bases) > longest:
            centre = random.choice(window_positions(bases, length)) + length // 2
            first = np.clip(centre - longest // 2, 0, len(bases) - longest)
            bases = bases[first : first + longest]
        pieces.append([bases])
    return SequenceSet(*concatenate(pieces), sequences.records[chosen])
