"""`bench index` and `bench align`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hetbench
from align_bwamem.options import DEFAULTS, PARAMETERS

BATCH_BASES = 16_000_000

Reference = Annotated[Path, Argument(metavar="REFERENCE", help="FASTA, plain or compressed.")]
_HELP = {parameter.name: f"{parameter.summary}." for parameter in PARAMETERS}


class Format(StrEnum):
    chains = "chains"
    smems = "smems"


def index(reference: Reference) -> None:
    """Write bwa's five index files beside a reference."""
    from align_bwamem.index.store import index_reference

    index_reference(reference)


def align(
    reference: Reference,
    reads: Annotated[
        Path, Argument(metavar="READS", help="FASTQ or FASTA, plain or compressed; - for stdin.")
    ],
    output_format: Annotated[
        Format, Option("--format", help="Surviving chains, or the text of `bwa fastmap`.")
    ],
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Instead of standard output.")
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest at hand.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="From `bench devices`.")] = None,
    threads: Annotated[
        int | None, Option("-t", "--threads", metavar="N", min=1, help="By default, all cores.")
    ] = None,
    batch_bases: Annotated[
        int, Option(metavar="N", min=1, max=2**40, help="Bases of reads in memory at a time.")
    ] = BATCH_BASES,
    shortest_seed: Annotated[int, Option("-k", help=_HELP["k"])] = DEFAULTS["k"],
    reseed_factor: Annotated[float, Option("-r", help=_HELP["r"])] = DEFAULTS["r"],
    round3_occurrences: Annotated[int, Option("-y", help=_HELP["y"])] = DEFAULTS["y"],
    most_located: Annotated[int, Option("-c", help=_HELP["c"])] = DEFAULTS["c"],
    band: Annotated[int, Option("-w", help=_HELP["w"])] = DEFAULTS["w"],
    drop_ratio: Annotated[float, Option("-D", help=_HELP["D"])] = DEFAULTS["D"],
    least_weight: Annotated[int, Option("-W", help=_HELP["W"])] = DEFAULTS["W"],
) -> None:
    """Seed and chain reads of up to a million bases, exactly as bwa mem 0.7.17 does."""
    from align_bwamem.index.files import index_paths
    from align_bwamem.stream import stream_text

    values = (shortest_seed, reseed_factor, round3_occurrences, most_located, band, drop_ratio)
    given = zip(PARAMETERS, (*values, least_weight), strict=True)
    params = {parameter.name: parameter.parse(value) for parameter, value in given}
    if output:
        source = Path("/dev/stdin") if str(reads) == "-" else reads
        hetbench.check_writable(output, reference, source, *index_paths(reference).values())
    runner = hetbench.Runner("align_bwamem", variant=variant, device=device, threads=threads)
    texts = stream_text(runner, reference, reads, params, output_format, batch_bases)
    has_begun = False
    with hetbench.open_output(output) as stream:
        try:
            for text in texts:
                stream.write(text.data)
                has_begun = True
        except hetbench.HetbenchError as error:
            if has_begun and not output:
                error.args = (f"{error}; the output is incomplete",)
            raise
