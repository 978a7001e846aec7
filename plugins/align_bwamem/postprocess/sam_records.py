"""Writes one read's SAM records. `io/text.py` explains the arguments `out` and `at`.

A chimeric read has several hits that are not secondary, its *parts*. The first is the primary
alignment, and the others are supplementary.
"""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.io.text import (
    COMMA,
    MAX_NUMBER_BYTES,
    MINUS,
    NEWLINE,
    PLUS,
    STAR,
    TAB,
    Contigs,
    put,
    put_contig,
    put_digits,
    put_number,
)
from align_bwamem.postprocess.cigar import aligned_bases, edits_end
from align_bwamem.postprocess.global_alignment import DELETION, INSERTION, MATCH, OPERATION_LETTERS
from align_bwamem.postprocess.hits import NO_PARENT, PackedGenome, Strands
from hetbench import Array
from hetbench.jit import bare, inline

REVERSE, SECONDARY, SUPPLEMENTARY = 0x10, 0x100, 0x800
FIXED_BYTES = 12 * MAX_NUMBER_BYTES  # per record, apart from names, bases, CIGAR and lists
OPERATION_BYTES = 9  # at most, for one CIGAR operation or one entry of MD

_LETTERS = np.frombuffer(b"ACGTN", np.uint8).copy()
_UNMAPPED, _NO_MATE, _NO_SCORES, _NO_BASES = (
    tuple(out) for out in (b"\t4\t*\t0\t0\t*", b"\t*\t0\t0\t", b"\tAS:i:0\tXS:i:0", b"*\t*")
)
_NM, _MD, _AS, _XS, _SA, _XA = (
    tuple(b"\t%s:" % tag) for tag in (b"NM:i", b"MD:Z", b"AS:i", b"XS:i", b"SA:Z", b"XA:Z")
)
_SOFT, _HARD, _CARET, _SEMICOLON = b"SH^;"


class SamContext(NamedTuple):
    """What the records of all reads share."""

    genome: PackedGenome
    contigs: Contigs
    read_group: Array  # the RG tag with its leading tab, or empty
    supplementary_flag: int  # SUPPLEMENTARY, or SECONDARY with -M
    soft_clip_supplementary: bool


class AlignedRead(NamedTuple):
    """One read with its ranked hits. `operations` holds their CIGARs."""

    name: Array
    strands: Strands
    qualities: Array
    hits: Array
    operations: Array


@inline
def max_record_bytes(context: SamContext, read: AlignedRead) -> int:
    """An upper bound on the bytes that `put_records` writes for this read."""
    line = len(read.name) + len(context.read_group) + FIXED_BYTES
    size, parts, part_entries = line + 2 * len(read.strands.forward), 0, 0
    for hit in read.hits:
        if not (hit["is_printed"] or hit["is_alternative"]):
            continue
        name_bounds = context.contigs.name_bounds[hit["contig"] :]
        entry = name_bounds[1] - name_bounds[0] + 3 * MAX_NUMBER_BYTES
        entry += OPERATION_BYTES * (hit["cigar_length"] + 2)
        size += entry
        if hit["is_printed"]:
            size += line + 2 * OPERATION_BYTES * (hit["edit_distance"] + 1)
        if hit["is_printed"] and hit["parent"] == NO_PARENT:
            size += 2 * len(read.strands.forward) * (parts > 0)
            parts, part_entries = parts + 1, part_entries + entry
    return size + (parts - 1) * part_entries


@inline
def put_records(out: Array, at: int, context: SamContext, read: AlignedRead) -> int:
    """Write a record for each printed hit, or one unmapped record if there is none."""
    # The first hit has the best score, so if any is printed, it is.
    if not (len(read.hits) and read.hits[0]["is_printed"]):
        at = put(out, put(out, _put_name(out, at, read), _UNMAPPED), _NO_MATE)
        at = _put_seq_and_qual(out, at, read, False, 0, len(read.strands.forward))
        return put(out, put(out, put(out, at, _NO_SCORES), context.read_group), (NEWLINE,))
    for number in range(len(read.hits)):
        if read.hits[number]["is_printed"]:
            at = _put_record(out, at, context, read, number)
    return at


@inline
def _put_record(out: Array, at: int, context: SamContext, read: AlignedRead, number: int) -> int:
    hit = read.hits[number]
    is_secondary = hit["parent"] != NO_PARENT
    is_hard_clipped = number > 0 and not context.soft_clip_supplementary
    flag = SECONDARY if is_secondary else context.supplementary_flag * (number > 0)
    flag |= REVERSE * hit["is_reverse"]
    at = put_number(out, _put_name(out, at, read), TAB, flag)
    at = put_contig(out, put(out, at, (TAB,)), context.contigs, hit["contig"])
    at = put_number(out, at, TAB, _position(context, hit))
    at = put_number(out, at, TAB, hit["mapq"])
    at = put(out, _put_cigar(out, put(out, at, (TAB,)), read, hit, is_hard_clipped), _NO_MATE)
    begin, end = (hit["begin"], hit["end"]) if is_hard_clipped else (0, len(read.strands.forward))
    at = _put_seq_and_qual(out, at, read, hit["is_reverse"], begin, begin if is_secondary else end)
    at = put_digits(out, put(out, at, _NM), np.int64(hit["edit_distance"]))
    at = _put_md(out, put(out, at, _MD), context.genome, read, hit)
    at = put_digits(out, put(out, at, _AS), np.int64(hit["score"]))
    if not is_secondary:
        at = put_digits(out, put(out, at, _XS), np.int64(hit["suboptimal_score"]))
    at = put(out, at, context.read_group)
    if not is_secondary and len(read.hits) > 1:
        at = _put_sa_tag(out, at, context, read, number)
        at = _put_xa_tag(out, at, context, read, number)
    return put(out, at, (NEWLINE,))


@inline
def _put_name(out: Array, at: int, read: AlignedRead) -> int:
    return put(out, at, read.name) if len(read.name) else put(out, at, (STAR,))


@inline
def _position(context: SamContext, hit: Any) -> int:
    """POS: the hit's position in its contig, counted from 1."""
    return int(hit["position"] - context.contigs.bounds[hit["contig"]] + 1)


@bare
def _put_cigar(out: Array, at: int, read: AlignedRead, hit: Any, is_hard_clipped: bool) -> int:
    clip = _HARD if is_hard_clipped else _SOFT
    clips = (hit["begin"], len(read.strands.forward) - hit["end"])
    before, after = (clips[1], clips[0]) if hit["is_reverse"] else (clips[0], clips[1])
    if before:
        at = put(out, put_digits(out, at, before), (clip,))
    for operation in read.operations[hit["cigar_begin"] :][: hit["cigar_length"]]:
        at = put(out, put_digits(out, at, operation >> 2), (OPERATION_LETTERS[operation & 3],))
    return put(out, put_digits(out, at, after), (clip,)) if after else at


@bare
def _put_seq_and_qual(
    out: Array, at: int, read: AlignedRead, is_reverse: bool, begin: int, end: int
) -> int:
    """Write SEQ and QUAL for this range of the read, whose positions are those of the input."""
    if begin == end:
        return put(out, at, _NO_BASES)
    length, size = len(read.strands.forward), end - begin
    bases = read.strands.reverse[length - end :] if is_reverse else read.strands.forward[begin:]
    letters = out[at:]
    for offset in range(size):
        letters[offset] = _LETTERS[bases[offset]]
    at = put(out, at + size, (TAB,))
    if not len(read.qualities):
        return put(out, at, (STAR,))
    qualities, letters = read.qualities[begin:], out[at:]
    for offset in range(size):
        letters[offset] = qualities[np.uint64(size - 1 - offset if is_reverse else offset)]
    return at + size


@inline
def _put_md(out: Array, at: int, genome: PackedGenome, read: AlignedRead, hit: Any) -> int:
    """Write the value of the MD tag."""
    query, position = aligned_bases(genome, read.strands, hit)[0], hit["position"]
    if not hit["edit_distance"]:
        return put_digits(out, at, len(query))
    matched = query_offset = 0
    for operation in read.operations[hit["cigar_begin"] : edits_end(hit, read.operations)]:
        length, kind = operation >> 2, operation & 3
        if kind == DELETION:
            at, matched = put(out, put_digits(out, at, matched), (_CARET,)), 0
            for offset in range(length):
                at = put(out, at, (_LETTERS[forward_base(genome.packed, position + offset)],))
        elif kind == MATCH:
            for offset in range(length):
                base, matched = forward_base(genome.packed, position + offset), matched + 1
                if query[np.uint64(query_offset + offset)] != base:
                    at = put(out, put_digits(out, at, matched - 1), (_LETTERS[base],))
                    matched = 0
        query_offset += length * (kind != DELETION)
        position += length * (kind != INSERTION)
    return put_digits(out, at, matched)


@inline
def _put_sa_tag(out: Array, at: int, context: SamContext, read: AlignedRead, record: int) -> int:
    """Write the SA tag of hit number `record`, if the read has other parts."""
    start = at
    for number in range(len(read.hits)):
        hit = read.hits[number]
        if number == record or not hit["is_printed"] or hit["parent"] != NO_PARENT:
            continue
        if at == start:
            at = put(out, at, _SA)
        at = put_contig(out, at, context.contigs, hit["contig"])
        at = put_number(out, at, COMMA, _position(context, hit))
        at = _put_cigar(out, put(out, at, (COMMA, _strand(hit), COMMA)), read, hit, False)
        at = put_number(out, at, COMMA, hit["mapq"])
        at = put_number(out, at, COMMA, hit["edit_distance"])
        at = put(out, at, (_SEMICOLON,))
    return at


@inline
def _put_xa_tag(out: Array, at: int, context: SamContext, read: AlignedRead, record: int) -> int:
    """Write the XA tag of hit number `record`, if it has alternatives to list."""
    start = at
    for hit in read.hits:
        if hit["parent"] != record or not hit["is_alternative"]:
            continue
        if at == start:
            at = put(out, at, _XA)
        at = put_contig(out, at, context.contigs, hit["contig"])
        at = put_number(out, put(out, at, (COMMA,)), _strand(hit), _position(context, hit))
        at = _put_cigar(out, put(out, at, (COMMA,)), read, hit, False)
        at = put(out, put_number(out, at, COMMA, hit["edit_distance"]), (_SEMICOLON,))
    return at


@inline
def _strand(hit: Any) -> int:
    return MINUS if hit["is_reverse"] else PLUS
