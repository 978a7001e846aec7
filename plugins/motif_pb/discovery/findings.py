"""The classes that `find_motifs` returns: the list of motifs, one motif, and one site."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import encode


class Site(NamedTuple):
    """A sequence's best match to a motif. `start` and `end` slice the record's forward strand."""

    record: int  # the record's index in the file, from 0
    name: str
    start: int
    end: int
    strand: str  # + or -
    distance: int  # the Hamming distance to the consensus
    bases: str  # as read on that strand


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

    @property
    def matches(self) -> int:
        """The number of sequences with a site within `mutations` of the consensus."""
        return sum(site.distance <= self.mutations for site in self.sites)

    @property
    def aligned_sites(self) -> list[Site]:
        """The sites within `mutations` of the consensus or, if there are none, the closest."""
        limit = max(self.mutations, min(site.distance for site in self.sites))
        return [site for site in self.sites if site.distance <= limit]

    @property
    def counts(self) -> Array:
        """The position frequency matrix of `aligned_sites`: a row of A, C, G and T per position."""
        bases = encode("".join(site.bases for site in self.aligned_sites).encode())
        counts: Array = (bases.reshape(-1, len(self.consensus), 1) == np.arange(4)).sum(axis=0)
        return counts


@dataclass(frozen=True)
class Findings:
    """The result of `find_motifs`: distinct motifs, best first, and the search's settings."""

    motifs: tuple[Motif, ...]
    fasta: Path
    names: tuple[str, ...] = field(repr=False)  # of all records, including any that were left out
    base_counts: tuple[int, ...]  # of A, C, G and T on the strands searched
    lengths: range
    strands: str
    background: str  # shuffle, control or none
    control: Path | None
    seed: int

    @property
    def stands_out(self) -> bool | None:
        """Whether any motif is significant, or None if there was no background to test against."""
        return self.motifs[0].stands_out
