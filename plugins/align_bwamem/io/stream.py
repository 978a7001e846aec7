"""The pipeline of `bench align`, which takes one batch at a time so that memory stays bounded.

While a batch is being aligned, one thread reads the next batch and another writes the output of the
previous one.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from align_bwamem import options
from align_bwamem.index.layout import Index
from align_bwamem.index.store import find_index
from align_bwamem.io import formats
from align_bwamem.io.reads import read_batches
from align_bwamem.io.text import contigs_of
from align_bwamem.postprocess.sam_settings import SamSettings, header
from align_bwamem.postprocess.sam_writer import SamWriter
from align_bwamem.problem import EXTEND, SMEMS, Reads, make_problem
from hetbench import Array, Runner, show_progress

Buffers = Sequence[Array]  # one batch's output, as byte arrays to be written in order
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


def align_file(
    runner: Runner, request: AlignRequest, index: Index | None = None
) -> Iterator[Buffers]:
    """Yield the SAM header, if the format is SAM, and then the output for each batch of reads."""
    # The first batch is parsed now, so that a bad file is refused before a slow index build.
    batches = compute_first_item(_read_ahead(read_batches(request.reads, request.batch_bases)))
    index = index or find_index(request.reference)
    align_batch, done = _batch_aligner(runner, index, request), 0
    if request.output_format == "sam":
        yield [np.frombuffer(header(index.genome.contigs, request.sam), np.uint8)]
    activity = f"{runner.variant.name} on {runner.device.info.name}, reads"
    with show_progress(activity) as progress:
        for batch in batches:
            yield align_batch(batch)
            done += batch.size
            progress(done, None)


def write_in_background(outputs: Iterable[Buffers], stream: BinaryIO) -> None:
    """Write each batch's output on another thread, while the next batch is being aligned."""

    def write(buffers: Buffers) -> None:
        stream.writelines(buffer.data for buffer in buffers)
        stream.flush()

    writer = ThreadPoolExecutor(1)
    pending: Future[None] = writer.submit(write, [])
    try:
        for buffers in outputs:
            pending.result()
            pending = writer.submit(write, buffers)
    except Exception:  # but not Ctrl-C, which must not wait for a stalled pipe
        writer.shutdown()
        raise
    pending.result()


def compute_first_item(items: Iterator[_Item]) -> Iterator[_Item]:
    """An iterator over the same items, whose first item has already been computed."""
    return itertools.chain(iter(list(itertools.islice(items, 1))), items)


def _read_ahead(batches: Iterator[Reads]) -> Iterator[Reads]:
    """Yield each batch while another thread reads the next one."""
    reader = ThreadPoolExecutor(1)
    pending = reader.submit(next, batches, None)
    while (batch := pending.result()) is not None:
        pending = reader.submit(next, batches, None)
        yield batch


def _batch_aligner(
    runner: Runner, index: Index, request: AlignRequest
) -> Callable[[Reads], Buffers]:
    """A function that runs the variant on a batch of reads, and formats the answer."""
    params = request.params
    if request.output_format == "smems":
        contigs, params = contigs_of(index.genome), {**params, **formats.SMEM_PARAMS}
        return lambda reads: [
            formats.smems_text(
                reads, contigs, runner.run(make_problem(index, reads, params, SMEMS))
            )
        ]
    if request.output_format == "chains":
        return lambda reads: [
            formats.chains_text(reads, runner.run(make_problem(index, reads, params)))
        ]
    writer = SamWriter(index.genome, params, request.sam)
    return lambda reads: writer.records(
        reads, runner.run(make_problem(index, reads, params, EXTEND)), runner.device
    )
