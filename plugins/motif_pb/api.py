"""The Python API of `bench motif`. Importing it does not load numba, pandas or matplotlib."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import hetbench
from motif_pb.discovery import formats, logo, peaks
from motif_pb.discovery.findings import Findings
from motif_pb.discovery.settings import DEFAULT_TOP, Settings, parse_lengths
from motif_pb.problem import Fasta, longest_run

FORMATS: dict[str, Callable[[Findings], str]] = {
    "table": formats.table,
    "meme": formats.meme,
    "jaspar": formats.jaspar,
    "bed": formats.bed,
    "json": formats.as_json,
}


def find_motifs(
    fasta: str | Path,
    length: int | str | range | None = None,
    mutations: int | None = None,
    *,
    strands: str = "both",
    background: str = "shuffle",
    control: str | Path | None = None,
    seed: int = 0,
    top: int = DEFAULT_TOP,
    search_all: bool = False,
    mask_lower_case: bool = False,
    centre: int | None = None,
    genome_coordinates: bool = False,
    runner: hetbench.Runner | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Findings:
    """Find and rank the motifs in a FASTA file, at one length or over a range such as "8-16".

    The settings are those of `bench motif`, and the default lengths are 8 to 20. `runner` is a
    `hetbench.Runner("motif_pb", ...)`; the default uses the fastest available device. `progress` is
    called as `progress(done, total)`. Bad input raises `InputError`.
    """
    control = None if control is None else Path(control)
    lengths = parse_lengths(length)
    settings = Settings(lengths, mutations, strands, background, control, seed, top, not search_all)
    peaks.check_centre(centre, lengths[0] if length is None else lengths[-1])

    def prepare(whole: Fasta) -> Fasta:
        trimmed = peaks.trim_to_centre(whole, centre)
        return peaks.without_repeats(whole, trimmed, strands, lengths[0])

    whole = Fasta.read(Path(fasta), mask_lower_case=mask_lower_case)
    loci = peaks.read_loci(whole) if genome_coordinates else None
    own = prepare(whole)
    other = prepare(Fasta.read(control, mask_lower_case=mask_lower_case)) if control else None
    if length is None:  # the default stops at the longest length that the files have windows of
        longest = min(longest_run(one.sequences) for one in (own, other) if one)
        settings = replace(settings, lengths=lengths[: max(longest - lengths[0] + 1, 1)])
    from motif_pb.discovery.pipeline import Pipeline  # here, because it loads numba

    findings = Pipeline(own, other, settings, runner or hetbench.Runner("motif_pb")).run(progress)
    return peaks.in_genome(findings, loci) if loci else findings


def format_motifs(findings: Findings, output_format: str = "table", *, sites: bool = False) -> str:
    """The motifs as text, in the format `table`, `meme`, `jaspar`, `bed` or `json`.

    With `sites`, a table also lists each sequence's best site for each motif.
    """
    if output_format not in FORMATS:
        choices = ", ".join(FORMATS)
        raise hetbench.InputError(f"unknown format {output_format!r}; choose from: {choices}")
    if sites and output_format == "table":
        return formats.table(findings, sites=True)
    return FORMATS[output_format](findings)


def save_logo(findings: Findings, path: str | Path) -> None:
    """Save the motifs' sequence logos as a .png or .svg file. This needs the `logo` extra."""
    with hetbench.write_whole(path) as stream:
        stream.write(logo.draw(findings, Path(path)))
