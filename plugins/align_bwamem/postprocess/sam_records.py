"""Writes one read's SAM records. `io/text.py` explains the arguments `out` and `at`.

A chimeric read has several hits that are not secondary, its *parts*. The first is the primary
alignment, and the others are supplementary.
"""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.io.convert import COPY, DECODE, REVERSED, convert
from align_bwamem.io.text import (
    COMMA,
    MAX_NUMBER_BYTES,
    MINUS,
    NEWLINE,
    PLUS,
    STAR,
    TAB,
    ZERO,
    Contigs,
    put,
    put_contig,
    put_digits,
    put_number,
    split_header,
)
from align_bwamem.postprocess.banded_matrix import DELETION, INSERTION, MATCH, OPERATION_LETTERS
from align_bwamem.postprocess.cigar import aligned_bases, edits_end
from align_bwamem.postprocess.global_alignment import next_mismatch
from align_bwamem.postprocess.hits import NO_PARENT, PackedGenome, Strands
from hetbench import Array
from hetbench.jit import bare, inline

PAIRED, UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, FIRST_IN_PAIR = (
    1 << n for n in (0, 2, 3, 4, 5, 6)
)
NOWHERE = -1
FIXED_BYTES = 16 * MAX_NUMBER_BYTES  # per record, apart from names, bases, CIGAR and lists
OPERATION_BYTES = 9  # at most, for one CIGAR operation or one entry of MD

_LETTERS = np.frombuffer(b"ACGTN", np.uint8).copy()
_NO_BASES, _PA = tuple(b"*\t*"), tuple(b"\tpa:f:")
_NM, _MD, _MC, _MQ, _AS, _XS, _SA, _XA, _XB, _XR = (
    tuple(b"\t%s:" % tag) for tag in b"NM:i MD:Z MC:Z MQ:i AS:i XS:i SA:Z XA:Z XB:Z XR:Z".split()
)
_SOFT, _HARD, _CARET, _SEMICOLON, _EQUALS, _POINT = b"SH^;=."


class SamContext(NamedTuple):
    """What the records of all reads share."""

    genome: PackedGenome
    contigs: Contigs
    comments: Contigs  # with each contig's comment in place of its name
    read_group: Array  # the RG tag with its leading tab, or empty
    soft_clip_supplementary: bool
    gives_mate_mapq: bool
    lists_scores: bool
    contig_bytes: int  # at most, for RNAME, RNEXT and XR


class AlignedRead(NamedTuple):
    """One read with its ranked hits. `operations` holds their CIGARs."""

    header: Array  # its name, and any comment that is to be printed
    strands: Strands
    qualities: Array  # empty, or zeros, if it has none
    end: int  # as in `Layout`
    hits: Array
    first: int  # the hit of its first record, or NOWHERE
    operations: Array


class _Place(NamedTuple):
    contig: int  # or NOWHERE
    position: int
    is_reverse: bool


@inline
def first_printed(hits: Array) -> int:
    for number in range(len(hits)):
        if hits[number]["is_printed"]:
            return number
    return NOWHERE


@inline
def max_record_bytes(context: SamContext, read: AlignedRead, mate_hits: Array) -> int:
    """An upper bound on the bytes that `put_records` writes for this read."""
    line = len(read.header) + len(context.read_group) + context.contig_bytes + FIXED_BYTES
    mate = first_printed(mate_hits)
    if mate != NOWHERE:
        line += OPERATION_BYTES * (mate_hits[mate]["cigar_length"] + 2)
    size = line + 2 * len(read.strands.forward) if read.first == NOWHERE else 0
    parts = part_entries = 0
    for hit in read.hits:
        if not (hit["is_printed"] or hit["is_alternative"]):
            continue
        name_bounds = context.contigs.name_bounds[hit["contig"] :]
        entry = name_bounds[1] - name_bounds[0] + 4 * MAX_NUMBER_BYTES
        entry += OPERATION_BYTES * (hit["cigar_length"] + 2)
        if hit["is_alternative"]:
            size += entry
        if hit["is_printed"]:
            size += entry + line + 2 * OPERATION_BYTES * (hit["edit_distance"] + 1)
        if hit["is_printed"] and hit["parent"] == NO_PARENT:
            size += 2 * len(read.strands.forward)
            parts, part_entries = parts + 1, part_entries + entry
    return size + (parts - 1) * part_entries


@inline
def put_records(
    out: Array, at: int, context: SamContext, read: AlignedRead, mate: AlignedRead
) -> int:
    """Write a record for each printed hit, or one unmapped record if there is none."""
    name, comment = split_header(read.header)
    for number in range(read.first, 0 if read.first == NOWHERE else len(read.hits)):
        if number != NOWHERE and not read.hits[number]["is_printed"]:
            continue
        at = convert(name, out, at, COPY) if len(name) else put(out, at, (STAR,))
        at, contig = _put_fields(out, at, context, read, mate, number)
        at = _put_tags(out, at, context, read, mate, number)
        if len(comment):
            at = put(out, put(out, at, (TAB,)), comment)
        bounds = context.comments.name_bounds
        if contig != NOWHERE and bounds[contig] < bounds[contig + 1]:
            at = put_contig(out, put(out, at, _XR), context.comments, contig)
        at = put(out, at, (NEWLINE,))
    return at


@inline
def _put_fields(
    out: Array, at: int, context: SamContext, read: AlignedRead, mate: AlignedRead, number: int
) -> tuple[int, int]:
    """Write FLAG to QUAL for hit `number`, or NOWHERE. Also return the record's contig."""
    here = _place(context, read, number)
    there = _place(context, mate, mate.first if read.end else NOWHERE)
    flag, mapq, span, begin, end = UNMAPPED, 0, 0, 0, len(read.strands.forward)
    if number != NOWHERE:
        flag, mapq = read.hits[number]["flag"], read.hits[number]["mapq"]
        if here.contig == there.contig:
            span = mate.hits[mate.first]["five_prime"] - read.hits[number]["five_prime"]
    if read.end:  # an unmapped end takes the other's place
        flag |= PAIRED | FIRST_IN_PAIR * read.end
        if number == NOWHERE:
            here = there
        if mate.first == NOWHERE:
            flag, there = flag | MATE_UNMAPPED, here
    flag |= (REVERSE if here.is_reverse else 0) | (MATE_REVERSE if there.is_reverse else 0)
    at = _put_place(out, put_number(out, at, TAB, flag), context, here, False)
    at = put(out, put_number(out, at, TAB, mapq), (TAB,))
    if number == NOWHERE:
        at = put(out, at, (STAR,))
    else:
        hit = read.hits[number]
        is_hard_clipped = _clips_hard(context, read, number, hit)
        at = _put_cigar(out, at, read, hit, is_hard_clipped)
        begin, end = (hit["begin"], hit["end"]) if is_hard_clipped else (begin, end)
        end = begin if hit["parent"] != NO_PARENT else end
    at = put(out, _put_place(out, at, context, there, there.contig == here.contig), (TAB,))
    at = put(out, _put_signed(out, at, span + (span > 0) - (span < 0)), (TAB,))
    return _put_seq_and_qual(out, at, read, here.is_reverse, begin, end), here.contig


@inline
def _put_tags(
    out: Array, at: int, context: SamContext, read: AlignedRead, mate: AlignedRead, number: int
) -> int:
    score, rival, is_secondary = 0, 0, False
    if number != NOWHERE:
        hit = read.hits[number]
        at = put_digits(out, put(out, at, _NM), np.int64(hit["edit_distance"]))
        at = _put_md(out, put(out, at, _MD), context.genome, read, hit)
        score, rival = hit["score"], max(hit["suboptimal_score"], hit["tandem_score"])
        is_secondary = hit["parent"] != NO_PARENT
    if read.end and mate.first != NOWHERE:
        is_hard_clipped = _clips_hard(context, read, number, mate.hits[mate.first])
        at = _put_cigar(out, put(out, at, _MC), mate, mate.hits[mate.first], is_hard_clipped)
    if read.end and context.gives_mate_mapq:
        mate_mapq = 0 if mate.first == NOWHERE else mate.hits[mate.first]["mapq"]
        at = put_digits(out, put(out, at, _MQ), np.int64(mate_mapq))
    at = put_digits(out, put(out, at, _AS), score)
    if not is_secondary:
        at = put_digits(out, put(out, at, _XS), rival)
    at = put(out, at, context.read_group)
    if number != NOWHERE and not is_secondary and len(read.hits) > 1:
        at = _put_sa_tag(out, at, context, read, number)
        if read.hits[number]["alt_score"]:
            at = _put_ratio(out, put(out, at, _PA), score, read.hits[number]["alt_score"])
        at = _put_xa_tag(out, at, context, read, number)
    return at


@inline
def _clips_hard(context: SamContext, read: AlignedRead, number: int, hit: Any) -> bool:
    """Whether the record of hit `number` shows `hit`, its own or its mate's, with hard clips."""
    return number != read.first and not (context.soft_clip_supplementary or hit["is_alt"])


@inline
def _place(context: SamContext, read: AlignedRead, number: int) -> _Place:
    if number == NOWHERE:
        return _Place(NOWHERE, 0, False)
    hit = read.hits[number]
    return _Place(int(np.int64(hit["contig"])), _position(context, hit), hit["is_reverse"])


@inline
def _put_place(out: Array, at: int, context: SamContext, place: _Place, is_repeated: bool) -> int:
    at = put(out, at, (TAB,))
    if place.contig == NOWHERE or is_repeated:
        at = put(out, at, (STAR if place.contig == NOWHERE else _EQUALS,))
    else:
        at = put_contig(out, at, context.contigs, place.contig)
    return put_number(out, at, TAB, place.position)


@inline
def _put_signed(out: Array, at: int, number: int) -> int:
    return put_digits(out, put(out, at, (MINUS,)) if number < 0 else at, abs(number))


@inline
def _put_ratio(out: Array, at: int, top: int, bottom: int) -> int:
    """Write a ratio of up to 1 with three decimals, as C's printf rounds the double nearest it."""
    halves, rest = divmod(2000 * top, int(np.int64(bottom)))
    thousandths = (halves + 1) // 2
    if halves & 1 and not rest:
        # The ratio is halfway, but the double may be to either side. Both products wrap alike.
        scaled = np.uint64(top / bottom * 2.0**63) * np.uint64(2000)
        excess = np.int64(scaled - (np.uint64(halves) << np.uint64(63)))
        thousandths -= bool(excess < 0 or (excess == 0 and thousandths & 1 == 1))
    at = put(out, put_digits(out, at, thousandths // 1000), (_POINT,))
    digits = thousandths // 100 % 10, thousandths // 10 % 10, thousandths % 10
    return put(out, at, (ZERO + digits[0], ZERO + digits[1], ZERO + digits[2]))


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
    at = put(out, convert(bases[:size], out, at, DECODE), (TAB,))
    if not (len(read.qualities) and read.qualities[0]):
        return put(out, at, (STAR,))
    return convert(read.qualities[begin:end], out, at, REVERSED if is_reverse else COPY)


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
            rest, start = query[query_offset : query_offset + length], 0
            offset = next_mismatch(rest, start, genome.packed, position)
            while offset < length:
                at = put_digits(out, at, matched + offset - start)
                at = put(out, at, (_LETTERS[forward_base(genome.packed, position + offset)],))
                matched, start = 0, offset + 1
                offset = next_mismatch(rest, start, genome.packed, position)
            matched += length - start
        if kind != DELETION:
            query_offset += length
        if kind != INSERTION:
            position += length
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
    """Write the XA or XB tag of hit number `record`, if it has alternatives to list."""
    start = at
    for hit in read.hits:
        if hit["head"] != record or not hit["is_alternative"]:
            continue
        if at == start:
            at = put(out, at, _XB if context.lists_scores else _XA)
        at = put_contig(out, at, context.contigs, hit["contig"])
        at = put_number(out, put(out, at, (COMMA,)), _strand(hit), _position(context, hit))
        at = _put_cigar(out, put(out, at, (COMMA,)), read, hit, False)
        at = put_number(out, at, COMMA, hit["edit_distance"])
        if context.lists_scores:
            at = put_number(out, at, COMMA, hit["score"])
            at = put_number(out, at, COMMA, hit["listed_mapq"])
        at = put(out, at, (_SEMICOLON,))
    return at


@inline
def _strand(hit: Any) -> int:
    return MINUS if hit["is_reverse"] else PLUS
