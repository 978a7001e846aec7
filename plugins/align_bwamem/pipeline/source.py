"""Where `bench align`'s batches come from: one file of reads, or two side by side."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from align_bwamem.io import pairs
from align_bwamem.io.batches import Pieces, paired_batches, single_batches
from align_bwamem.io.inflating import Cores
from align_bwamem.io.overlap import read_ahead
from align_bwamem.io.profile import Profile
from align_bwamem.io.reads import Unaligned, read_chunks
from align_bwamem.pipeline.request import AlignRequest
from hetbench import (
    usable_threads,
)


class Batches(NamedTuple):
    pieces: Iterator[Pieces]
    unaligned: Sequence[Unaligned]  # for each file of reads that is BAM, CRAM or SAM
    expected_bases: int | None
    longest_read: int  # of the first batch


def started_batches(
    request: AlignRequest, profile: Profile, uses_gpu: Callable[[], bool] = lambda: False
) -> Batches:
    """The first batch is parsed now, so that a bad file is refused before a slow index build."""
    unaligned: list[Unaligned] = []
    cores = Cores(usable_threads(request.threads), 2 if request.mates else 1, uses_gpu)
    pieces = _batches(request, unaligned, cores, profile)
    first = next(pieces, Pieces([], 0, is_last=True))
    whole = itertools.chain(iter([first] if first.pieces else []), pieces)
    return Batches(whole, unaligned, _expected_bases(request, first), first.longest_read)


def _expected_bases(request: AlignRequest, first: Pieces) -> int | None:
    """A file has about a base for each byte: 0.4 if it is plain FASTQ, and 2 if that is gzip."""
    if first.is_last:
        return first.bases
    paths = [path for path in (request.reads, request.mates) if path]
    if any(str(path) == "-" or not path.is_file() for path in paths):
        return None
    return max(first.bases, sum(path.stat().st_size for path in paths))


def _batches(
    request: AlignRequest, unaligned: list[Unaligned], cores: Cores, profile: Profile
) -> Generator[Pieces, None, None]:
    """This fills in `unaligned` before the first batch."""
    is_sam = request.output_format == "sam"
    read = functools.partial(
        read_chunks,
        for_sam=is_sam,
        comments=is_sam and request.sam.read_comments,
        keeps_read_groups=not request.sam.read_group,
        on_unaligned=unaligned.append,
        cores=cores,
        profile=profile,
    )
    if request.mates:
        chunks = pairs.side_by_side(request.reads, request.mates, read, profile)
    else:
        source = read_ahead(read(request.reads), pairs.CHUNKS_AHEAD)
        first = iter(list(itertools.islice(source, 1)))  # reading it fills in `unaligned`
        reads = itertools.chain(first, source)
        if not (request.is_interleaved or unaligned):
            yield from single_batches(reads, request.batch_bases)
            return
        chunks = ((chunk,) for chunk in reads)
    yield from paired_batches(chunks, request.estimate_bases, request.batch_bases)
