"""The classes that `find_motifs` returns: the list of motifs, one motif, and one site."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import encode
from motif_pb import patterns
from motif_pb.discovery import simple_repeats

IUPAC_CODES = "-ACMGRSVTWYHKDBN"  # by a bit mask of the bases, with A as 1 and T as 8
RARE_FREQUENCY = 0.05


class Site(NamedTuple):
    """A sequence's best match to a motif. `start` and `end` slice the record's forward strand.

    In genome coordinates, `name` is the chromosome, and they slice its forward strand.
    """

    record: int  # the record's index in the file, from 0
    name: str
    start: int
    end: int
    strand: str  # + or -
    distance: int  # the Hamming distance to the consensus
    bases: str  # as read on that strand


class Match(NamedTuple):
    """A known motif that is near a motif that was found."""

    identifier: str
    name: str
    p_value: float  # Tomtom's, for this one comparison


class Sample(NamedTuple):
    """The size of the sample that was searched in place of a large input."""

    sequences: int
    bases: int


@dataclass(frozen=True)
class Motif:
    """A motif, its enrichment and its sites.

    With no background, `margin`, `bits` and `stands_out` are None.
    """

    consensus: str
    mutations: int  # k
    score: int  # the sum of the sites' distances; lower is better
    margin: float | None  # the score expected from the background, minus `score`
    bits: float | None  # -log2 of a bound on the p-value, corrected for multiple testing
    stands_out: bool | None  # whether the motif is significant: that bound is at most 0.01
    sites: tuple[Site, ...] = field(repr=False)  # one for each sequence that was searched
    # The sites that refinement found for the matrix, or None if the matrix was not refined.
    refined_sites: tuple[Site, ...] | None = field(default=None, repr=False)
    # For each aligned site, the bases from its record's centre to its own.
    offsets: tuple[int, ...] = field(default=(), repr=False)
    known: tuple[Match, ...] = ()  # the nearest first

    @property
    def matches(self) -> int:
        """The number of sequences with a site within `mutations` of the consensus."""
        return sum(site.distance <= self.mutations for site in self.sites)

    @property
    def aligned_sites(self) -> list[Site]:
        """The matrix's sites: the refined ones, or those within `mutations`, or the closest."""
        if self.refined_sites:
            return list(self.refined_sites)
        limit = max(self.mutations, min(site.distance for site in self.sites))
        return [site for site in self.sites if site.distance <= limit]

    @property
    def counts(self) -> Array:
        """The position frequency matrix of `aligned_sites`: a row of A, C, G and T per position."""
        bases = encode("".join(site.bases for site in self.aligned_sites).encode())
        return patterns.count_matrix(bases.reshape(-1, len(self.consensus)))

    @property
    def repeat_unit(self) -> str | None:
        """The unit that the consensus repeats, if it is a simple repeat."""
        return simple_repeats.repeat_unit(self.consensus)

    @property
    def iupac(self) -> str:
        """The matrix as IUPAC codes."""
        return "".join(_iupac_code(row / row.sum()) for row in self.counts)


def _iupac_code(frequencies: Array) -> str:
    """One base if it has a majority and twice the next; two that have 3/4; all but a rare one."""
    order = np.argsort(-frequencies, kind="stable")
    first, second, _, last = frequencies[order]
    if first > 1 / 2 and first >= 2 * second:
        count = 1
    elif first + second > 3 / 4:
        count = 2
    else:
        count = 3 if last < RARE_FREQUENCY else 4
    return IUPAC_CODES[(1 << order[:count]).sum()]


@dataclass(frozen=True)
class Findings:
    """The result of `find_motifs`: distinct motifs, best first, and the search's settings."""

    motifs: tuple[Motif, ...]
    fasta: Path
    names: tuple[str, ...] = field(repr=False)  # of all records, including any that were left out
    base_counts: tuple[int, ...]  # of A, C, G and T on the strands searched
    lengths: range
    strands: str
    background: str  # shuffle, genome, control or none
    control: Path | None
    seed: int
    sample: Sample | None = None  # None if everything was searched
    genome_coordinates: bool = False  # whether the sites are in those, and not in the records'
    shared_stretches: int = 0  # that were set aside, as earlier sequences have them too
    genome: Path | None = None
    known: str | None = None  # where the known motifs came from, if any were compared

    @property
    def stands_out(self) -> bool | None:
        """Whether any motif is significant, or None if there was no background to test against."""
        return self.motifs[0].stands_out
