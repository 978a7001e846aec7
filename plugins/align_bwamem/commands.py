"""`bench index` and `bench align`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hetbench
from align_bwamem import options

BATCH_BASES = 16_000_000

Reference = Annotated[Path, Argument(metavar="REFERENCE", help="FASTA, plain or compressed.")]


class Format(StrEnum):
    sam = "sam"
    chains = "chains"
    smems = "smems"


def _bwa_option(name: str) -> Any:
    """The command-line option for one of `options.PARAMETERS`."""
    parameter = next(known for known in options.PARAMETERS if known.name == name)
    default = f"{options.DEFAULTS[name]}{' × A' * (name in options.SCALED_BY_MATCH_SCORE)}"
    summary = f"{parameter.summary[0].upper()}{parameter.summary[1:]} [{default}]."
    return Option(f"-{name}", metavar="X" if parameter.type is float else "N", help=summary)


def index(reference: Reference) -> None:
    """Write bwa's five index files beside a reference."""
    from align_bwamem.index.store import index_reference

    index_reference(reference)


def align(
    reference: Reference,
    reads: Annotated[
        Path, Argument(metavar="READS", help="FASTQ or FASTA, plain or compressed; - for stdin.")
    ],
    mates: Annotated[
        Path | None, Argument(metavar="MATES", help="Not supported: reads must be single-end.")
    ] = None,
    output_format: Annotated[
        Format, Option("--format", help="SAM, the kept chains, or the text of `bwa fastmap`.")
    ] = Format.sam,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest available.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="From `bench devices`.")] = None,
    threads: Annotated[
        int | None, Option("-t", "--threads", metavar="N", min=1, help="By default, all cores.")
    ] = None,
    batch_bases: Annotated[
        int, Option(metavar="N", min=1, max=2**40, help="Bases of reads per batch.")
    ] = BATCH_BASES,
    min_seed_length: Annotated[int | None, _bwa_option("k")] = None,
    band: Annotated[int | None, _bwa_option("w")] = None,
    z_drop: Annotated[int | None, _bwa_option("d")] = None,
    reseed_factor: Annotated[float | None, _bwa_option("r")] = None,
    round3_occurrences: Annotated[int | None, _bwa_option("y")] = None,
    max_occurrences: Annotated[int | None, _bwa_option("c")] = None,
    drop_ratio: Annotated[float | None, _bwa_option("D")] = None,
    min_chain_weight: Annotated[int | None, _bwa_option("W")] = None,
    match: Annotated[int | None, _bwa_option("A")] = None,
    mismatch: Annotated[int | None, _bwa_option("B")] = None,
    gap_open: Annotated[str | None, _bwa_option("O")] = None,
    gap_extend: Annotated[str | None, _bwa_option("E")] = None,
    clipping: Annotated[str | None, _bwa_option("L")] = None,
    min_score: Annotated[
        int | None,
        Option("-T", min=0, max=2**31 - 1, metavar="N", help="Minimum score to print [30 × A]."),
    ] = None,
    read_group: Annotated[
        str | None, Option("-R", metavar="LINE", help=r"Read group, as in '@RG\tID:run1\tSM:x'.")
    ] = None,
    as_secondary: Annotated[
        bool, Option("-M", help="Flag supplementary hits as secondary.")
    ] = False,
    soft_clips: Annotated[bool, Option("-Y", help="Soft-clip supplementary hits.")] = False,
    print_all: Annotated[bool, Option("-a", help="Print secondary alignments too.")] = False,
    ignore_alt: Annotated[bool, Option("-j", help="Ignore a .alt file beside the index.")] = False,
) -> None:
    """Align single-end reads of up to a million bases, exactly as bwa mem 0.7.17 does."""
    from align_bwamem.index.files import index_paths
    from align_bwamem.io.stream import (
        AlignRequest,
        align_file,
        compute_first_item,
        write_in_background,
    )
    from align_bwamem.postprocess.sam_settings import MIN_SCORE, SamSettings, read_group_line

    _refuse_unsupported(reference, mates, ignore_alt or output_format == Format.smems)
    params = options.from_command_line(
        {"k": min_seed_length, "w": band, "d": z_drop, "r": reseed_factor, "y": round3_occurrences}
        | {"c": max_occurrences, "D": drop_ratio, "W": min_chain_weight, "A": match, "B": mismatch}
        | {"O": gap_open, "E": gap_extend, "L": clipping}
    )
    sam_settings = SamSettings(
        min_score=MIN_SCORE * params["A"] if min_score is None else min_score,
        print_secondaries=print_all,
        supplementary_as_secondary=as_secondary,
        soft_clip_supplementary=soft_clips,
        read_group="" if read_group is None else read_group_line(read_group),
    )
    if output:
        source = Path("/dev/stdin") if str(reads) == "-" else reads
        hetbench.check_writable(output, reference, source, *index_paths(reference).values())
    runner = hetbench.Runner("align_bwamem", variant=variant, device=device, threads=threads)
    request = AlignRequest(reference, reads, output_format, batch_bases, params, sam_settings)
    # Most bad input is refused before the first batch is ready, and so before any file is opened.
    outputs = compute_first_item(align_file(runner, request))
    with hetbench.open_output(output) as stream:
        try:
            write_in_background(outputs, stream)
        except hetbench.HetbenchError as error:
            if not output:
                error.args = (f"{error}; the output is incomplete",)
            raise


def _refuse_unsupported(reference: Path, mates: Path | None, ignore_alt: bool) -> None:
    if mates:
        raise hetbench.InputError(
            f"{mates}: paired reads are not supported; give one reads file, or use `bwa mem`"
        )
    alt = Path(f"{reference}.alt")
    if alt.exists() and not ignore_alt:
        raise hetbench.InputError(
            f"{alt}: ALT-aware mapping is not supported, so the output would differ from bwa's; "
            "give -j to treat all contigs alike, as `bwa mem -j` does"
        )
