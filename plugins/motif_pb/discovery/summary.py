"""The sentences that sum up the findings, in the table, on the page, or as warnings."""

from collections.abc import Iterator

from motif_pb.discovery.findings import Findings

_BACKGROUNDS = {
    "shuffle": "shuffled copies of the input",
    "genome": "other parts of the genome with the same GC content",
    "control": "the control",
}


def significance(findings: Findings) -> str:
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
    if sample := findings.sample:
        sequences = "1 sequence" if sample.sequences == 1 else f"{sample.sequences:,} sequences"
        yield (
            f"The search ran on a sample of {sample.bases:,} bases in {sequences}; every figure is "
            "of the whole input. --search-all searches everything."
        )
