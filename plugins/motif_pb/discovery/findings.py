"""What `find_motifs` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.sequences import encode


class Site(NamedTuple):
    """A sequence's closest window. `start` and `end` slice the record as it is written."""

    record: int  # its ordinal in the file, from 0
    name: str
    start: int
    end: int
    strand: str  # + or -
    distance: int
    bases: str  # as read on that strand


@dataclass(frozen=True)
class Motif:
    """A motif and its evidence. With no background, `margin`, `bits` and `stands_out` are None."""

    consensus: str
    mutations: int
    score: int
    margin: float | None
    bits: float | None
    stands_out: bool | None
    sites: tuple[Site, ...] = field(repr=False)

    @property
    def matches(self) -> int:
        """The sequences with a site within `mutations` of the consensus."""
        return sum(site.distance <= self.mutations for site in self.sites)

    @property
    def aligned_sites(self) -> list[Site]:
        """The sites that match or, if none does, the closest."""
        limit = max(self.mutations, min(site.distance for site in self.sites))
        return [site for site in self.sites if site.distance <= limit]

    @property
    def counts(self) -> Array:
        """For each position, how many of the aligned sites have A, C, G and T."""
        bases = encode("".join(site.bases for site in self.aligned_sites).encode())
        counts: Array = (bases.reshape(-1, len(self.consensus), 1) == np.arange(4)).sum(axis=0)
        return counts


@dataclass(frozen=True)
class Findings:
    """Distinct motifs, best first, and how they were sought."""

    motifs: tuple[Motif, ...]
    fasta: Path
    names: tuple[str, ...] = field(repr=False)  # of all records, those left out too
    base_counts: tuple[int, ...]  # of A, C, G and T on the strands searched
    lengths: range
    strands: str
    background: str  # shuffle, control or none
    control: Path | None
    seed: int

    @property
    def stands_out(self) -> bool | None:
        """Whether any motif stands out from chance; None if that was not tested."""
        return self.motifs[0].stands_out
