"""The `bench motif` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, Option

import hetbench
from hetbench import InputError
from motif_pb import api, patterns
from motif_pb.discovery import formats
from motif_pb.discovery.logo import require_logomaker
from motif_pb.discovery.settings import (
    DEFAULT_TOP,
    Background,
    Strands,
    default_mutations,
    parse_lengths,
)
from motif_pb.problem import from_fasta, locate_start, warn

LINES_PER_WRITE = 1 << 16


class Format(StrEnum):
    table = "table"
    meme = "meme"
    jaspar = "jaspar"
    bed = "bed"
    json = "json"
    starts = "starts"


def motif(
    fasta: Annotated[Path, Argument(metavar="FASTA", help="DNA or RNA, plain or compressed.")],
    length: Annotated[
        str, Option("-l", metavar="L", help="The motif's length, 1 to 32, or a range such as 8-16.")
    ],
    mutations: Annotated[
        int | None, Option("-k", metavar="K", help="Mutations, 0 to L. By default, about L/4.")
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest available.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="A name from `bench devices`.")] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="CPU threads. By default, all usable cores.")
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
        Background, Option(help="Rank against shuffles of the input, or by score alone.")
    ] = Background.shuffle,
    control: Annotated[
        Path | None, Option(metavar="FASTA", help="Use these sequences as the background.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The background's random seed.")] = 0,
    sites: Annotated[bool, Option("--sites", help="Also list each sequence's best site.")] = False,
    logo: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw sequence logos, as .png or .svg.")
    ] = None,
) -> None:
    """Find motifs by Pattern Branching, in up to 50 million bases and a million sequences."""
    lengths = parse_lengths(length)
    if output_format == Format.starts and (len(lengths) > 1 or control or logo):
        raise InputError("--format starts takes one length, and neither --control nor --logo")
    _check_outputs(output, logo, [fasta, control] if control else [fasta])
    runner = hetbench.Runner("motif_pb", variant=variant, device=device, threads=threads)
    activity = f"searching with {runner.variant.name} on {runner.device.info.name}"
    if output_format == Format.starts:
        mutations = default_mutations(lengths[0]) if mutations is None else mutations
        problem = from_fasta(fasta, lengths[0], mutations, strands)
        with hetbench.show_progress(activity) as progress:
            answer = runner.run(problem, progress)
        with hetbench.open_output(output) as stream:
            write_starts(stream, problem, answer)
        return
    with hetbench.show_progress(activity) as progress:
        findings = api.find_motifs(
            fasta,
            lengths,
            mutations,
            strands=strands,
            background=background,
            control=control,
            seed=seed,
            top=top,
            runner=runner,
            progress=progress,
        )
    if findings.stands_out is False and (output or output_format != Format.table):
        warn(formats.significance_summary(findings))
    with hetbench.open_output(output) as stream:
        stream.write(formats.to_bytes(api.format_motifs(findings, output_format, sites=sites)))
    if logo:
        api.save_logo(findings, logo)


def _check_outputs(output: Path | None, logo: Path | None, inputs: list[Path]) -> None:
    for path in filter(None, (output, logo)):
        hetbench.check_writable(path, *inputs)
    if output and logo and output.resolve() == logo.resolve():
        raise InputError(f"{logo}: cannot be both the logo and the output")
    if logo:
        require_logomaker(logo)


def write_starts(stream: BinaryIO, problem: hetbench.Problem, answer: hetbench.Answer) -> None:
    """Write `--format starts`: a line for each start, with its record, offset, pattern, score."""
    for first in range(0, problem.items, LINES_PER_WRITE):
        chunk = slice(first, first + LINES_PER_WRITE)
        decoded = patterns.decode_all(answer["patterns"][chunk], problem.params["l"])
        columns = (*locate_start(problem, chunk), decoded, answer["scores"][chunk])
        lines = zip(*(column.tolist() for column in columns), strict=True)
        stream.write(b"".join(b"%d\t%d\t%s\t%d\n" % line for line in lines))
