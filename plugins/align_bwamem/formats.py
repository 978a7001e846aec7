"""Answers as text: the chains of `bwa mem -v 4`, and the SMEMs of `bwa fastmap`."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import Genome
from align_bwamem.problem import Reads
from hetbench import Answer, Array
from hetbench.jit import bare, inline

LISTED_OCCURRENCES = 20  # fastmap's default -w
# The settings under which a match list holds the SMEMs alone, with all that fastmap lists.
SMEM_PARAMS = {"s": 0, "y": 0, "c": LISTED_OCCURRENCES}
NUMBER_BYTES = 21  # at most, with a separator
_TAB, _NEWLINE, _COMMA, _COLON, _SLASH, _STAR, _PLUS, _MINUS, _ZERO, _NINE = b"\t\n,:/*+-09"
_SQ, _EM, _END = tuple(b"SQ\t"), tuple(b"EM"), tuple(b"//\n")


class Contigs(NamedTuple):
    bounds: Array
    names: Array
    name_bounds: Array


class _Chains(NamedTuple):
    chain_count: Array
    seed_count: Array
    weight: Array
    begin: Array
    position: Array
    length: Array


class _Matches(NamedTuple):
    match_count: Array
    located: Array
    begin: Array
    end: Array
    occurrences: Array
    position: Array


def contigs_of(genome: Genome) -> Contigs:
    names = [contig.name for contig in genome.contigs]
    joined = np.frombuffer(b"".join(names), np.uint8)
    return Contigs(genome.bounds, joined, np.cumsum([0, *map(len, names)]))


def chains_text(reads: Reads, answer: Answer) -> Array:
    """A line a chain: the read's name, the weight, and each seed as begin,position,length."""
    chains = _Chains(*(answer[name] for name in _Chains._fields))
    size = np.diff(reads.name_bounds) @ chains.chain_count
    text = np.empty(size + NUMBER_BYTES * (len(chains.weight) + 3 * len(chains.begin)), np.uint8)
    return text[: _write_chains(text, reads, chains)]


def smems_text(reads: Reads, contigs: Contigs, answer: Answer) -> Array:
    matches = _Matches(*(answer[name] for name in _Matches._fields))
    size = len(reads.names) + NUMBER_BYTES * (2 * reads.size + 4 * len(matches.begin))
    size += (np.diff(contigs.name_bounds).max() + NUMBER_BYTES + 2) * len(matches.position)
    text = np.empty(size, np.uint8)
    return text[: _write_smems(text, reads, contigs, matches)]


@bare
def _write_chains(text: Array, reads: Reads, chains: _Chains) -> int:
    at = chain = seed = 0
    for read in range(len(chains.chain_count)):
        name = reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]]
        if len(name) > 2 and name[-2] == _SLASH and _ZERO <= name[-1] <= _NINE:
            name = name[:-2]  # as bwa mem does, and fastmap does not
        for _ in range(chains.chain_count[read]):
            at = _put_number(text, _put(text, at, name), _TAB, chains.weight[chain])
            for _ in range(chains.seed_count[chain]):
                at = _put_number(text, at, _TAB, chains.begin[seed])
                at = _put_number(text, at, _COMMA, chains.position[seed])
                at = _put_number(text, at, _COMMA, chains.length[seed])
                seed += 1
            at, chain = _put(text, at, (_NEWLINE,)), chain + 1
    return at


@bare
def _write_smems(text: Array, reads: Reads, contigs: Contigs, matches: _Matches) -> int:
    at = match = first = 0
    for read in range(len(matches.match_count)):
        at = _put(text, at, _SQ)
        at = _put(text, at, reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]])
        at = _put_number(text, at, _TAB, reads.bounds[read + 1] - reads.bounds[read])
        at = _put(text, at, (_NEWLINE,))
        for _ in range(matches.match_count[read]):
            begin, end = np.int64(matches.begin[match]), np.int64(matches.end[match])
            at = _put_number(text, _put(text, at, _EM), _TAB, begin)
            at = _put_number(text, at, _TAB, end)
            at = _put_number(text, at, _TAB, matches.occurrences[match])
            if matches.occurrences[match] > LISTED_OCCURRENCES:
                at = _put(text, at, (_TAB, _STAR, _NEWLINE))
            else:
                for position in matches.position[first : first + matches.located[match]]:
                    at = _put_occurrence(text, at, contigs, position, end - begin)
            at = _put(text, at, (_NEWLINE,))
            first, match = first + matches.located[match], match + 1
        at = _put(text, at, _END)
    return at


@inline
def _put_occurrence(text: Array, at: int, contigs: Contigs, position: int, length: np.int64) -> int:
    """contig:+position or contig:-position, of the leftmost base on the forward strand, from 1."""
    is_reverse = position >= contigs.bounds[-1]
    leftmost = 2 * contigs.bounds[-1] - position - length if is_reverse else position
    contig, beyond = 0, len(contigs.bounds) - 1
    while beyond - contig > 1:
        middle = (contig + beyond) // 2
        contig, beyond = (
            (middle, beyond) if contigs.bounds[middle] <= leftmost else (contig, middle)
        )
    name = contigs.names[contigs.name_bounds[contig] : contigs.name_bounds[contig + 1]]
    at = _put(text, _put(text, _put(text, at, (_TAB,)), name), (_COLON,))
    sign = _MINUS if is_reverse else _PLUS
    return _put_number(text, at, sign, leftmost - contigs.bounds[contig] + 1)


@inline
def _put(text: Array, at: int, characters: Array | tuple[int, ...]) -> int:
    for character in characters:
        text[at] = character
        at += 1
    return at


@inline
def _put_number(text: Array, at: int, prefix: int, number: int | np.int64) -> int:
    text[at] = prefix
    rest, ten, digits = np.uint64(number), np.uint64(10), 1
    while rest >= ten:
        rest, digits = rest // ten, digits + 1
    rest = np.uint64(number)
    for digit in range(digits):
        text[at + digits - digit] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return at + 1 + digits
