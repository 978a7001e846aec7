"""A reference genome as bwa stores it: its contigs concatenated into one string of A, C, G, T."""

import functools
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError, InputWarning
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS, Record, encode

RANDOM_SEED = 11  # bwa's seed for the bases that replace ambiguous letters
FIRST_STATE = RANDOM_SEED << 16 | 0x330E  # of their generator
BASES_AT_ONCE = 1 << 18
_HEADER = re.compile(rb"\s*(\S*)\s?(.*)", re.DOTALL)


class Contig(NamedTuple):
    name: bytes
    comment: bytes
    offset: int
    length: int


class Hole(NamedTuple):
    """A run of one ambiguous letter (bwa's term). Pseudo-random bases replace it in `packed`."""

    offset: int
    length: int
    letter: bytes


@dataclass(frozen=True, eq=False)
class Genome:
    """The contents of bwa's .ann, .amb and .pac files.

    `packed` has length // 4 + 1 bytes of four bases each, with the first base in the highest bits.
    """

    contigs: Sequence[Contig]
    holes: Sequence[Hole]
    packed: Array

    @property
    def length(self) -> int:
        return self.contigs[-1].offset + self.contigs[-1].length

    @property
    def has_ambiguous_u(self) -> bool:
        """Whether it had a U that was not read as T, as in an index that bwa built."""
        return any(hole.letter in (b"U", b"u") for hole in self.holes)

    @functools.cached_property
    def bounds(self) -> Array:
        """Where each contig begins, and where the last one ends."""
        return np.array([*(contig.offset for contig in self.contigs), self.length], np.int64)


def from_records(source: str, records: Iterable[Record]) -> Genome:
    """The genome of these FASTA records. `source` names their file in error messages."""
    contigs, offset, packed = [], 0, bytearray()
    holes: list[Hole] = []
    lines: dict[bytes, int] = {}
    state = FIRST_STATE
    for record in records:
        place = f"{source}, line {record.line}"
        name, comment = _HEADER.findall(record.header.encode(errors="surrogateescape"))[0]
        if not name:
            raise InputError(f"{place}: a contig needs a name after '>'")
        if b"\0" in comment:
            raise InputError(f"{place}: an index cannot hold the control character '\\x00'")
        if lines.setdefault(name, record.line) != record.line:
            raise InputError(f"{place}: the name {record.name!r} is also on line {lines[name]}")
        if not record.letters:
            warnings.warn(f"{place}: contig {record.name!r} has no bases", InputWarning, 2)
        contigs.append(Contig(name, comment, offset, len(record.letters)))
        first_hole = len(holes)
        for first in range(0, len(record.letters), BASES_AT_ONCE):
            letters = record.letters[first : first + BASES_AT_ONCE]
            codes = encode(letters, u_is_t=True)
            new = _holes(letters, codes, offset)
            if new and len(holes) > first_hole and _continues(holes[-1], new[0]):
                holes[-1] = holes[-1]._replace(length=holes[-1].length + new.pop(0).length)
            holes += new
            packed += bytes((offset + len(codes)) // 4 + 1 - len(packed))
            state = pack(codes, np.frombuffer(packed, np.uint8), offset, state)
            offset += len(codes)
    if not offset:
        raise InputError(f"{source}: holds no sequence, only '>' lines")
    return Genome(contigs, holes, np.frombuffer(packed, np.uint8))


@inline
def forward_base(packed: Array, position: int) -> int:
    """The base at a position of the genome's forward strand."""
    return int(np.int64(packed[np.uint64(position >> 2)])) >> (6 - 2 * (position & 3)) & 3


@inline
def interval_of(bounds: Array, position: int) -> int:
    """The number of the contig or segment that holds a position, by binary search of `bounds`."""
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if bounds[middle] <= position:
            low = middle
        else:
            high = middle
    return low


def _continues(hole: Hole, later: Hole) -> bool:
    return (hole.offset + hole.length, hole.letter) == (later.offset, later.letter)


def _holes(letters: bytes, codes: Array, offset: int) -> list[Hole]:
    offsets = np.flatnonzero(codes == AMBIGUOUS)
    if not len(offsets):
        return []
    written = np.frombuffer(letters, np.uint8)[offsets]
    run_starts = np.flatnonzero(
        (np.diff(offsets, prepend=-2) > 1) | (np.diff(written, prepend=0) != 0)
    )
    lengths = np.diff(run_starts, append=len(offsets))
    runs = zip(offsets[run_starts].tolist(), lengths.tolist(), strict=True)
    return [Hole(offset + first, length, letters[first : first + 1]) for first, length in runs]


@bare
def pack(codes: Array, packed: Array, offset: int, state: int) -> int:
    """Pack bases from `offset` on, and return the new state of the random number generator.

    As in bwa, each ambiguous base is replaced by one drawn from POSIX's lrand48.
    """
    for index in range(len(codes)):
        base = int(np.int64(codes[index]))
        if base == AMBIGUOUS:
            state = (state * 0x5DEECE66D + 11) & ((1 << 48) - 1)
            base = state >> 17 & 3
        position = offset + index
        packed[position >> 2] |= base << (6 - 2 * (position & 3))
    return state
