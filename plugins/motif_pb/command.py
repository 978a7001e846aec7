"""The `bench motif` command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hetbench
from hetbench import InputError
from hetbench.sequences import read_fasta
from motif_pb import api
from motif_pb.discovery import formats, peaks, summary
from motif_pb.discovery.known import is_database
from motif_pb.discovery.logo import require_logomaker
from motif_pb.discovery.settings import (
    DEFAULT_TOP,
    Background,
    Strands,
    default_mutations,
    parse_lengths,
)
from motif_pb.fasta import Fasta
from motif_pb.problem import check_length_and_mutations, warn
from motif_pb.starts import write_starts


class Format(StrEnum):
    table = "table"
    meme = "meme"
    jaspar = "jaspar"
    bed = "bed"
    json = "json"
    html = "html"
    starts = "starts"


def motif(
    fasta: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="FASTA or, with --genome, BED or narrowPeak; plain or compressed; - for stdin.",
        ),
    ],
    length: Annotated[
        str | None,
        Option(
            "-l", metavar="L", help="The motif's length, 1 to 32, or a range. By default, 8-20."
        ),
    ] = None,
    mutations: Annotated[
        int | None, Option("-k", metavar="K", help="Mutations, 0 to L. By default, about L/4.")
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest available.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="A name from `bench devices`.")] = None,
    threads: Annotated[
        int | None,
        Option("-t", "--threads", metavar="N", min=1, help="CPU threads. By default, all cores."),
    ] = None,
    strands: Annotated[Strands, Option(help="The strands to search.")] = Strands.both,
    output_format: Annotated[
        Format, Option("--format", help="The output format; `starts` is the unranked search.")
    ] = Format.table,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write to a file.")
    ] = None,
    top: Annotated[int, Option(metavar="N", help="List at most this many motifs.")] = DEFAULT_TOP,
    background: Annotated[
        Background | None,
        Option(help="What to rank against. By default, the genome if given, and else shuffles."),
    ] = None,
    control: Annotated[
        Path | None, Option(metavar="FILE", help="Use these sequences or peaks as the background.")
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="The seed of the background and the sample.")
    ] = 0,
    sites: Annotated[bool, Option("--sites", help="Also list each sequence's best site.")] = False,
    logo: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw sequence logos, as .png or .svg.")
    ] = None,
    search_all: Annotated[
        bool, Option("--search-all", help="Search a large input whole, and not a sample of it.")
    ] = False,
    mask_lower_case: Annotated[
        bool, Option("--mask-lower-case", help="Skip lower-case bases, which mark repeats.")
    ] = False,
    centre: Annotated[
        int | None,
        Option("--centre", "--center", metavar="N", help="Use the middle N bases of each record."),
    ] = None,
    genome_coordinates: Annotated[
        bool,
        Option("--genome-coordinates", help="Place sites by names such as chr1:1000-1200."),
    ] = False,
    all_motifs: Annotated[
        bool, Option("--all-motifs", help="Also export the motifs that do not stand out.")
    ] = False,
    closest_windows: Annotated[
        bool, Option("--closest-windows", help="In BED, list every sequence's closest window.")
    ] = False,
    genome: Annotated[
        Path | None,
        Option(metavar="FASTA", help="The peaks' genome, which also gives the background."),
    ] = None,
    known: Annotated[
        str | None,
        Option(metavar="FILE", help="Name motifs by a MEME or JASPAR file, or by `jaspar`."),
    ] = None,
) -> None:
    """Find motifs by Pattern Branching, in up to 50 million bases and a million sequences."""
    lengths = parse_lengths(length)
    output = None if str(output) == "-" else output
    if output_format == Format.starts and (
        len(lengths) > 1 or control or logo or genome_coordinates or genome or known
    ):
        raise InputError(
            "--format starts takes one length, with -l, and none of --control, --logo, "
            "--genome, --genome-coordinates and --known"
        )
    known_file = Path(known) if known and not is_database(known) else None
    _check_outputs(output, logo, [path for path in (fasta, control, genome, known_file) if path])
    runner = hetbench.Runner("motif_pb", variant=variant, device=device, threads=threads)
    if output_format == Format.starts:
        mutations = default_mutations(lengths[0]) if mutations is None else mutations
        check_length_and_mutations(lengths[0], mutations)
        peaks.check_centre(centre, lengths[0])
        records = peaks.trim_to_centre(Fasta.read(fasta, mask_lower_case=mask_lower_case), centre)
        problem = records.to_problem(lengths[0], mutations, strands)
        with _show_progress(runner) as progress:
            answer = runner.run(problem, progress)
        with hetbench.open_output(output) as stream:
            write_starts(stream, problem, answer, records.offsets)
        return
    with _show_progress(runner) as progress:
        findings = api.find_motifs(
            fasta,
            length,
            mutations,
            strands=strands,
            background=background,
            control=control,
            seed=seed,
            top=top,
            search_all=search_all,
            mask_lower_case=mask_lower_case,
            centre=centre,
            genome_coordinates=genome_coordinates,
            genome=genome,
            known=known,
            runner=runner,
            progress=progress,
        )
    if output or output_format != Format.table:  # a table on the terminal has these itself
        for note in summary.notes(findings):
            warn(note)
        if findings.stands_out is False:
            warn(summary.significance(findings))
    text = api.format_motifs(
        findings, output_format, sites=sites, all_motifs=all_motifs, closest_windows=closest_windows
    )
    with hetbench.open_output(output) as stream:
        stream.write(formats.to_bytes(text))
    if logo:
        api.save_logo(findings, logo)


@contextmanager
def _show_progress(runner: hetbench.Runner) -> Iterator[Callable[[float, float], None]]:
    def activity() -> str:  # the runner may fall back to another variant
        return f"searching with {runner.variant.name} on {runner.device.info.name}"

    with hetbench.show_progress(activity()) as progress:
        yield lambda done, total: progress(done, total, activity())


def _check_outputs(output: Path | None, logo: Path | None, inputs: list[Path]) -> None:
    if sum(str(path) == "-" for path in inputs) > 1:
        raise InputError("standard input cannot be both the sequences and another input")
    inputs = [Path("/dev/stdin") if str(path) == "-" else path for path in inputs]
    for path in filter(None, (output, logo)):
        hetbench.check_writable(path, *inputs)
        # A pipe does not say which file feeds it, so any file of sequences may be the input.
        if any(source.is_fifo() or source.is_socket() for source in inputs) and _is_fasta(path):
            raise InputError(
                f"{path}: holds sequences, and may be the piped input; name another output file"
            )
    if output and logo and output.resolve() == logo.resolve():
        raise InputError(f"{logo}: cannot be both the logo and the output")
    if logo:
        require_logomaker(logo)


def _is_fasta(path: Path) -> bool:
    try:
        return path.is_file() and any(record.letters for record in read_fasta(path))
    except InputError:
        return False
