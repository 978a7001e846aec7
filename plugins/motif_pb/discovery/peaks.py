"""Prepares peaks as people save them: trims them, drops repeats, and reads genome coordinates."""

import re
from dataclasses import replace
from typing import NamedTuple

from hetbench import Array, InputError
from hetbench.sequences import reverse_complement
from motif_pb.discovery.findings import Findings, Site
from motif_pb.problem import Fasta, longest_run, warn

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


def check_centre(size: int | None, length: int) -> None:
    if size is not None and size < length:
        raise InputError(f"the centre must have at least l bases, which is {length}, not {size}")


def trim_to_centre(fasta: Fasta, size: int | None) -> Fasta:
    """The middle `size` bases of each record. An odd base out is dropped on the right."""
    if size is None:
        return fasta
    offsets = [max(len(sequence) - size, 0) // 2 for sequence in fasta.sequences]
    pairs = zip(fasta.sequences, offsets, strict=True)
    return replace(fasta, sequences=[bases[at : at + size] for bases, at in pairs], offsets=offsets)


def without_repeats(whole: Fasta, trimmed: Fasta, strands: str, length: int) -> Fasta:
    """`trimmed`, less each record that equals an earlier one, before or after the trimming.

    Copies of a sequence share all its windows, which would look like motifs. A record with no
    window of this length is left for the warning about such records.
    """
    seen: set[bytes] = set()
    sequences, repeats = list(trimmed.sequences), []
    for record, kept in enumerate(trimmed.sequences):
        forms = [kept] if whole is trimmed else [kept, whole.sequences[record]]
        keys = {_key(form, strands) for form in forms}
        if keys & seen and longest_run([kept]) >= length:
            sequences[record] = kept[:0]
            repeats.append(record)
        seen |= keys
    if repeats:
        count, first = len(repeats), repeats[0]
        warn(
            f"{whole.path}: left out {count:,} repeated sequence{'s' * (count > 1)}, so that each "
            f"counts once; the first is {whole.names[first]!r} (line {whole.lines[first]})"
        )
    return replace(trimmed, sequences=sequences, repeats=repeats)


def _key(bases: Array, strands: str) -> bytes:
    forward = bases.tobytes()
    return min(forward, reverse_complement(bases).tobytes()) if strands == "both" else forward
