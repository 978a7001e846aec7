"""The formats that other programs read: MEME, JASPAR, BED and JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hetbench.sequences import BASES
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.problem import warn

MILLION = 10**6  # probabilities have six decimals
# Names that cannot begin a BED line. An empty name would shift the other fields, and bedtools
# silently skips a line that begins like a comment or a header, in any case.
_INVALID_BED_NAME = re.compile(r"$|[#!>]|track|browser|visibility|chrom", re.IGNORECASE)


def exported(findings: Findings, all_motifs: bool) -> Iterator[tuple[int, Motif, str]]:
    """The motifs for other programs, each with its rank and with a suffix for its name."""
    for rank, motif in enumerate(findings.motifs, 1):
        if motif.stands_out is not False:
            yield rank, motif, ""
        elif all_motifs:
            yield rank, motif, "_not_significant"


def meme(findings: Findings, all_motifs: bool = False) -> str:
    """The motifs in MEME's minimal format, without `E=`, because no E-value is computed."""
    # A pseudocount of 1, because MEME refuses a background frequency of zero.
    background = _probabilities([count + 1 for count in findings.base_counts])
    lines = ["MEME version 4", "", f"ALPHABET= {BASES}", ""]
    lines += ["strands: + -" if findings.strands == "both" else "strands: +", ""]
    lines += ["Background letter frequencies", " ".join(map("{} {}".format, BASES, background)), ""]
    for rank, motif, suffix in exported(findings, all_motifs):
        counts = motif.counts
        lines += [
            f"MOTIF {motif.consensus} {_matrix_name(rank, motif)}{suffix}",
            f"letter-probability matrix: alength= 4 w= {len(counts)} nsites= {counts[0].sum()}",
            *(" ".join(_probabilities(row)) for row in counts.tolist()),
            "",
        ]
    return join_lines(lines)


def jaspar(findings: Findings, all_motifs: bool = False) -> str:
    """The motifs' position frequency matrices, in JASPAR format."""
    lines = []
    for rank, motif, suffix in exported(findings, all_motifs):
        counts = motif.counts
        width = len(str(counts.max()))
        lines.append(f">{_matrix_name(rank, motif)}{suffix} {motif.consensus}")
        for base, row in zip(BASES, counts.T.tolist(), strict=True):
            lines.append(f"{base} [ {' '.join(f'{count:{width}}' for count in row)} ]")
    return join_lines(lines)


def _matrix_name(rank: int, motif: Motif) -> str:
    parts = ["motif", str(rank), *(match.name for match in motif.known[:1])]
    return "_".join([*parts, "simple_repeat"] if motif.repeat_unit else parts)


def bed(findings: Findings, all_motifs: bool = False, closest_windows: bool = False) -> str:
    """The motifs' sites, or else every sequence's closest window, in BED6 format.

    A site's name is the consensus, and its score is its distance.
    """
    labels = [] if findings.genome_coordinates else _bed_labels(findings)
    uses, lines = Counter(labels), []
    if findings.genome_coordinates:
        _warn_about_chromosomes(findings)
    for _, motif, suffix in exported(findings, all_motifs):
        for site in motif.sites if closest_windows else motif.aligned_sites:
            label = labels[site.record] if labels else site.name
            name = motif.consensus + suffix
            name += f";record={site.record}" if uses[label] > 1 else ""
            fields = (label, site.start, site.end, name, site.distance, site.strand)
            lines.append("\t".join(map(str, fields)))
    return join_lines(lines)


def _bed_labels(findings: Findings) -> list[str]:
    """The first column for each record's sites."""
    labels = [
        f"record_{record}" if _INVALID_BED_NAME.match(name) else name
        for record, name in enumerate(findings.names)
    ]
    if labels != list(findings.names):
        warn(f"{findings.fasta}: in BED, a record with no usable name is record_N, counted from 0")
    ((commonest, uses),) = Counter(labels).most_common(1)
    if uses > 1:
        warn(
            f"{findings.fasta}: the name {commonest!r} is repeated; in BED, the "
            "fourth column of such a record's sites ends in ;record=N, counted from 0"
        )
    return labels


def _warn_about_chromosomes(findings: Findings) -> None:
    """A chromosome cannot be renamed, as its sites would then have no place in the genome."""
    names = {site.name for motif in findings.motifs for site in motif.sites}
    if invalid := sorted(filter(_INVALID_BED_NAME.match, names)):
        warn(
            f"{findings.fasta}: some readers of BED take a line that begins with {invalid[0]!r} "
            "for a header, and skip it; check that yours keeps the sites on that chromosome"
        )


def as_json(findings: Findings) -> str:
    document = {
        "format": 1,
        "fasta": str(findings.fasta),
        "records": len(findings.names),
        "lengths": list(findings.lengths),
        "strands": findings.strands,
        "background": findings.background,
        "control": findings.control and str(findings.control),
        "genome": findings.genome and str(findings.genome),
        "known": findings.known,
        "seed": findings.seed,
        "sample": findings.sample and findings.sample._asdict(),
        "shared_stretches": findings.shared_stretches,
        "genome_coordinates": findings.genome_coordinates,
        "stands_out": findings.stands_out,
        "motifs": [_motif_fields(*ranked) for ranked in enumerate(findings.motifs, 1)],
    }
    text = json.dumps(document, ensure_ascii=False, allow_nan=False)
    return to_bytes(text).decode(errors="replace") + "\n"  # JSON must be valid UTF-8


def to_bytes(text: str) -> bytes:
    """The text as UTF-8, with each record's name in exactly the bytes that the FASTA file has."""
    return text.encode(errors="surrogateescape")


def _motif_fields(rank: int, motif: Motif) -> dict[str, Any]:
    return {
        "rank": rank,
        "consensus": motif.consensus,
        "iupac": motif.iupac,
        "l": len(motif.consensus),
        "k": motif.mutations,
        "score": motif.score,
        "margin": motif.margin,
        "bits": motif.bits,
        "stands_out": motif.stands_out,
        "repeat_unit": motif.repeat_unit,
        "known": [match._asdict() for match in motif.known],
        "matches": motif.matches,
        "counts": motif.counts.tolist(),
        "sites": [site._asdict() for site in motif.sites],
        "aligned_sites": [site._asdict() for site in motif.aligned_sites],
    }


def _probabilities(counts: Sequence[int]) -> list[str]:
    """The counts as probabilities with six decimals, rounded so that they sum to exactly 1."""
    millionths = np.diff(np.rint(np.cumsum([0, *counts]) * MILLION / sum(counts)))
    return [f"{value / MILLION:.6f}" for value in millionths]


def join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
