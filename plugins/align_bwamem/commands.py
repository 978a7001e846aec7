"""`bench index`, `bench align` and `bench compile`."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import hetbench
from align_bwamem import bwa_link, options
from align_bwamem import sam_settings as sam

# Each batch costs the same Python time, during which all threads wait for the GIL. So a batch grows
# with the threads, up to a size that fills a GPU.
BATCH_BASES, BATCH_BASES_PER_THREAD, MAX_BATCH_BASES = 16_000_000, 3_000_000, 64_000_000

SAM_DEFAULTS = sam.SamSettings()

Reference = Annotated[Path, Argument(metavar="REFERENCE", help="FASTA, plain or compressed.")]


class Format(StrEnum):
    sam = "sam"
    chains = "chains"
    smems = "smems"


class Method(StrEnum):
    is_ = "is"
    bwtsw = "bwtsw"
    rb2 = "rb2"


def _parser(
    name: str, kind: type, minimum: int | None = None, maximum: int | None = None
) -> Callable[[object], Any]:
    def parse(value: object) -> Any:
        try:
            number = hetbench.Parameter(f"-{name}", kind, minimum=minimum, maximum=maximum)
            return options.parse_plain(number, str(value))
        except hetbench.InputError as error:
            raise BadParameter(str(error).removeprefix(f"-{name} ")) from None

    return parse


def _number(letter: str, summary: str, minimum: int = 0, maximum: int = options.MAX_INTEGER) -> Any:
    return Option(
        f"-{letter}", metavar="N", parser=_parser(letter, int, minimum, maximum), help=summary
    )


def _bwa_option(name: str) -> Any:
    """The command-line option for one of `options.PARAMETERS`."""
    parameter = next(known for known in options.PARAMETERS if known.name == name)
    default = {**options.DEFAULTS, **options.OPTIONAL}[name]
    default = f"{default} × A" if name in options.SCALED_BY_MATCH_SCORE else f"{default}"
    summary = f"{parameter.summary[0].upper()}{parameter.summary[1:]} [{default}]."
    metavar = "X" if parameter.type is float else "N"
    return Option(f"-{name}", metavar=metavar, parser=_parser(name, parameter.type), help=summary)


def compile_all() -> None:
    """Compile the aligner's CPU code for every user of this installation."""
    from align_bwamem.pipeline.rehearsal import rehearse
    from hetbench.jit import compile_for_all_users

    print("compiling, which takes a few minutes", file=sys.stderr)
    print(f"the code is in {compile_for_all_users(rehearse)}", file=sys.stderr)


def index(
    reference: Reference,
    prefix: Annotated[
        str | None, Option("-p", metavar="PREFIX", help="How the files' names begin [REFERENCE].")
    ] = None,
    with_64: Annotated[
        bool, Option("-6", help="Without -p, name the files REFERENCE.64.*.")
    ] = False,
    method: Annotated[
        Method | None, Option("-a", help="Ignored: bwa's methods give equal files.")
    ] = None,
    block_size: Annotated[str | None, Option("-b", metavar="N", help="Ignored, likewise.")] = None,
    threads: Annotated[
        int | None,
        Option(
            "-t",
            "--threads",
            metavar="N",
            parser=_parser("t", int, 1),
            help="By default, all cores.",
        ),
    ] = None,
) -> None:
    """Write bwa's five index files beside a reference."""
    from align_bwamem.index.store import index_reference

    if prefix and prefix.endswith(("/", "/.")):  # `Path` would drop that, and write beside it
        example = Path(prefix, "genome")
        raise hetbench.InputError(f"-p {prefix}: names a folder; add a name, as in -p {example}")
    default = f"{reference}.64" if with_64 else reference
    index_reference(reference, Path(prefix or default), threads)


def align(
    reference: Reference,
    reads: Annotated[
        Path, Argument(metavar="READS", help="FASTQ, FASTA, or unaligned BAM or CRAM; - for stdin.")
    ],
    mates: Annotated[
        Path | None, Argument(metavar="MATES", help="The second ends of pairs.")
    ] = None,
    output_format: Annotated[
        Format, Option("--format", help="SAM, the kept chains, or the text of `bwa fastmap`.")
    ] = Format.sam,
    output: Annotated[
        Path | None,
        Option(
            "-o",
            "-f",
            "--output",
            metavar="FILE",
            help="Write here, not to standard output. A name may end in .bam, .cram or .gz.",
        ),
    ] = None,
    sorts: Annotated[
        bool, Option("--sort", help="Sort by position, and index a BAM or CRAM file.")
    ] = False,
    marks_duplicates: Annotated[
        bool, Option("--mark-duplicates", help="Sort, and mark duplicates as samtools does.")
    ] = False,
    variant: Annotated[
        str | None, Option(metavar="V", help="By default, the fastest available.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="From `bench devices`.")] = None,
    threads: Annotated[
        int | None,
        Option(
            "-t",
            "--threads",
            metavar="N",
            parser=_parser("t", int),
            help="By default, all cores. See -K.",
        ),
    ] = None,
    batch_bases: Annotated[
        int | None, Option(metavar="N", min=1, max=2**40, help="Bases of reads per batch.")
    ] = None,
    shows_profile: Annotated[
        bool, Option("--profile", help="Print how the time divides among the stages.")
    ] = False,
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
        _number(
            "T", f"Minimum score to print [{SAM_DEFAULTS.min_score} × A].", -options.MAX_INTEGER
        ),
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
    reseed_occurrences: Annotated[int | None, _bwa_option("s")] = None,
    max_gap: Annotated[int | None, _bwa_option("G")] = None,
    max_contested: Annotated[int | None, _bwa_option("N")] = None,
    overlap_fraction: Annotated[float | None, _bwa_option("X")] = None,
    preset: Annotated[
        str | None, Option("-x", metavar="NAME", help=f"A preset: {', '.join(options.PRESETS)}.")
    ] = None,
    is_interleaved: Annotated[bool, Option("-p", help="Neighbours of one name are pairs.")] = False,
    estimate_bases: Annotated[
        int | None,
        _number(
            "K",
            "Bases per estimate of insert size [10,000,000 × -t, if given].",
            -options.MAX_INTEGER,
        ),
    ] = None,
    insert_size: Annotated[
        str | None,
        Option("-I", metavar="MEAN[,SD[,MAX[,MIN]]]", help="Insert size, not estimated."),
    ] = None,
    unpaired_penalty: Annotated[
        int | None,
        _number(
            "U",
            f"Penalty for an unpaired pair [{SAM_DEFAULTS.unpaired_penalty} × A].",
            0,
            options.MAX_VALUE,
        ),
    ] = None,
    max_anchors: Annotated[
        int, _number("m", "Hits of an end to rescue its mate from.")
    ] = SAM_DEFAULTS.max_anchors,
    skips_rescue: Annotated[bool, Option("-S", help="Skip mate rescue.")] = False,
    skips_pairing: Annotated[bool, Option("-P", help="Skip pairing.")] = False,
    primary_is_leftmost: Annotated[
        bool, Option("-5", help="A split read's 5' part is its primary.")
    ] = False,
    keeps_mapq: Annotated[bool, Option("-q", help="Do not cap supplementary MAPQ.")] = False,
    mapq_length: Annotated[
        int, _number("Q", "Scale MAPQ down from this length on.", -options.MAX_INTEGER)
    ] = SAM_DEFAULTS.mapq_length,
    max_alternatives: Annotated[
        str, Option("-h", metavar="N[,N]", help="Most hits in XA; and with one on an ALT contig.")
    ] = "{},{}".format(*SAM_DEFAULTS.max_alternatives),
    bwa_version: Annotated[
        str | None,
        Option(
            metavar="V", help=f"Give the output of bwa {' or '.join(bwa_link.VERSIONS)} [0.7.17]."
        ),
    ] = None,
    lists_scores: Annotated[
        bool, Option("-u", help="Give XB, which is XA with scores and MAPQ. Needs 0.7.19.")
    ] = False,
    alternative_share: Annotated[
        float | None,
        Option(
            "-z",
            metavar="X",
            parser=_parser("z", float, 0, 1000),
            help=f"Share of the best score for XA [{SAM_DEFAULTS.alternative_share}]. Likewise.",
        ),
    ] = None,
    headers: Annotated[
        list[str] | None, Option("-H", metavar="LINE|FILE", help="Add to the header. Repeatable.")
    ] = None,
    read_comments: Annotated[bool, Option("-C", help="Append each read's comment.")] = False,
    contig_comments: Annotated[bool, Option("-V", help="Give the contig's comment as XR.")] = False,
    verbosity: Annotated[int, Option("-v", metavar="N", help="Below 3, show no progress.")] = 3,
    one_io_thread: Annotated[bool, Option("-1", help="Ignored: it changes no output.")] = False,
) -> None:
    """Align single or paired reads of up to a million bases, exactly as bwa mem does."""
    from align_bwamem.pipeline.launch import launch
    from align_bwamem.pipeline.request import BASES_PER_THREAD, AlignRequest, check_files

    given = {
        "k": min_seed_length,
        "w": band,
        "d": z_drop,
        "r": reseed_factor,
        "y": round3_occurrences,
        "c": max_occurrences,
        "D": drop_ratio,
        "W": min_chain_weight,
        "A": match,
        "B": mismatch,
        "O": gap_open,
        "E": gap_extend,
        "L": clipping,
        "s": reseed_occurrences,
        "G": max_gap,
        "N": max_contested,
        "X": overlap_fraction,
        "x": preset,
    }
    params, scale = options.from_command_line(given), options.default_scale(given)
    if unpaired_penalty is None:
        unpaired_penalty = SAM_DEFAULTS.unpaired_penalty * scale
    settings = sam.SamSettings(
        min_score=SAM_DEFAULTS.min_score * scale if min_score is None else min_score,
        print_secondaries=print_all,
        supplementary_as_secondary=as_secondary,
        soft_clip_supplementary=soft_clips,
        read_group="" if read_group is None else sam.read_group_line(read_group),
        keeps_mapq=keeps_mapq,
        primary_is_leftmost=primary_is_leftmost,
        mapq_length=mapq_length,
        max_alternatives=options.parse_pair("-h", max_alternatives, 0, options.MAX_INTEGER),
        unpaired_penalty=unpaired_penalty,
        max_anchors=0 if skips_rescue else max_anchors,
        skips_pairing=skips_pairing,
        insert_size=None if insert_size is None else sam.given_insert_size(insert_size),
        read_comments=read_comments,
        contig_comments=contig_comments,
        header_lines=sam.header_lines(headers or ()),
        bwa_version=bwa_link.chosen_version(bwa_version),
        lists_scores=lists_scores,
    )
    if alternative_share is not None:
        settings = settings._replace(alternative_share=alternative_share)
    if (lists_scores or alternative_share is not None) and not settings.is_modern:
        raise hetbench.InputError(
            "bwa 0.7.17 has no -u or -z; add --bwa-version 0.7.19, or set "
            f"{bwa_link.VERSION_VARIABLE}=0.7.19"
        )
    threads = None if threads is None else max(threads, 1)
    if estimate_bases is None or estimate_bases <= 0:  # as in bwa
        estimate_bases = BASES_PER_THREAD * (threads or 1)
    for_threads = BATCH_BASES_PER_THREAD * (threads or hetbench.usable_cores())
    batch_bases = batch_bases or min(max(for_threads, BATCH_BASES), MAX_BATCH_BASES)
    request = AlignRequest(
        reference,
        reads,
        output_format,
        batch_bases,
        params=params,
        sam=settings,
        mates=mates,
        is_interleaved=is_interleaved,
        estimate_bases=estimate_bases,
        ignores_alt=ignore_alt,
        is_quiet=verbosity < 3,
        threads=threads,
        sorts=sorts or marks_duplicates,
        marks_duplicates=marks_duplicates,
    )
    output = None if str(output) == "-" else output
    header_files = [Path(value) for value in headers or () if not value.startswith("@")]
    check_files(request, output, *header_files)
    launch(request, output, variant, device, shows_profile)
