"""A pattern's sites: finding the closest in each sequence, and comparing them."""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import decode, encode
from motif_pb.discovery.findings import Site
from motif_pb.discovery.scanning import Hits, best_windows
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.fasta import Fasta

# Two motifs count as one if this fraction of the lower-ranked motif's matching sites, and at least
# this number, overlap the other motif's sites at the same offset and relative orientation.
MIN_SHARED_FRACTION = 1 / 7
MIN_SHARED_SITES = 4


class Placement(NamedTuple):
    """A pattern's closest window in each sequence that has one, as arrays."""

    length: int
    records: Array
    starts: Array  # in the sequence
    is_forward: Array
    distances: Array


def mismatch_weights(consensus: str) -> Array:
    """The weights by which a window scores minus its distance."""
    mismatches: Array = encode(consensus.encode())[:, None] != np.arange(4)
    return -mismatches.astype(np.int64)


def closest_windows(consensus: str, strands: str, sequences: SequenceSet) -> Hits:
    """Each sequence's closest window. Its score is minus its distance."""
    return best_windows(mismatch_weights(consensus), strands, sequences)


def place(consensus: str, strands: str, sequences: SequenceSet) -> Placement:
    sequences = sequences.with_windows(len(consensus))
    positions, scores, is_forward = closest_windows(consensus, strands, sequences)
    starts = positions - sequences.bounds[:-1]
    return Placement(len(consensus), sequences.records, starts, is_forward, -scores)


def to_sites(hits: Hits, consensus: str, sequences: SequenceSet, fasta: Fasta) -> tuple[Site, ...]:
    """The hits in the input's sequences as sites, in the coordinates of the file's records."""
    length, indexes = len(consensus), sequences.sequence_at(hits.positions)
    records, bases = sequences.records[indexes], hits.bases(sequences, length)
    starts = hits.positions - sequences.bounds[indexes] + fasta.offsets_of(records)
    distances, letters = (bases != encode(consensus.encode())).sum(axis=1), decode(bases.ravel())
    columns = (records, starts, np.where(hits.is_forward, "+", "-"), distances)
    spelt = (letters[first : first + length] for first in range(0, len(letters), length))
    return tuple(
        Site(record, fasta.names[record], start, start + length, strand, distance, site_bases)
        for record, start, strand, distance, site_bases in zip(
            *(column.tolist() for column in columns), spelt, strict=True
        )
    )


def offsets_from_centres(hits: Hits, length: int, sequences: SequenceSet) -> tuple[int, ...]:
    """For each hit, the bases from its sequence's middle base to its own."""
    indexes = sequences.sequence_at(hits.positions)
    centres = (sequences.bounds[indexes] + sequences.bounds[indexes + 1] - 1) // 2
    return tuple((hits.positions + length // 2 - centres).tolist())


def share_sites(earlier: Placement, later: Placement, mutations: int) -> bool:
    """Whether two motifs' sites overlap so consistently that they are parts of one motif.

    This catches patterns that overlap too little for `similarity` to relate them. Only the later
    motif's sites within `mutations` count.
    """
    _, in_later, in_earlier = np.intersect1d(
        later.records, earlier.records, assume_unique=True, return_indices=True
    )
    offsets = later.starts[in_later] - earlier.starts[in_earlier]
    is_forward = earlier.is_forward[in_earlier]
    shifts = np.where(is_forward, offsets, earlier.length - later.length - offsets)
    overlaps = (-later.length < offsets) & (offsets < earlier.length)
    # One number stands for a shift and a relative orientation.
    alignments = 2 * shifts + np.where(later.is_forward[in_later] == is_forward, 1, 0)
    matches = later.distances <= mutations
    _, counts = np.unique(alignments[overlaps & matches[in_later]], return_counts=True)
    shared = counts.max(initial=0)
    return bool(shared >= max(MIN_SHARED_SITES, MIN_SHARED_FRACTION * matches.sum()))
