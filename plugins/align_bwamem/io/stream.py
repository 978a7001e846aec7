"""Takes a file of reads through a variant, a batch at a time, so that memory stays bounded.

While one batch is computed, one thread reads the next and another writes the last.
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

Pieces = Sequence[Array]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Request:
    reference: Path
    reads: Path
    output_format: str
    batch_bases: int
    params: Mapping[str, Any] = field(default_factory=lambda: options.DEFAULTS)
    sam: SamSettings = field(default_factory=SamSettings)


def stream_text(runner: Runner, request: Request, index: Index | None = None) -> Iterator[Pieces]:
    """The bytes of SAM's header, if there is one, and then those of each batch."""
    # Bad reads are better found before an index is built than after.
    batches = started(_read_ahead(read_batches(request.reads, request.batch_bases)))
    index = index or find_index(request.reference)
    convert, done = _converter(runner, index, request), 0
    if request.output_format == "sam":
        yield [np.frombuffer(header(index.genome.contigs, request.sam), np.uint8)]
    activity = f"{runner.variant.name} on {runner.device.info.name}, reads"
    with show_progress(activity) as progress:
        for batch in batches:
            yield convert(batch)
            done += batch.size
            progress(done, None)


def write_behind(texts: Iterable[Pieces], stream: BinaryIO) -> None:
    """Write each text while the next is made."""

    def write(pieces: Pieces) -> None:
        stream.writelines(piece.data for piece in pieces)
        stream.flush()

    writer = ThreadPoolExecutor(1)
    pending: Future[None] = writer.submit(write, [])
    try:
        for pieces in texts:
            pending.result()
            pending = writer.submit(write, pieces)
    except Exception:  # but not Ctrl-C, which must not wait for a stalled pipe
        writer.shutdown()
        raise
    pending.result()


def started(items: Iterator[_Item]) -> Iterator[_Item]:
    """The same items, of which the first has been made."""
    return itertools.chain(iter(list(itertools.islice(items, 1))), items)


def _read_ahead(batches: Iterator[Reads]) -> Iterator[Reads]:
    reader = ThreadPoolExecutor(1)
    pending = reader.submit(next, batches, None)
    while (batch := pending.result()) is not None:
        pending = reader.submit(next, batches, None)
        yield batch


def _converter(runner: Runner, index: Index, request: Request) -> Callable[[Reads], Pieces]:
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
