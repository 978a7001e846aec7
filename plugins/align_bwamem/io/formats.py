"""Answers as text: the chains of `bwa mem -v 4`, and the SMEMs of `bwa fastmap`."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import interval_of
from align_bwamem.io.text import (
    COMMA,
    MINUS,
    NEWLINE,
    NUMBER_BYTES,
    PLUS,
    STAR,
    TAB,
    Contigs,
    name_range,
    put,
    put_contig,
    put_number,
)
from align_bwamem.problem import Reads
from hetbench import Answer, Array
from hetbench.jit import bare, inline

LISTED_OCCURRENCES = 20  # fastmap's default -w
# The settings under which a match list holds the SMEMs alone, with all that fastmap lists.
SMEM_PARAMS = {"s": 0, "y": 0, "c": LISTED_OCCURRENCES}
_COLON = ord(":")
_SQ, _EM, _END = tuple(b"SQ\t"), tuple(b"EM"), tuple(b"//\n")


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
        name_begin, name_end = name_range(reads, read)
        name = reads.names[name_begin:name_end]
        for _ in range(chains.chain_count[read]):
            at = put_number(text, put(text, at, name), TAB, chains.weight[chain])
            for _ in range(chains.seed_count[chain]):
                at = put_number(text, at, TAB, chains.begin[seed])
                at = put_number(text, at, COMMA, chains.position[seed])
                at = put_number(text, at, COMMA, chains.length[seed])
                seed += 1
            at, chain = put(text, at, (NEWLINE,)), chain + 1
    return at


@bare
def _write_smems(text: Array, reads: Reads, contigs: Contigs, matches: _Matches) -> int:
    at = match = first = 0
    for read in range(len(matches.match_count)):
        at = put(text, at, _SQ)
        at = put(text, at, reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]])
        at = put_number(text, at, TAB, reads.bounds[read + 1] - reads.bounds[read])
        at = put(text, at, (NEWLINE,))
        for _ in range(matches.match_count[read]):
            begin, end = np.int64(matches.begin[match]), np.int64(matches.end[match])
            at = put_number(text, put(text, at, _EM), TAB, begin)
            at = put_number(text, at, TAB, end)
            at = put_number(text, at, TAB, matches.occurrences[match])
            if matches.occurrences[match] > LISTED_OCCURRENCES:
                at = put(text, at, (TAB, STAR, NEWLINE))
            else:
                for position in matches.position[first : first + matches.located[match]]:
                    at = _put_occurrence(text, at, contigs, position, end - begin)
            at = put(text, at, (NEWLINE,))
            first, match = first + matches.located[match], match + 1
        at = put(text, at, _END)
    return at


@inline
def _put_occurrence(text: Array, at: int, contigs: Contigs, position: int, length: np.int64) -> int:
    """contig:+position or contig:-position, of the leftmost base on the forward strand, from 1."""
    is_reverse = position >= contigs.bounds[-1]
    leftmost = 2 * contigs.bounds[-1] - position - length if is_reverse else position
    contig = interval_of(contigs.bounds, leftmost)
    at = put(text, put_contig(text, put(text, at, (TAB,)), contigs, contig), (_COLON,))
    sign = MINUS if is_reverse else PLUS
    return put_number(text, at, sign, leftmost - contigs.bounds[contig] + 1)
