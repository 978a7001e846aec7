"""Paired reads: two files as one, and bwa's batches, each of which has its own insert sizes."""

import contextlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

import numpy as np

from align_bwamem.io.overlap import read_ahead
from align_bwamem.io.reads import concatenate_reads
from align_bwamem.io.text import name_and_comment
from align_bwamem.problem import Reads
from align_bwamem.sam_problem import FIRST_END, SECOND_END, SINGLE, Layout
from hetbench import Array, InputError
from hetbench.jit import bare, inline

BASES_PER_THREAD = 10_000_000  # in one of bwa's batches
# One process may write both files as pipes. It must not wait on one while we wait on the other,
# even if the reads of one file are many times as long.
CHUNKS_AHEAD = 16


def interleaved(
    reads: Path, mates: Path, read: Callable[[Path], Generator[Reads, None, None]]
) -> Generator[Reads, None, None]:
    """The chunks of both files, each parsed on a thread of its own, with the reads in turn."""
    paths, done = (reads, mates), 0
    with contextlib.ExitStack() as stack:
        sources = [
            stack.enter_context(contextlib.closing(read_ahead(read(path), CHUNKS_AHEAD)))
            for path in paths
        ]
        one, other = (next(source, None) for source in sources)
        while one is not None and other is not None:
            count = min(one.size, other.size)
            both = interleave(one.part(0, count), other.part(0, count))
            if (bad := _first_mismatch(both)) < count:
                names = " and ".join(
                    repr(re.split(r"\s", side.name(bad))[0]) for side in (one, other)
                )
                raise InputError(
                    f"{reads} and {mates}, record {done + bad + 1:,}: the names {names} differ"
                )
            yield both
            one, other = (
                side.part(count, side.size) if count < side.size else next(source, None)
                for side, source in zip((one, other), sources, strict=True)
            )
            done += count
    if one is not None or other is not None:
        shorter, longer = paths if one is None else paths[::-1]
        raise InputError(
            f"{shorter}: ends after {done:,} reads, but its mate file {longer} has more"
        )


def interleave(one: Reads, other: Reads) -> Reads:
    """A copy with the reads of two equally many in turn. If one lacks qualities, it gets zeros."""
    bases, letters = (
        sum(bounds[-1] - bounds[0] for bounds in pair)
        for pair in ((one.bounds, other.bounds), (one.name_bounds, other.name_bounds))
    )
    bounds, name_bounds = np.empty((2, 2 * one.size + 1), np.int64)
    codes, qualities = np.empty((2, bases), np.uint8)
    both = Reads(codes, bounds, np.empty(letters, np.uint8), name_bounds, qualities)
    _interleave(one, other, both)
    return both


def paired_batches(
    chunks: Iterable[Reads], estimate_bases: int, batch_bases: int
) -> Iterator[tuple[Reads, Layout]]:
    """Yield whole batches of bwa's, as many at a time as make about `batch_bases` bases.

    One of bwa's ends once it has `estimate_bases` bases and an even number of reads.
    """
    pending: list[Reads] = []
    bounds, count, bases, total, done = [0], 0, 0, 0, 0
    for chunk in chunks:
        first = 0
        while first < chunk.size:
            last = int(np.searchsorted(chunk.bounds, chunk.bounds[first] + estimate_bases - bases))
            last = max(last, first + 1)
            last = min(last + (count + last - first) % 2, chunk.size)
            pending.append(chunk.part(first, last))
            count, bases, first = (
                count + last - first,
                bases + chunk.bounds[last] - chunk.bounds[first],
                last,
            )
            if bases < estimate_bases or count % 2:
                continue
            bounds, total, bases = [*bounds, count], total + bases, 0
            if total >= batch_bases:
                yield with_layout(concatenate_reads(pending), np.array(bounds), done)
                pending, bounds, count, total, done = [], [0], 0, 0, done + count
    if pending:
        yield with_layout(concatenate_reads(pending), np.union1d(bounds, [count]), done)


def with_layout(reads: Reads, batch_bounds: Array, reads_before: int) -> tuple[Reads, Layout]:
    layout = Layout(np.empty(reads.size, np.uint8), np.empty(reads.size, np.int64), batch_bounds)
    _find_pairs(reads, layout, reads_before)
    return reads, layout


@bare
def _find_pairs(reads: Reads, layout: Layout, reads_before: int) -> None:
    """Neighbours of one name in a batch are a pair. As in bwa, single reads are numbered first."""
    for batch in range(len(layout.batch_bounds) - 1):
        first, end = layout.batch_bounds[batch], layout.batch_bounds[batch + 1]
        read, ordinal = first, reads_before + first
        while read < end:
            if read + 1 < end and _are_mates(reads, read):
                layout.ends[read], layout.ends[read + 1], read = FIRST_END, SECOND_END, read + 2
            else:
                layout.ends[read], layout.ordinals[read] = SINGLE, ordinal
                read, ordinal = read + 1, ordinal + 1
        ordinal -= ordinal % 2
        for read in range(first, end):
            if layout.ends[read] != SINGLE:
                layout.ordinals[read], ordinal = ordinal, ordinal + 1


@bare
def _first_mismatch(reads: Reads) -> int:
    pair = 0
    while 2 * pair < len(reads.bounds) - 1 and _are_mates(reads, 2 * pair):
        pair += 1
    return pair


@inline
def _are_mates(reads: Reads, read: int) -> bool:
    one, other = name_and_comment(reads, read)[0], name_and_comment(reads, read + 1)[0]
    are_equal = len(one) == len(other)
    for offset in range(len(one) if are_equal else 0):
        are_equal &= one[offset] == other[offset]
    return are_equal


@bare
def _interleave(one: Reads, other: Reads, both: Reads) -> None:
    both.bounds[0] = both.name_bounds[0] = 0
    for pair in range(len(one.bounds) - 1):
        _append(one, pair, both, 2 * pair)
        _append(other, pair, both, 2 * pair + 1)


@inline
def _append(reads: Reads, read: int, both: Reads, place: int) -> None:
    first, end, at = reads.bounds[read], reads.bounds[read + 1], both.bounds[place]
    both.bounds[place + 1] = _copy(reads.bases[first:end], both.bases, at)
    if len(reads.qualities):
        _copy(reads.qualities[first:end], both.qualities, at)
    else:
        both.qualities[at : at + end - first] = 0
    name = reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]]
    both.name_bounds[place + 1] = _copy(name, both.names, both.name_bounds[place])


@inline
def _copy(values: Array, out: Array, at: int) -> int:
    """Like `text.put`, but in a form that LLVM vectorises."""
    target = out[at:]
    for offset in range(len(values)):
        target[offset] = values[offset]
    return at + len(values)
