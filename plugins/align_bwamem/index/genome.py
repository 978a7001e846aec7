"""A reference as the index sees it: contigs joined into one string of A, C, G and T."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hetbench import Array, InputError, InputWarning
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS, Record, encode

RANDOM_SEED = 11
_HEADER = re.compile(rb"\s*(\S*)\s?(.*)", re.DOTALL)


class Contig(NamedTuple):
    name: bytes
    comment: bytes
    offset: int
    length: int


class Hole(NamedTuple):
    """A run of one ambiguous letter, which the packed bases replace with pseudo-random ones."""

    offset: int
    length: int
    letter: bytes


@dataclass(frozen=True, eq=False)
class Genome:
    """`packed` has four bases a byte, the first in the highest bits, and length // 4 + 1 bytes."""

    contigs: Sequence[Contig]
    holes: Sequence[Hole]
    packed: Array

    @property
    def length(self) -> int:
        return self.contigs[-1].offset + self.contigs[-1].length

    @property
    def bounds(self) -> Array:
        """Where each contig begins, and where the last one ends."""
        return np.array([*(contig.offset for contig in self.contigs), self.length], np.int64)

    def has_same_sequences(self, other: "Genome") -> bool:
        mine, theirs = ([(c.name, c.length) for c in g.contigs] for g in (self, other))
        return mine == theirs and np.array_equal(self.packed, other.packed)


def from_records(source: str, records: Iterable[Record]) -> Genome:
    """The genome of FASTA records. Messages call them `source`."""
    contigs, holes, offset = [], [], 0
    packed = bytearray()
    lines: dict[bytes, int] = {}
    state = RANDOM_SEED << 16 | 0x330E
    for record in records:
        place = f"{source}, line {record.line}"
        name, comment = _HEADER.findall(record.header.encode(errors="surrogateescape"))[0]
        if not name:
            raise InputError(f"{place}: a contig needs a name after '>'")
        if lines.setdefault(name, record.line) != record.line:
            raise InputError(f"{place}: the name {record.name!r} is also on line {lines[name]}")
        if not record.letters:
            warnings.warn(f"{place}: contig {record.name!r} has no bases", InputWarning, 2)
        codes = encode(record.letters)
        contigs.append(Contig(name, comment, offset, len(codes)))
        holes += _holes(record.letters, codes, offset)
        packed += bytes((offset + len(codes)) // 4 + 1 - len(packed))
        state = _pack(codes, np.frombuffer(packed, np.uint8), offset, state)
        offset += len(codes)
    if not offset:
        raise InputError(f"{source}: holds no sequence, only '>' lines")
    return Genome(contigs, holes, np.frombuffer(packed, np.uint8))


@inline
def forward_base(packed: Array, position: int) -> int:
    return int(np.int64(packed[np.uint64(position >> 2)])) >> (6 - 2 * (position & 3)) & 3


@inline
def interval_of(bounds: Array, position: int) -> int:
    """Which of the contigs or segments with these bounds holds a position."""
    interval, beyond = 0, len(bounds) - 1
    while beyond - interval > 1:
        middle = (interval + beyond) >> 1
        if bounds[middle] <= position:
            interval = middle
        else:
            beyond = middle
    return interval


def _holes(letters: bytes, codes: Array, offset: int) -> list[Hole]:
    places = np.flatnonzero(codes == AMBIGUOUS)
    written = np.frombuffer(letters, np.uint8)[places]
    firsts = np.flatnonzero((np.diff(places, prepend=-2) > 1) | (np.diff(written, prepend=0) != 0))
    lengths = np.diff(firsts, append=len(places))
    runs = zip(places[firsts].tolist(), lengths.tolist(), strict=True)
    return [Hole(offset + first, length, letters[first : first + 1]) for first, length in runs]


@bare
def _pack(codes: Array, packed: Array, offset: int, state: int) -> int:
    """Append codes at `offset`, drawing ambiguous ones from POSIX's lrand48. Return its state."""
    for index in range(len(codes)):
        base = int(np.int64(codes[index]))
        if base == AMBIGUOUS:
            state = (state * 0x5DEECE66D + 11) & ((1 << 48) - 1)
            base = state >> 17 & 3
        position = offset + index
        packed[position >> 2] |= base << (6 - 2 * (position & 3))
    return state
