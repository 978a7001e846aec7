"""The Python API of `bench motif`. Importing it does not load numba, pandas or matplotlib."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import hetbench
from motif_pb.discovery import formats, loci, logo, naming, page, peaks, table
from motif_pb.discovery.findings import Findings
from motif_pb.discovery.inputs import Reading, read_inputs
from motif_pb.discovery.known import full_name, read_known
from motif_pb.discovery.settings import DEFAULT_TOP, Settings, parse_lengths
from motif_pb.problem import longest_run


def find_motifs(
    fasta: str | Path,
    length: int | str | range | None = None,
    mutations: int | None = None,
    *,
    strands: str = "both",
    background: str | None = None,
    control: str | Path | None = None,
    seed: int = 0,
    top: int = DEFAULT_TOP,
    search_all: bool = False,
    mask_lower_case: bool = False,
    centre: int | None = None,
    genome_coordinates: bool = False,
    genome: str | Path | None = None,
    known: str | Path | None = None,
    runner: hetbench.Runner | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Findings:
    """Find and rank the motifs in a FASTA file, or in BED or narrowPeak peaks of a `genome`.

    The settings are those of `bench motif`. `length` may be a range such as "8-16", and the default
    is 8 to 20. `runner` is a `hetbench.Runner("motif_pb", ...)`; the default uses the fastest
    device. `progress` is called as `progress(done, total)`. Bad input raises `InputError`.
    """
    control = None if control is None else Path(control)
    genome = None if genome is None else Path(genome)
    background = background or ("genome" if genome and not control else "shuffle")
    lengths = parse_lengths(length)
    settings = Settings(
        lengths=lengths,
        mutations=mutations,
        strands=strands,
        background=background,
        control=control,
        seed=seed,
        top=top,
        sample=not search_all,
        genome=genome,
    )
    peaks.check_centre(centre, lengths[0] if length is None else lengths[-1])
    if known:  # before the search, so that a mistake costs no time
        naming.require_memelite()
        known_motifs = read_known(known)
    inputs = read_inputs(
        Path(fasta), Reading(centre, mask_lower_case, genome_coordinates), settings
    )
    if length is None:  # the default stops at the longest length that the files have windows of
        longest = min(
            longest_run(file.sequences) for file in (inputs.fasta, inputs.control) if file
        )
        settings = replace(settings, lengths=lengths[: max(longest - lengths[0] + 1, 1)])
    from motif_pb.discovery.pipeline import Pipeline  # here, because it loads numba

    findings = Pipeline(inputs, settings, runner or hetbench.Runner("motif_pb")).run(progress)
    if known:
        findings = naming.with_names(findings, known_motifs, full_name(known))
    return loci.in_genome(findings, inputs.loci) if inputs.loci else findings


def format_motifs(
    findings: Findings,
    output_format: str = "table",
    *,
    sites: bool = False,
    all_motifs: bool = False,
    closest_windows: bool = False,
) -> str:
    """The motifs as text, in the format `table`, `meme`, `jaspar`, `bed`, `json` or `html`.

    With `sites`, a table also lists each sequence's best site for each motif. MEME, JASPAR and BED
    leave out the motifs that do not stand out, unless `all_motifs` is set. With `closest_windows`,
    BED has every sequence's closest window, whether or not that is a site.
    """
    writers: dict[str, Callable[[], str]] = {
        "table": lambda: table.table(findings, sites),
        "meme": lambda: formats.meme(findings, all_motifs),
        "jaspar": lambda: formats.jaspar(findings, all_motifs),
        "bed": lambda: formats.bed(findings, all_motifs, closest_windows),
        "json": lambda: formats.as_json(findings),
        "html": lambda: page.html(findings),
    }
    if output_format not in writers:
        choices = ", ".join(writers)
        raise hetbench.InputError(f"unknown format {output_format!r}; choose from: {choices}")
    return writers[output_format]()


def save_logo(findings: Findings, path: str | Path) -> None:
    """Save the motifs' sequence logos as a .png or .svg file. This needs the `logo` extra."""
    with hetbench.write_whole(path) as stream:
        stream.write(logo.draw(findings, Path(path)))
