"""`--format table`: the motifs, and their sites if asked for, for people to read."""

from collections.abc import Iterator, Sequence

from motif_pb.discovery import summary
from motif_pb.discovery.enrichment import SIGNIFICANCE_LEVEL, SIGNIFICANT_BITS
from motif_pb.discovery.findings import Findings
from motif_pb.discovery.formats import join_lines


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
    lines.append(summary.significance(findings))
    if tested:
        lines.append(
            f"Standing out takes {SIGNIFICANT_BITS:.2f} bits (p <= {SIGNIFICANCE_LEVEL}), "
            "after allowing for every pattern and length searched."
        )
    lines += summary.notes(findings)
    if findings.known:
        lines.append(f"The known motifs are from {findings.known}.")
    if not sites:
        return join_lines([*lines, "Add --sites for each sequence's best site."])
    for rank, motif in enumerate(findings.motifs, 1):
        lines += ["", f"Sites of motif {rank}, {motif.consensus}, counted from 0:"]
        rows = [["record", "start", "end", "strand", "distance", "site", "name"]]
        for record, name, *location, bases in motif.sites:
            rows.append([str(record), *map(str, location), bases, name])
        lines += _align_columns(rows, left=("site", "name"))
    return join_lines(lines)


def _align_columns(rows: Sequence[Sequence[str]], left: Sequence[str]) -> Iterator[str]:
    """The lines of a table. A column is right-aligned, unless its heading is in `left`."""
    format_specs = [
        f"{'<' if column[0] in left else '>'}{max(map(len, column))}"
        for column in zip(*rows, strict=True)
    ]
    return ("  ".join(map(format, row, format_specs)).rstrip() for row in rows)
