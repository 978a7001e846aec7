"""Findings as text: a table to read, and the formats that other programs take."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hetbench.sequences import BASES
from motif_pb.discovery.evidence import LEVEL, STANDS_OUT
from motif_pb.discovery.findings import Findings, Motif
from motif_pb.problem import warn

MILLION = 10**6  # probabilities have six decimals
# BED readers skip a line that begins with one of these, and an empty field shifts the others.
_NO_NAME_FOR_BED = re.compile(r"$|#|track$|browser$")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def verdict(findings: Findings) -> str:
    if findings.stands_out is None:
        return "With no background, motifs are ranked by score and not tested against chance."
    against = "the control" if findings.control else "shuffled copies of the input"
    count = sum(bool(motif.stands_out) for motif in findings.motifs)
    found = {0: "No motif stands", 1: "1 motif stands"}.get(count, f"{count} motifs stand")
    hint = " A motif that is itself a simple repeat shows only against a --control."
    return (
        f"{found} out from chance, against {against}.{hint * (not count and not findings.control)}"
    )


def table(findings: Findings, sites: bool = False) -> str:
    tested = findings.stands_out is not None
    head = ["rank", "motif", "l", "k", "score", "within k"]
    rows = [[*head, *(["margin", "bits", "stands out"] if tested else [])]]
    for rank, motif in enumerate(findings.motifs, 1):
        numbers = map(str, (len(motif.consensus), motif.mutations, motif.score))
        rows.append([str(rank), motif.consensus, *numbers, f"{motif.matches}/{len(motif.sites)}"])
        if tested:
            stands_out = "yes" if motif.stands_out else "no"
            rows[-1] += [f"{motif.margin:.1f}", f"{motif.bits:.1f}", stands_out]
    lines = [*_aligned(rows, left=("motif", "stands out")), "", verdict(findings)]
    if tested:
        lines.append(
            f"That takes {STANDS_OUT:.2f} bits (p <= {LEVEL}), "
            "after allowing for every pattern and length searched."
        )
    if not sites:
        return _text([*lines, "Add --sites for each sequence's best site."])
    for rank, motif in enumerate(findings.motifs, 1):
        lines += ["", f"Sites of motif {rank}, {motif.consensus}, counted from 0:"]
        rows = [["record", "start", "end", "strand", "distance", "site", "name"]]
        for record, name, *place, bases in motif.sites:
            shown = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], name)
            rows.append([str(record), *map(str, place), bases, shown])
        lines += _aligned(rows, left=("site", "name"))
    return _text(lines)


def meme(findings: Findings) -> str:
    """MEME's minimal format. It has no `E=`, as no E-value is computed."""
    shares = _probabilities([count + 1 for count in findings.base_counts])  # MEME refuses a zero
    lines = ["MEME version 4", "", f"ALPHABET= {BASES}", ""]
    lines += ["strands: + -" if findings.strands == "both" else "strands: +", ""]
    lines += ["Background letter frequencies", " ".join(map("{} {}".format, BASES, shares)), ""]
    for rank, motif in enumerate(findings.motifs, 1):
        counts = motif.counts
        lines += [
            f"MOTIF {motif.consensus} motif_{rank}",
            f"letter-probability matrix: alength= 4 w= {len(counts)} nsites= {counts[0].sum()}",
            *(" ".join(_probabilities(row)) for row in counts.tolist()),
            "",
        ]
    return _text(lines)


def jaspar(findings: Findings) -> str:
    lines = []
    for rank, motif in enumerate(findings.motifs, 1):
        counts = motif.counts
        width = len(str(counts.max()))
        lines.append(f">motif_{rank} {motif.consensus}")
        for base, row in zip(BASES, counts.T.tolist(), strict=True):
            lines.append(f"{base} [ {' '.join(f'{count:{width}}' for count in row)} ]")
    return _text(lines)


def bed(findings: Findings) -> str:
    """Six columns, with the consensus as a site's name and its distance as its score."""
    labels = [
        f"record_{record}" if _NO_NAME_FOR_BED.match(name) else name
        for record, name in enumerate(findings.names)
    ]
    if labels != list(findings.names):
        warn(f"{findings.fasta}: in BED, a record with no usable name is record_N, counted from 0")
    uses = Counter(labels)
    if len(uses) < len(labels):
        warn(
            f"{findings.fasta}: the name {uses.most_common(1)[0][0]!r} is repeated; in BED, the "
            "fourth column of such a record's sites ends in ;record=N, counted from 0"
        )
    lines = []
    for motif in findings.motifs:
        for site in motif.sites:
            label = labels[site.record]
            name = motif.consensus + (f";record={site.record}" if uses[label] > 1 else "")
            fields = (label, site.start, site.end, name, site.distance, site.strand)
            lines.append("\t".join(map(str, fields)))
    return _text(lines)


def as_json(findings: Findings) -> str:
    document = {
        "format": 1,
        "fasta": str(findings.fasta),
        "records": len(findings.names),
        "lengths": list(findings.lengths),
        "strands": findings.strands,
        "background": findings.background,
        "control": findings.control and str(findings.control),
        "seed": findings.seed,
        "stands_out": findings.stands_out,
        "motifs": [_motif_fields(*ranked) for ranked in enumerate(findings.motifs, 1)],
    }
    text = json.dumps(document, ensure_ascii=False, allow_nan=False)
    return encoded(text).decode(errors="replace") + "\n"  # JSON cannot hold bytes that are no UTF-8


def encoded(text: str) -> bytes:
    """UTF-8, in which a name has the very bytes that the FASTA file has."""
    return text.encode(errors="surrogateescape")


def _motif_fields(rank: int, motif: Motif) -> dict[str, Any]:
    return {
        "rank": rank,
        "consensus": motif.consensus,
        "l": len(motif.consensus),
        "k": motif.mutations,
        "score": motif.score,
        "margin": motif.margin,
        "bits": motif.bits,
        "stands_out": motif.stands_out,
        "matches": motif.matches,
        "counts": motif.counts.tolist(),
        "sites": [site._asdict() for site in motif.sites],
    }


def _probabilities(counts: Sequence[int]) -> list[str]:
    """Shares that, as they are written, sum to exactly 1."""
    millionths = np.diff(np.rint(np.cumsum([0, *counts]) * MILLION / sum(counts)))
    return [f"{share / MILLION:.6f}" for share in millionths]


def _aligned(rows: Sequence[Sequence[str]], left: Sequence[str]) -> Iterator[str]:
    """Columns under the first row's headings. Those not named in `left` align to the right."""
    layouts = [
        f"{'<' if column[0] in left else '>'}{max(map(len, column))}"
        for column in zip(*rows, strict=True)
    ]
    return ("  ".join(map(format, row, layouts)).rstrip() for row in rows)


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
