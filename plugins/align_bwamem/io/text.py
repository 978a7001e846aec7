"""Compiled helpers for writing ASCII output.

Each `put` function writes into the byte array `out` from offset `at`, and returns the offset after
what it wrote. The caller must have made `out` large enough.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import Genome
from align_bwamem.problem import Reads
from hetbench import Array
from hetbench.jit import bare, inline

MAX_NUMBER_BYTES = 21  # 20 digits and a separator
TAB, NEWLINE, COMMA, STAR, PLUS, MINUS, ZERO, _NINE, _SLASH, _SPACE = b"\t\n,*+-09/ "


class Contigs(NamedTuple):
    """The contigs' positions and names, as arrays that compiled code can read."""

    bounds: Array
    names: Array
    name_bounds: Array


def contigs_of(genome: Genome) -> Contigs:
    names = [contig.name for contig in genome.contigs]
    joined = np.frombuffer(b"".join(names), np.uint8)
    return Contigs(genome.bounds, joined, np.cumsum([0, *map(len, names)]))


@inline
def split_header(header: Array) -> tuple[Array, Array]:
    """A read's name, without a suffix such as /1 or /2, and its comment.

    bwa mem drops that suffix, and bwa fastmap does not.
    """
    has_comment = False
    for offset in range(len(header)):  # this vectorises, and few headers have one
        has_comment |= header[offset] <= np.uint8(_SPACE)
    end = 0 if has_comment else len(header)
    while has_comment and header[np.uint64(end)] > _SPACE:
        end += 1
    has_suffix = end > 2 and header[end - 2] == _SLASH and ZERO <= header[end - 1] <= _NINE
    return header[: end - 2 if has_suffix else end], header[end + 1 :]


@inline
def name_and_comment(reads: Reads, read: int) -> tuple[Array, Array]:
    return split_header(reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]])


@bare
def put_contig(out: Array, at: int, contigs: Contigs, contig: int) -> int:
    return put(
        out, at, contigs.names[contigs.name_bounds[contig] : contigs.name_bounds[contig + 1]]
    )


@inline
def put(out: Array, at: int, characters: Array | tuple[int, ...]) -> int:
    for character in characters:
        out[np.uint64(at)] = character
        at += 1
    return at


@bare
def put_digits(out: Array, at: int, number: int | np.int64) -> int:
    rest, ten, digits = np.uint64(number), np.uint64(10), 1
    while rest >= ten:
        rest, digits = rest // ten, digits + 1
    rest = np.uint64(number)
    for digit in range(digits):
        out[np.uint64(at + digits - 1 - digit)] = np.uint64(ZERO) + rest % ten
        rest //= ten
    return at + digits


@inline
def put_number(out: Array, at: int, prefix: int, number: int | np.int64) -> int:
    """Write the character `prefix`, and then the number."""
    out[at] = prefix
    return put_digits(out, at + 1, np.int64(number))
