"""What `bench align` was asked to do, and what can be refused before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from align_bwamem import options
from align_bwamem.index.names import index_paths, index_prefix
from align_bwamem.io.samtools import require_pysam
from align_bwamem.sam_settings import SamSettings
from hetbench import InputError, check_writable

BASES_PER_THREAD = 10_000_000  # in one of bwa's batches
CONTAINERS = {".bam": "BAM", ".cram": "CRAM"}
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


@dataclass(frozen=True)
class AlignRequest:
    """What `bench align` was asked to do."""

    reference: Path
    reads: Path
    output_format: str
    batch_bases: int
    params: Mapping[str, Any] = field(default_factory=lambda: options.DEFAULTS)
    sam: SamSettings = field(default_factory=SamSettings)
    mates: Path | None = None
    is_interleaved: bool = False  # -p
    estimate_bases: int = BASES_PER_THREAD  # of reads that share an estimate of insert size
    ignores_alt: bool = False  # -j
    is_quiet: bool = False
    threads: int | None = None
    sorts: bool = False
    marks_duplicates: bool = False  # only if it sorts

    def needs_samtools(self, output: Path | None) -> bool:
        return self.sorts or container_of(output) != "SAM"


def container_of(output: Path | None) -> str:
    """SAM, BAM or CRAM, as the output's name asks."""
    return CONTAINERS.get(output.suffix.lower(), "SAM") if output else "SAM"


def check_files(request: AlignRequest, output: Path | None, *other_inputs: Path) -> None:
    """Refuse at once what cannot be read as asked, and an output that would replace an input."""
    sources = [path for path in (request.reads, request.mates) if path]
    for path in (path for path in sources if str(path) != "-" and not path.exists()):
        if str(path).startswith(("<", "http:/", "https:/", "ftp:/")):
            raise InputError(
                f"{path}: commands are not run and URLs are not fetched; use the shell's process "
                "substitution, as in <(zcat reads.fq.gz) or <(curl URL)"
            )
        raise InputError(f"{path}: No such file or directory")
    if request.mates and request.is_interleaved:
        raise InputError(f"-p takes both ends from one file, so {request.mates} would be ignored")
    sources = [Path("/dev/stdin") if str(path) == "-" else path for path in sources]
    if (
        sources[1:]
        and sources[0].samefile(sources[1])
        and (str(request.reads) == "-" or not sources[0].is_file())
    ):
        raise InputError(f"{request.reads}: one stream cannot be both files; use -p")
    if request.needs_samtools(output):
        _check_for_samtools(request, output)
    if not output:
        return
    prefix = index_prefix(request.reference)
    index_files = [*index_paths(prefix).values(), Path(f"{prefix}.alt")]
    check_writable(output, request.reference, *sources, *index_files, *other_inputs)


def _check_for_samtools(request: AlignRequest, output: Path | None) -> None:
    container = container_of(output)
    purpose = "sorting" if container == "SAM" else f"{output}: writing {container}"
    if request.output_format != "sam":
        raise InputError(f"{purpose} is for alignments, not for --format {request.output_format}")
    if output and output.suffix.lower() in COMPRESSIONS:
        raise InputError(f"{output}: sorted output is compressed only as .bam or .cram")
    if container == "CRAM" and not request.reference.is_file():
        raise InputError(f"{purpose} needs the FASTA file {request.reference}, not only its index")
    require_pysam(purpose)
