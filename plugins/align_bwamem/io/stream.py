"""The pipeline of `bench align`, which takes one batch at a time so that memory stays bounded.

While a batch is being aligned, one thread reads the next batch and another writes the output of the
previous one.
"""

import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from align_bwamem import options
from align_bwamem.index.files import index_paths
from align_bwamem.index.layout import Index
from align_bwamem.index.store import find_index, index_prefix
from align_bwamem.io import formats, pairs
from align_bwamem.io.read_ahead import read_ahead
from align_bwamem.io.reads import batches_of, read_chunks
from align_bwamem.io.text import contigs_of
from align_bwamem.postprocess.sam_settings import SamSettings, header
from align_bwamem.postprocess.sam_stage import align_to_sam
from align_bwamem.problem import SMEMS, Reads, make_problem
from align_bwamem.sam_problem import Layout, make_sam_problem, single_layout
from hetbench import (
    Array,
    HetbenchError,
    InputError,
    InputWarning,
    Runner,
    check_writable,
    open_output,
    show_progress,
)

_Item = TypeVar("_Item")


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
    estimate_bases: int = pairs.BASES_PER_THREAD  # of reads that share an estimate of insert size
    ignores_alt: bool = False  # -j
    is_quiet: bool = False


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


def align_into(runner: Runner, request: AlignRequest, output: Path | None) -> None:
    # Most bad input is refused before the first batch is ready, and so before any file is opened.
    outputs = compute_first_item(align_file(runner, request))
    with open_output(output) as stream:
        try:
            write_in_background(outputs, stream)
        except HetbenchError as error:
            if not output:
                error.args = (f"{error}; the output is incomplete",)
            raise


def align_file(
    runner: Runner, request: AlignRequest, index: Index | None = None
) -> Iterator[Array]:
    """Yield the SAM header, if the format is SAM, and then the output for each batch of reads."""
    # The first batch is parsed now, so that a bad file is refused before a slow index build.
    batches = compute_first_item(read_ahead(_batches(request)))
    index = index or find_index(request.reference, with_alt=not request.ignores_alt)
    align_batch, done = _batch_aligner(runner, index, request), 0
    if request.output_format == "sam":
        text = header(index.genome.contigs, request.sam, index.is_alt.tolist())
        yield np.frombuffer(text, np.uint8)
    activity = f"{runner.variant.name} on {runner.device.info.name}, reads"
    with nullcontext(lambda *_: None) if request.is_quiet else show_progress(activity) as progress:
        for reads, layout in batches:
            yield align_batch(reads, layout)
            done += reads.size
            progress(done, None)


def _batches(request: AlignRequest) -> Generator[tuple[Reads, Layout], None, None]:
    is_sam, done = request.output_format == "sam", 0
    read = partial(read_chunks, for_sam=is_sam, comments=is_sam and request.sam.read_comments)
    if request.mates or request.is_interleaved:
        chunks = (
            pairs.interleaved(request.reads, request.mates, read)
            if request.mates
            else read(request.reads)
        )
        yield from pairs.paired_batches(chunks, request.estimate_bases, request.batch_bases)
        return
    for reads in batches_of(read(request.reads), request.batch_bases):
        yield reads, single_layout(done, reads.size)
        done += reads.size


def write_in_background(outputs: Iterable[Array], stream: BinaryIO) -> None:
    """Write each batch's output on another thread, while the next batch is being aligned."""

    def write(text: Array) -> None:
        stream.write(text.data)
        stream.flush()

    writer = ThreadPoolExecutor(1)
    pending: Future[None] = writer.submit(stream.flush)
    try:
        for text in outputs:
            pending.result()
            pending = writer.submit(write, text)
    except Exception:  # but not Ctrl-C, which must not wait for a stalled pipe
        writer.shutdown()
        raise
    pending.result()


def compute_first_item(items: Iterator[_Item]) -> Iterator[_Item]:
    """An iterator over the same items, whose first item has already been computed."""
    return itertools.chain(iter(list(itertools.islice(items, 1))), items)


def _batch_aligner(
    runner: Runner, index: Index, request: AlignRequest
) -> Callable[[Reads, Layout], Array]:
    """A function that runs the variant on a batch of reads, and gives the answer as text."""
    params = request.params
    if request.output_format == "smems":
        contigs, params = contigs_of(index.genome), {**params, **formats.SMEM_PARAMS}
        return lambda reads, _: formats.smems_text(
            reads, contigs, runner.run(make_problem(index, reads, params, SMEMS))
        )
    if request.output_format == "chains":
        return lambda reads, _: formats.chains_text(
            reads, runner.run(make_problem(index, reads, params))
        )

    def to_sam(reads: Reads, layout: Layout) -> Array:
        problem = make_sam_problem(index, reads, layout, params, request.sam)
        if runner.variant.provider:  # an extension's variant need only find the regions
            return align_to_sam(problem, runner.device, lambda regions, _: runner.run(regions))[
                "sam"
            ]
        return runner.run(problem)["sam"]

    return to_sam
