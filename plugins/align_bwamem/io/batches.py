"""Divides parsed chunks of reads among batches, and then copies each batch's reads together.

The first step only looks at bounds, so one thread keeps up with it. Any threads do the second.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from align_bwamem.io.convert import COPY, convert
from align_bwamem.problem import Reads
from hetbench import Array
from hetbench.jit import bare, inline

# Each read counts for this many extra bases, so that a batch of empty reads is bounded too.
READ_OVERHEAD = 16
# Consecutive reads of one file, or equally many of each of two, which are taken in turn.
Piece = tuple[Reads, ...]


class Pieces(NamedTuple):
    """A batch whose reads have not been copied together yet."""

    pieces: list[Piece]
    reads_before: int
    batch_bounds: Array | None = None  # as in `Layout`, if there may be pairs
    is_last: bool = False  # known to be so

    @property
    def bases(self) -> int:
        return sum(int(_sizes(side)[1]) for side in itertools.chain(*self.pieces))

    @property
    def longest_read(self) -> int:
        sides = itertools.chain(*self.pieces)
        return max((int(np.diff(side.bounds).max(initial=0)) for side in sides), default=0)


def single_batches(chunks: Iterable[Reads], batch_bases: int) -> Iterator[Pieces]:
    """The same reads, in batches of about `batch_bases` bases."""
    pending: list[Piece] = []
    remaining, done, count = batch_bases, 0, 0
    for chunk in chunks:
        weight, first = chunk.bounds + READ_OVERHEAD * np.arange(chunk.size + 1), 0
        while first < chunk.size:
            last = min(int(np.searchsorted(weight, weight[first] + remaining)), chunk.size)
            pending.append((chunk.part(first, last),))
            remaining, count = remaining - (weight[last] - weight[first]), count + last - first
            first = last
            if remaining <= 0:
                yield Pieces(pending, done)
                pending, remaining, done = [], batch_bases, count
    if pending:
        yield Pieces(pending, done, is_last=True)


def paired_batches(
    chunks: Iterable[Piece], estimate_bases: int, batch_bases: int
) -> Iterator[Pieces]:
    """Yield whole batches of bwa's, as many at a time as make about `batch_bases` bases.

    One of bwa's ends once it has `estimate_bases` bases and an even number of reads.
    """
    pending: list[Piece] = []
    bounds, count, bases, total, done = [0], 0, 0, 0, 0
    for sides in chunks:
        first, size = 0, sides[0].size
        ends = sides[0].bounds + sides[1].bounds if sides[1:] else sides[0].bounds
        while first < size:
            last = max(int(np.searchsorted(ends, ends[first] + estimate_bases - bases)), first + 1)
            last = min(last + (count + (last - first) * len(sides)) % 2, size)
            pending.append(tuple(side.part(first, last) for side in sides))
            count, bases = count + (last - first) * len(sides), bases + ends[last] - ends[first]
            first = last
            if bases < estimate_bases or count % 2:
                continue
            bounds, total, bases = [*bounds, count], total + bases, 0
            if total >= batch_bases:
                yield Pieces(pending, done, np.array(bounds))
                pending, bounds, count, total, done = [], [0], 0, 0, done + count
    if pending:
        yield Pieces(pending, done, np.union1d(bounds, [count]), is_last=True)


def joined(pieces: Sequence[Piece], map_: Callable[..., Iterable[Any]] = map) -> Reads:
    """A copy of the pieces' reads. If only some have qualities, the others get zeros."""
    sizes = [(0, 0, 0), *(np.sum([_sizes(side) for side in piece], axis=0) for piece in pieces)]
    firsts, bases, letters = np.cumsum(sizes, axis=0).T
    has_qualities = any(len(side.qualities) for side in itertools.chain(*pieces))
    whole = Reads(
        np.empty(bases[-1], np.uint8),
        np.empty(firsts[-1] + 1, np.int64),
        np.empty(letters[-1], np.uint8),
        np.empty(firsts[-1] + 1, np.int64),
        np.empty(bases[-1] if has_qualities else 0, np.uint8),
    )
    whole.bounds[firsts], whole.name_bounds[firsts] = bases, letters

    def copy(number: int) -> None:
        piece, target = pieces[number], whole.part(firsts[number], firsts[number + 1])
        _copy_in_turn(piece[0], piece[-1], len(piece) == 2, target)

    list(map_(copy, range(len(pieces))))
    return whole


def _sizes(reads: Reads) -> tuple[int, int, int]:
    bounds, name_bounds = reads.bounds, reads.name_bounds
    return reads.size, bounds[-1] - bounds[0], name_bounds[-1] - name_bounds[0]


@bare
def _copy_in_turn(one: Reads, other: Reads, takes_other: bool, out: Reads) -> None:
    """Fill in `out`, of which only the first bounds are known."""
    for read in range(len(one.bounds) - 1):
        _append(one, read, out, read << takes_other)
        if takes_other:
            _append(other, read, out, 2 * read + 1)


@inline
def _append(reads: Reads, read: int, out: Reads, place: int) -> None:
    first, end, at = reads.bounds[read], reads.bounds[read + 1], out.bounds[place]
    out.bounds[place + 1] = convert(reads.bases[first:end], out.bases, at, COPY)
    if len(reads.qualities):
        convert(reads.qualities[first:end], out.qualities, at, COPY)
    else:
        out.qualities[at : at + end - first] = 0
    name = reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]]
    out.name_bounds[place + 1] = convert(name, out.names, out.name_bounds[place], COPY)
