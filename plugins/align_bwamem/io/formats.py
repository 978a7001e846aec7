"""The output formats other than SAM: chains as in `bwa mem -v 4`, SMEMs as in `bwa fastmap`."""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.genome import interval_of
from align_bwamem.io.text import (
    COMMA,
    MAX_NUMBER_BYTES,
    MINUS,
    NEWLINE,
    PLUS,
    STAR,
    TAB,
    Contigs,
    name_and_comment,
    put,
    put_contig,
    put_number,
)
from align_bwamem.problem import Reads
from hetbench import Answer, Array
from hetbench.jit import bare, inline

MAX_LISTED_OCCURRENCES = 20  # fastmap's default -w
# fastmap has no re-seeding and no third round, and locates only the occurrences that it lists.
SMEM_PARAMS = {"s": 0, "y": 0, "c": MAX_LISTED_OCCURRENCES}
_COLON = ord(":")
_SQ, _EM, _END = tuple(b"SQ\t"), tuple(b"EM"), tuple(b"//\n")


class _Chains(NamedTuple):
    """The arrays of a CHAIN answer that are printed."""

    chain_count: Array
    seed_count: Array
    weight: Array
    begin: Array
    position: Array
    length: Array


class _Smems(NamedTuple):
    """The arrays of an SMEMS answer."""

    match_count: Array
    located: Array
    begin: Array
    end: Array
    occurrences: Array
    position: Array


def chains_text(reads: Reads, answer: Answer) -> Array:
    """One line per chain: the read's name, the weight, and each seed as begin,position,length."""
    chains = _Chains(*(answer[name] for name in _Chains._fields))
    size = np.diff(reads.name_bounds) @ chains.chain_count
    out = np.empty(size + MAX_NUMBER_BYTES * (len(chains.weight) + 3 * len(chains.begin)), np.uint8)
    return out[: _write_chains(out, reads, chains)]


def smems_text(reads: Reads, contigs: Contigs, answer: Answer) -> Array:
    """fastmap's text: for each read an SQ line, one EM line per SMEM, and a line of "//"."""
    smems = _Smems(*(answer[name] for name in _Smems._fields))
    size = len(reads.names) + MAX_NUMBER_BYTES * (2 * reads.size + 4 * len(smems.begin))
    size += (np.diff(contigs.name_bounds).max() + MAX_NUMBER_BYTES + 2) * len(smems.position)
    out = np.empty(size, np.uint8)
    return out[: _write_smems(out, reads, contigs, smems)]


@bare
def _write_chains(out: Array, reads: Reads, chains: _Chains) -> int:
    at = chain = seed = 0
    for read in range(len(chains.chain_count)):
        name = name_and_comment(reads, read)[0]
        for _ in range(chains.chain_count[read]):
            at = put_number(out, put(out, at, name), TAB, chains.weight[chain])
            for _ in range(chains.seed_count[chain]):
                at = put_number(out, at, TAB, chains.begin[seed])
                at = put_number(out, at, COMMA, chains.position[seed])
                at = put_number(out, at, COMMA, chains.length[seed])
                seed += 1
            at, chain = put(out, at, (NEWLINE,)), chain + 1
    return at


@bare
def _write_smems(out: Array, reads: Reads, contigs: Contigs, smems: _Smems) -> int:
    at = smem = first_position = 0
    for read in range(len(smems.match_count)):
        at = put(out, at, _SQ)
        at = put(out, at, reads.names[reads.name_bounds[read] : reads.name_bounds[read + 1]])
        at = put_number(out, at, TAB, reads.bounds[read + 1] - reads.bounds[read])
        at = put(out, at, (NEWLINE,))
        for _ in range(smems.match_count[read]):
            begin, end = np.int64(smems.begin[smem]), np.int64(smems.end[smem])
            at = put_number(out, put(out, at, _EM), TAB, begin)
            at = put_number(out, at, TAB, end)
            at = put_number(out, at, TAB, smems.occurrences[smem])
            if smems.occurrences[smem] > MAX_LISTED_OCCURRENCES:
                at = put(out, at, (TAB, STAR, NEWLINE))
            else:
                for position in smems.position[
                    first_position : first_position + smems.located[smem]
                ]:
                    at = _put_occurrence(out, at, contigs, position, end - begin)
            at = put(out, at, (NEWLINE,))
            first_position, smem = first_position + smems.located[smem], smem + 1
        at = put(out, at, _END)
    return at


@inline
def _put_occurrence(out: Array, at: int, contigs: Contigs, position: int, length: np.int64) -> int:
    """Write contig:+position or contig:-position, for the leftmost forward base, counted from 1."""
    is_reverse = position >= contigs.bounds[-1]
    leftmost = 2 * contigs.bounds[-1] - position - length if is_reverse else position
    contig = interval_of(contigs.bounds, leftmost)
    at = put(out, put_contig(out, put(out, at, (TAB,)), contigs, contig), (_COLON,))
    sign = MINUS if is_reverse else PLUS
    return put_number(out, at, sign, leftmost - contigs.bounds[contig] + 1)
