"""Each sequence's best site for a motif."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hetbench import Array
from hetbench.sequences import AMBIGUOUS, decode, encode, reverse_complement
from motif_pb.discovery.findings import Motif, Site
from motif_pb.discovery.panel import Copy
from motif_pb.problem import window_positions

# Two motifs are one if the later lies in one way over the earlier in this share of its matches.
SHARED_SITES = 1 / 7
FEWEST_SHARED_SITES = 4


def best_sites(consensus: str, strands: str, real: Copy, names: Sequence[str]) -> tuple[Site, ...]:
    length, sites = len(consensus), []
    columns = (real.records, real.bounds[:-1], *_closest(consensus, strands, real))
    for record, origin, position, distance, is_forward in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        window, start = real.text[position : position + length], position - origin
        strand, bases = ("+", window) if is_forward else ("-", reverse_complement(window))
        place = (start, start + length, strand)
        sites.append(Site(record, names[record], *place, distance, decode(bases)))
    return tuple(sites)


def erased(consensuses: Sequence[str], strands: str, real: Copy) -> Copy:
    """What is left of the sequences once the best sites of these equally long motifs are gone."""
    text, length = real.text.copy(), len(consensuses[0])
    for consensus in consensuses:
        positions, _, _ = _closest(consensus, strands, real)
        text[positions[:, None] + np.arange(length)] = AMBIGUOUS
    rest = Copy.of_input(np.split(text, real.bounds[1:-1]), length)
    return rest._replace(records=real.records[rest.records])


def _closest(consensus: str, strands: str, real: Copy) -> tuple[Array, Array, Array]:
    """Each sequence's closest window: its place in the text, its distance, whether it is forward.

    Of equally close windows the leftmost is taken, and there the forward one.
    """
    pattern, length, text = encode(consensus.encode()), len(consensus), real.text
    forms = [pattern, reverse_complement(pattern)] if strands == "both" else [pattern]
    distances = np.zeros((len(forms), len(text) - length + 1), np.uint8)
    for row, form in zip(distances, forms, strict=True):
        for offset, base in enumerate(form):
            row += text[offset : offset + len(row)] != base
    windows = window_positions(text, length)
    keys = distances.min(axis=0)[windows].astype(np.int64) * len(text) + windows
    best = np.minimum.reduceat(keys, np.searchsorted(windows, real.bounds[:-1]))
    least, positions = np.divmod(best, len(text))
    return positions, least, distances[0, positions] == least


def share_sites(earlier: Motif, later: Motif) -> bool:
    """Whether two motifs are parts of one, though they overlap too little to look alike."""
    taken = {site.record: site for site in earlier.sites}
    placements: Counter[tuple[int, bool]] = Counter()
    for site in later.sites:
        other = taken.get(site.record)
        if site.distance > later.mutations or not other:
            continue
        if site.start < other.end and other.start < site.end:
            shift = site.start - other.start if other.strand == "+" else other.end - site.end
            placements[shift, site.strand == other.strand] += 1
    shared = max(placements.values(), default=0)
    return shared >= max(FEWEST_SHARED_SITES, SHARED_SITES * later.matches)
