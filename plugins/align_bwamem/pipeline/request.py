"""What `bench align` was asked to do, and what can be refused before any work starts."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from align_bwamem import options
from align_bwamem.index.names import index_paths, index_prefix
from align_bwamem.sam_settings import SamSettings
from hetbench import InputError, InputWarning, check_writable

BASES_PER_THREAD = 10_000_000  # in one of bwa's batches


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
    if not output:
        return
    prefix = index_prefix(request.reference)
    index_files = [*index_paths(prefix).values(), Path(f"{prefix}.alt")]
    check_writable(output, request.reference, *sources, *index_files, *other_inputs)
    if request.output_format == "sam" and output.suffix in (".bam", ".cram", ".gz"):
        message = f"{output}: will hold plain SAM text; to convert it, pipe into `samtools view -o`"
        warnings.warn(message, InputWarning, 2)
