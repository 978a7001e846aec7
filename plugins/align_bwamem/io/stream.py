"""The pipeline of `bench align`, which takes a few batches at a time so that memory stays bounded.

While the device has one batch, the CPU's threads turn the previous one into SAM, one more thread
reads the next, and another writes.
"""

import itertools
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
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
from align_bwamem.io.overlap import overlapped, read_ahead
from align_bwamem.io.reads import batches_of, read_chunks
from align_bwamem.io.text import contigs_of
from align_bwamem.postprocess.sam_settings import SamSettings, header
from align_bwamem.postprocess.sam_stage import sam_steps
from align_bwamem.postprocess.slices import Workers
from align_bwamem.problem import SMEMS, Reads, make_problem
from align_bwamem.sam_problem import Layout, make_sam_problem, single_layout
from hetbench import (
    Array,
    Device,
    HetbenchError,
    InputError,
    InputWarning,
    Runner,
    check_writable,
    open_output,
    show_progress,
)

Texts = Sequence[Array]  # pieces of output, as byte arrays to be written in order
Steps = Iterator[
    tuple[int, Texts] | None
]  # of a batch. The last gives its reads' number and output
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
) -> Iterator[Texts]:
    """Yield the SAM header, if the format is SAM, and then the output for each batch of reads."""
    # The first batch is parsed now, so that a bad file is refused before a slow index build.
    batches = compute_first_item(read_ahead(_batches(request)))
    index = index or find_index(request.reference, with_alt=not request.ignores_alt)
    align_batch = partial(_align_batch, runner, _workers(runner.device), index, request)
    if request.output_format == "sam":
        text = header(index.genome.contigs, request.sam, index.is_alt.tolist())
        yield [np.frombuffer(text, np.uint8)]
    activity = f"{runner.variant.name} on {runner.device.info.name}, reads"
    with nullcontext(lambda *_: None) if request.is_quiet else show_progress(activity) as progress:
        done = 0
        for count, texts in overlapped(itertools.starmap(align_batch, batches)):
            yield texts
            done += count
            progress(done, None)


def _batches(request: AlignRequest) -> Generator[tuple[Reads, Layout], None, None]:
    is_sam, done = request.output_format == "sam", 0
    read = partial(read_chunks, for_sam=is_sam, comments=is_sam and request.sam.read_comments)
    if request.mates or request.is_interleaved:
        chunks = (
            read_ahead(pairs.interleaved(request.reads, request.mates, read), 2)
            if request.mates
            else read(request.reads)
        )
        yield from pairs.paired_batches(chunks, request.estimate_bases, request.batch_bases)
        return
    for reads in batches_of(read(request.reads), request.batch_bases):
        yield reads, single_layout(done, reads.size)
        done += reads.size


def write_in_background(outputs: Iterable[Texts], stream: BinaryIO) -> None:
    """Write each batch's output on another thread, while the next batch is being aligned."""

    def write(texts: Texts) -> None:
        stream.writelines(text.data for text in texts)
        stream.flush()

    writer = ThreadPoolExecutor(1)
    pending: Future[None] = writer.submit(stream.flush)
    try:
        for texts in outputs:
            pending.result()
            pending = writer.submit(write, texts)
    except Exception:  # but not Ctrl-C, which must not wait for a stalled pipe
        writer.shutdown()
        raise
    pending.result()


def compute_first_item(items: Iterator[_Item]) -> Iterator[_Item]:
    """An iterator over the same items, whose first item has already been computed."""
    return itertools.chain(iter(list(itertools.islice(items, 1))), items)


def _workers(device: Device) -> Workers:
    """A GPU's own threads copy its uploads, which must not queue behind the previous batch.

    The threads that read and that drive a GPU set the pace, so they get a quarter of the cores.
    """
    if not device.info.is_gpu:
        return Workers(device.threads, device.map)
    threads = device.threads - device.threads // 4
    return Workers(threads, ThreadPoolExecutor(threads).map)


def _align_batch(
    runner: Runner,
    workers: Workers,
    index: Index,
    request: AlignRequest,
    reads: Reads,
    layout: Layout,
) -> Steps:
    params, variant = request.params, runner.variant
    if request.output_format == "smems":
        answer = runner.run(make_problem(index, reads, {**params, **formats.SMEM_PARAMS}, SMEMS))
        yield reads.size, [formats.smems_text(reads, contigs_of(index.genome), answer)]
    elif request.output_format == "chains":
        yield (
            reads.size,
            [formats.chains_text(reads, runner.run(make_problem(index, reads, params)))],
        )
    else:
        problem = make_sam_problem(index, reads, layout, params, request.sam)
        if variant.name == "reference":
            yield reads.size, [runner.run(problem)["sam"]]
            return
        # An extension's variant need only find the regions.
        runs_searches = variant.backend != "cpu" and not variant.provider
        for parts in sam_steps(problem, workers, runner.run, runs_searches):
            yield None if parts is None else (reads.size, [part.text for part in parts])
