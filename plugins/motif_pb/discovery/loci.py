"""Where records lie in a genome, so that their sites can be given in its coordinates."""

import re
from dataclasses import replace
from typing import NamedTuple

from hetbench import InputError
from motif_pb.discovery.findings import Findings, Site
from motif_pb.fasta import Fasta

# The names that `bedtools getfasta` writes, also with -s and -name, and those of `samtools faidx`.
_LOCUS = re.compile(
    r"(?:.*::)?(?P<chromosome>.+):(?P<start>\d[\d,]{0,20})-(?P<end>\d[\d,]{0,20})"
    r"(?P<strand>\([-+.]?\)|/rc)?",
    re.ASCII,
)


class Locus(NamedTuple):
    """Where a record lies in the genome. `start` and `end` are as in BED."""

    chromosome: str
    start: int
    end: int
    is_reverse: bool  # the record is the reverse complement of that interval

    def place(self, site: Site) -> Site:
        """A site of this record, in the genome's coordinates."""
        if not self.is_reverse:
            start, end, strand = self.start + site.start, self.start + site.end, site.strand
        else:
            start, end = self.end - site.end, self.end - site.start
            strand = "+" if site.strand == "-" else "-"
        return site._replace(name=self.chromosome, start=start, end=end, strand=strand)


def read_loci(fasta: Fasta) -> list[Locus]:
    """Each record's locus, from its name. Its length shows whether the name counts from 0 or 1."""
    loci = []
    for name, line, sequence in zip(fasta.names, fasta.lines, fasta.sequences, strict=True):
        if not (match := _LOCUS.fullmatch(name)):
            raise InputError(
                f"{fasta.path}, line {line}: genome coordinates need names such as "
                f"chr1:1000-1200, not {name!r}"
            )
        start, end = (int(match[part].replace(",", "")) for part in ("start", "end"))
        if end - len(sequence) not in (start, max(start - 1, 0)):
            raise InputError(
                f"{fasta.path}, line {line}: {name!r} spans {end - start:,} bases, but the record "
                f"has {len(sequence):,}, so its place in the genome is unknown"
            )
        is_reverse = match["strand"] in ("(-)", "/rc")
        loci.append(Locus(match["chromosome"], end - len(sequence), end, is_reverse))
    return loci


def in_genome(findings: Findings, loci: list[Locus]) -> Findings:
    """The findings with every site in genome coordinates."""

    def placed(sites: tuple[Site, ...]) -> tuple[Site, ...]:
        return tuple(loci[site.record].place(site) for site in sites)

    motifs = tuple(
        replace(
            motif,
            sites=placed(motif.sites),
            refined_sites=motif.refined_sites and placed(motif.refined_sites),
        )
        for motif in findings.motifs
    )
    return replace(findings, motifs=motifs, genome_coordinates=True)
