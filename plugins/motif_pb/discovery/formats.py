"""The text formats of `bench motif`: a table for people, and MEME, JASPAR, BED and JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hetbench.sequences import BASES
from motif_pb.discovery.enrichment import SIGNIFICANCE_LEVEL, SIGNIFICANT_BITS
from motif_pb.discovery.findings import Findings, Motif, Sample
from motif_pb.problem import warn

MILLION = 10**6  # probabilities have six decimals
# Names that cannot begin a BED line. An empty name would shift the other fields, and bedtools
# silently skips a line that begins like a comment or a header, in any case.
_INVALID_BED_NAME = re.compile(r"$|[#!>]|track|browser|visibility|chrom", re.IGNORECASE)
_BACKGROUNDS = {
    "shuffle": "shuffled copies of the input",
    "genome": "other parts of the genome with the same GC content",
    "control": "the control",
}


def significance_summary(findings: Findings) -> str:
    """A sentence on how many motifs are significant, and against which background."""
    if findings.stands_out is None:
        return "With no background, motifs are ranked by score and not tested against chance."
    against = _BACKGROUNDS[findings.background]
    count = sum(bool(motif.stands_out) for motif in findings.motifs)
    found = {0: "No motif stands", 1: "1 motif stands"}.get(count, f"{count} motifs stand")
    summary = f"{found} out from chance, against {against}."
    if count or findings.background != "shuffle":
        return summary
    return f"{summary} Repeats of up to three bases show only against a --control or --genome."


def notes(findings: Findings) -> Iterator[str]:
    """Sentences on what the search left out."""
    if count := findings.shared_stretches:
        stretches = "1 shared stretch was" if count == 1 else f"{count:,} shared stretches were"
        yield (
            f"{stretches} set aside, so that what several sequences have, such as overlapping "
            "peaks or copies of a repeat, counts once."
        )
    if findings.sample:
        yield sample_summary(findings.sample)


def exported(findings: Findings, all_motifs: bool) -> Iterator[tuple[int, Motif, str]]:
    """The motifs for other programs, each with its rank and with a suffix for its name."""
    for rank, motif in enumerate(findings.motifs, 1):
        if motif.stands_out is not False:
            yield rank, motif, ""
        elif all_motifs:
            yield rank, motif, "_not_significant"


def sample_summary(sample: Sample) -> str:
    return (
        f"The search ran on a sample of {sample.bases:,} bases in {sample.sequences:,} "
        f"sequence{'s' * (sample.sequences > 1)}; every figure is of the whole input. "
        "--search-all searches everything."
    )


def table(findings: Findings, sites: bool = False) -> str:
    tested = findings.stands_out is not None
    headings = ["rank", "motif", "IUPAC", "l", "k", "score", "within k"]
    headings += ["margin", "bits", "stands out"] if tested else []
    rows = [[*headings, "nearest known"] if findings.known else headings]
    for rank, motif in enumerate(findings.motifs, 1):
        numbers = map(str, (len(motif.consensus), motif.mutations, motif.score))
        within = f"{motif.matches}/{len(motif.sites)}"
        rows.append([str(rank), motif.consensus, motif.iupac, *numbers, within])
        if tested:
            stands_out = "yes" if motif.stands_out else "no"
            rows[-1] += [f"{motif.margin:.1f}", f"{motif.bits:.1f}", stands_out]
        if findings.known:
            rows[-1].append(", ".join(dict.fromkeys(match.name for match in motif.known)) or "-")
    lines = [*_align_columns(rows, left=("motif", "IUPAC", "stands out", "nearest known")), ""]
    for rank, motif in enumerate(findings.motifs, 1):
        if motif.repeat_unit and motif.stands_out is not False:
            lines.append(f"Motif {rank} is a simple repeat, of {motif.repeat_unit}.")
    lines.append(significance_summary(findings))
    if tested:
        lines.append(
            f"Standing out takes {SIGNIFICANT_BITS:.2f} bits (p <= {SIGNIFICANCE_LEVEL}), "
            "after allowing for every pattern and length searched."
        )
    lines += notes(findings)
    if findings.known:
        lines.append(f"The known motifs are from {findings.known}.")
    if not sites:
        return _join_lines([*lines, "Add --sites for each sequence's best site."])
    for rank, motif in enumerate(findings.motifs, 1):
        lines += ["", f"Sites of motif {rank}, {motif.consensus}, counted from 0:"]
        rows = [["record", "start", "end", "strand", "distance", "site", "name"]]
        for record, name, *location, bases in motif.sites:
            rows.append([str(record), *map(str, location), bases, name])
        lines += _align_columns(rows, left=("site", "name"))
    return _join_lines(lines)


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
    return _join_lines(lines)


def jaspar(findings: Findings, all_motifs: bool = False) -> str:
    """The motifs' position frequency matrices, in JASPAR format."""
    lines = []
    for rank, motif, suffix in exported(findings, all_motifs):
        counts = motif.counts
        width = len(str(counts.max()))
        lines.append(f">{_matrix_name(rank, motif)}{suffix} {motif.consensus}")
        for base, row in zip(BASES, counts.T.tolist(), strict=True):
            lines.append(f"{base} [ {' '.join(f'{count:{width}}' for count in row)} ]")
    return _join_lines(lines)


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
    return _join_lines(lines)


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


def _align_columns(rows: Sequence[Sequence[str]], left: Sequence[str]) -> Iterator[str]:
    """The lines of a table. A column is right-aligned, unless its heading is in `left`."""
    format_specs = [
        f"{'<' if column[0] in left else '>'}{max(map(len, column))}"
        for column in zip(*rows, strict=True)
    ]
    return ("  ".join(map(format, row, format_specs)).rstrip() for row in rows)


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
