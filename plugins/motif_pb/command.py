"""`bench motif`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, Option

import hetbench
from motif_pb import patterns
from motif_pb.problem import from_fasta, start_place

LINES_AT_A_TIME = 1 << 16


class Strands(StrEnum):
    both = "both"
    forward = "forward"


class Format(StrEnum):
    table = "table"
    starts = "starts"


def motif(
    fasta: Annotated[Path, Argument(metavar="FASTA", help="DNA or RNA, plain or compressed.")],
    length: Annotated[int, Option("-l", metavar="L", help="The motif's length, 1 to 32.")],
    mutations: Annotated[int, Option("-k", metavar="K", help="Mutations, 0 to L.")],
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest at hand.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="From `bench devices`.")] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="CPU threads. By default, all usable cores.")
    ] = None,
    strands: Annotated[Strands, Option(help="The strands to search.")] = Strands.both,
    output_format: Annotated[
        Format, Option("--format", help="The motif, or every start's result.")
    ] = Format.table,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Instead of standard output.")
    ] = None,
) -> None:
    """Find a motif by Pattern Branching, in up to 50 million bases and a million sequences."""
    if output:
        hetbench.check_writable(output, fasta)
    problem = from_fasta(fasta, length, mutations, strands)
    runner = hetbench.Runner("motif_pb", variant=variant, device=device, threads=threads)
    activity = f"searching with {runner.variant.name} on {runner.device.info.name}"
    with hetbench.show_progress(activity) as progress:
        answer = runner.run(problem, progress)
    with hetbench.open_output(output) as stream:
        if output_format is Format.starts:
            write_starts(stream, problem, answer)
        else:
            found, score = patterns.best(answer, length)
            stream.write(f"{'motif':{length}}  score\n{found:5}  {score:5}\n".encode())


def write_starts(stream: BinaryIO, problem: hetbench.Problem, answer: hetbench.Answer) -> None:
    for first in range(0, problem.items, LINES_AT_A_TIME):
        part = slice(first, first + LINES_AT_A_TIME)
        spelt = patterns.spell_all(answer["patterns"][part], problem.params["l"])
        columns = (*start_place(problem, part), spelt, answer["scores"][part])
        lines = zip(*(column.tolist() for column in columns), strict=True)
        stream.write(b"".join(b"%d\t%d\t%s\t%d\n" % line for line in lines))
