"""A motif's sites: finding the best one in each sequence, masking them, and comparing them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, decode, encode, reverse_complement
from motif_pb.discovery.findings import Motif, Site
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.problem import window_positions

# Two motifs count as one if this fraction of the lower-ranked motif's matching sites, and at least
# this number, overlap the other motif's sites at the same offset and relative orientation.
MIN_SHARED_FRACTION = 1 / 7
MIN_SHARED_SITES = 4


def best_sites(
    consensus: str, strands: str, foreground: SequenceSet, names: Sequence[str]
) -> tuple[Site, ...]:
    """Each sequence's site: its closest window to the consensus. `names` are of all records."""
    length, sites = len(consensus), []
    closest = _closest_windows(consensus, strands, foreground)
    columns = (foreground.records, foreground.bounds[:-1], *closest)
    for record, sequence_begin, position, distance, is_forward in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        window, start = foreground.text[position : position + length], position - sequence_begin
        strand, bases = ("+", window) if is_forward else ("-", reverse_complement(window))
        location = (start, start + length, strand)
        sites.append(Site(record, names[record], *location, distance, decode(bases)))
    return tuple(sites)


def mask_sites(consensuses: Sequence[str], strands: str, foreground: SequenceSet) -> SequenceSet:
    """The sequences with the best sites of these motifs, all of one length, masked as ambiguous.

    A sequence that has no window left is dropped.
    """
    text, length = foreground.text.copy(), len(consensuses[0])
    for consensus in consensuses:
        positions, _, _ = _closest_windows(consensus, strands, foreground)
        text[positions[:, None] + np.arange(length)] = AMBIGUOUS
    rest = SequenceSet.from_sequences(np.split(text, foreground.bounds[1:-1]), length)
    return rest._replace(records=foreground.records[rest.records])


def _closest_windows(
    consensus: str, strands: str, foreground: SequenceSet
) -> tuple[Array, Array, Array]:
    """Each sequence's closest window: its text position, its distance, and whether it is forward.

    A tie goes to the leftmost window, and then to the forward strand.
    """
    pattern, length, text = encode(consensus.encode()), len(consensus), foreground.text
    orientations = [pattern, reverse_complement(pattern)] if strands == "both" else [pattern]
    distances = np.zeros((len(orientations), len(text) - length + 1), np.uint8)
    for row, oriented in zip(distances, orientations, strict=True):
        for offset, base in enumerate(oriented):
            row += text[offset : offset + len(row)] != base
    windows = window_positions(text, length)
    keys = distances.min(axis=0)[windows].astype(np.int64) * len(text) + windows
    best = np.minimum.reduceat(keys, np.searchsorted(windows, foreground.bounds[:-1]))
    min_distances, positions = np.divmod(best, len(text))
    return positions, min_distances, distances[0, positions] == min_distances


def share_sites(earlier: Motif, later: Motif) -> bool:
    """Whether two motifs' sites overlap so consistently that they are parts of one motif.

    This catches patterns that overlap too little for `similarity` to relate them.
    """
    earlier_sites = {site.record: site for site in earlier.sites}
    alignments: Counter[tuple[int, bool]] = Counter()
    for site in later.sites:
        other = earlier_sites.get(site.record)
        if site.distance > later.mutations or not other:
            continue
        if site.start < other.end and other.start < site.end:
            shift = site.start - other.start if other.strand == "+" else other.end - site.end
            alignments[shift, site.strand == other.strand] += 1
    shared = max(alignments.values(), default=0)
    return shared >= max(MIN_SHARED_SITES, MIN_SHARED_FRACTION * later.matches)
