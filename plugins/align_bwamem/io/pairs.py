"""Paired reads: two files side by side, and which reads of a batch are pairs."""

import contextlib
import re
import shlex
from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from align_bwamem.io.batches import Piece
from align_bwamem.io.overlap import read_ahead
from align_bwamem.io.profile import MATCHING, Profile
from align_bwamem.io.text import name_and_comment
from align_bwamem.problem import Reads
from align_bwamem.sam_problem import FIRST_END, SECOND_END, SINGLE, Layout, single_layout
from hetbench import Array, InputError
from hetbench.jit import bare, inline

# One process may write both files as pipes. It must not wait on one while we wait on the other,
# even if the reads of one file are many times as long.
CHUNKS_AHEAD = 16
_SLASH = ord("/")


def side_by_side(
    reads: Path, mates: Path, read: Callable[[Path], Generator[Reads, None, None]], profile: Profile
) -> Generator[Piece, None, None]:
    """Equally many reads of both files, each of which is parsed on a thread of its own."""
    paths, done = (reads, mates), 0
    with contextlib.ExitStack() as stack:
        sources = [
            stack.enter_context(contextlib.closing(read_ahead(read(path), CHUNKS_AHEAD)))
            for path in paths
        ]
        one, other = (next(source, None) for source in sources)
        while one is not None and other is not None:
            count = min(one.size, other.size)
            both = one.part(0, count), other.part(0, count)
            if (bad := profile.timed(MATCHING, _first_mismatch)(*both)) < count:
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


def feeding_command(path: str | Path) -> str:
    """A command that prints the reads of an alignment file in any order, with mates together."""
    return f"samtools collate -Ou {shlex.quote(str(path))} | samtools fastq -"


def find_layout(reads: Reads, batch_bounds: Array | None, reads_before: int) -> Layout:
    """Without `batch_bounds`, all reads are single."""
    if batch_bounds is None:
        return single_layout(reads_before, reads.size)
    layout = Layout(np.empty(reads.size, np.uint8), np.empty(reads.size, np.int64), batch_bounds)
    _find_pairs(reads, layout, reads_before)
    return layout


@bare
def count_lone_ends(reads: Reads, layout: Layout) -> int:
    """How many reads are single although their names end in a suffix such as /1."""
    count = 0
    for read in range(len(layout.ends)):
        after = reads.name_bounds[read] + len(name_and_comment(reads, read)[0])
        if layout.ends[read] == SINGLE and after < reads.name_bounds[read + 1]:
            count += reads.names[after] == _SLASH
    return count


@bare
def _find_pairs(reads: Reads, layout: Layout, reads_before: int) -> None:
    """Neighbours of one name in a batch are a pair. As in bwa, single reads are numbered first."""
    for batch in range(len(layout.batch_bounds) - 1):
        first, end = layout.batch_bounds[batch], layout.batch_bounds[batch + 1]
        read, ordinal = first, reads_before + first
        while read < end:
            if read + 1 < end and _are_mates(reads, read, reads, read + 1):
                layout.ends[read], layout.ends[read + 1], read = FIRST_END, SECOND_END, read + 2
            else:
                layout.ends[read], layout.ordinals[read] = SINGLE, ordinal
                read, ordinal = read + 1, ordinal + 1
        ordinal -= ordinal % 2
        for read in range(first, end):
            if layout.ends[read] != SINGLE:
                layout.ordinals[read], ordinal = ordinal, ordinal + 1


@bare
def _first_mismatch(reads: Reads, mates: Reads) -> int:
    for pair in range(len(reads.bounds) - 1):
        if not _are_mates(reads, pair, mates, pair):
            return pair
    return len(reads.bounds) - 1


@inline
def _are_mates(reads: Reads, read: int, mates: Reads, mate: int) -> bool:
    one, other = name_and_comment(reads, read)[0], name_and_comment(mates, mate)[0]
    are_equal = len(one) == len(other)
    for offset in range(len(one) if are_equal else 0):
        are_equal &= one[offset] == other[offset]
    return are_equal
