"""The Python API of `bench motif`. Importing it does not load numba, pandas or matplotlib."""

from collections.abc import Callable
from pathlib import Path

import hetbench
from motif_pb.discovery import formats, logo
from motif_pb.discovery.findings import Findings
from motif_pb.discovery.settings import DEFAULT_TOP, Settings, parse_lengths
from motif_pb.problem import Fasta

FORMATS: dict[str, Callable[[Findings], str]] = {
    "table": formats.table,
    "meme": formats.meme,
    "jaspar": formats.jaspar,
    "bed": formats.bed,
    "json": formats.as_json,
}


def find_motifs(
    fasta: str | Path,
    length: int | str | range,
    mutations: int | None = None,
    *,
    strands: str = "both",
    background: str = "shuffle",
    control: str | Path | None = None,
    seed: int = 0,
    top: int = DEFAULT_TOP,
    runner: hetbench.Runner | None = None,
    progress: Callable[[float, float], None] | None = None,
) -> Findings:
    """Find and rank the motifs in a FASTA file, at one length or over a range such as "8-16".

    The settings are those of `bench motif`. `runner` is a `hetbench.Runner("motif_pb", ...)`; the
    default uses the fastest available device. `progress` is called as `progress(done, total)`.
    Bad input raises `InputError`.
    """
    control = None if control is None else Path(control)
    settings = Settings(parse_lengths(length), mutations, strands, background, control, seed, top)
    files = Fasta.read(Path(fasta)), Fasta.read(control) if control else None
    from motif_pb.discovery.pipeline import Pipeline  # here, because it loads numba

    return Pipeline(*files, settings, runner or hetbench.Runner("motif_pb")).run(progress)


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
