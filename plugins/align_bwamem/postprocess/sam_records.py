"""Writes one read's SAM records."""

from typing import Any, NamedTuple

import numpy as np

from align_bwamem.index.genome import forward_base
from align_bwamem.io.text import (
    COMMA,
    MINUS,
    NEWLINE,
    NUMBER_BYTES,
    PLUS,
    STAR,
    TAB,
    Contigs,
    put,
    put_contig,
    put_digits,
    put_number,
)
from align_bwamem.postprocess.cigar import counted_end, piece_of
from align_bwamem.postprocess.global_alignment import DELETED, INSERTED, OPERATION_LETTERS, PAIRED
from align_bwamem.postprocess.hits import NO_PARENT, Genome, Strands
from hetbench import Array
from hetbench.jit import bare, inline

REVERSE, SECONDARY, SUPPLEMENTARY = 0x10, 0x100, 0x800
FIXED_BYTES = 12 * NUMBER_BYTES  # in a record, beside its names, bases, CIGAR and lists
OPERATION_BYTES = 9

_LETTERS = np.frombuffer(b"ACGTN", np.uint8).copy()
_UNMAPPED, _NO_MATE, _NO_SCORES, _NO_BASES = (
    tuple(text) for text in (b"\t4\t*\t0\t0\t*", b"\t*\t0\t0\t", b"\tAS:i:0\tXS:i:0", b"*\t*")
)
_NM, _MD, _AS, _XS, _SA, _XA = (
    tuple(b"\t%s:" % tag) for tag in (b"NM:i", b"MD:Z", b"AS:i", b"XS:i", b"SA:Z", b"XA:Z")
)
_SOFT, _HARD, _CARET, _SEMICOLON = b"SH^;"


class Style(NamedTuple):
    """What all records share."""

    genome: Genome
    contigs: Contigs
    read_group: Array  # its whole tag, or nothing
    split_flag: int  # for a record after the first that is not secondary
    clips_softly: bool


class Read(NamedTuple):
    name: Array
    strands: Strands
    qualities: Array
    hits: Array
    operations: Array


@inline
def room_for(style: Style, read: Read) -> int:
    """At least the bytes that `put_records` will write."""
    line = len(read.name) + len(style.read_group) + FIXED_BYTES
    size, splits, split_entries = line + 2 * len(read.strands.given), 0, 0
    for hit in read.hits:
        if not (hit["is_printed"] or hit["is_alternative"]):
            continue
        name_bounds = style.contigs.name_bounds[hit["contig"] :]
        entry = name_bounds[1] - name_bounds[0] + 3 * NUMBER_BYTES
        entry += OPERATION_BYTES * (hit["operations"] + 2)
        size += entry
        if hit["is_printed"]:
            size += line + 2 * OPERATION_BYTES * (hit["edits"] + 1)
        if hit["is_printed"] and hit["parent"] == NO_PARENT:
            size += 2 * len(read.strands.given) * (splits > 0)
            splits, split_entries = splits + 1, split_entries + entry
    return size + (splits - 1) * split_entries


@inline
def put_records(text: Array, at: int, style: Style, read: Read) -> int:
    # The first hit has the best score, so if any is printed, it is.
    if not (len(read.hits) and read.hits[0]["is_printed"]):
        at = put(text, put(text, _put_name(text, at, read), _UNMAPPED), _NO_MATE)
        at = _put_bases(text, at, read, False, 0, len(read.strands.given))
        return put(text, put(text, put(text, at, _NO_SCORES), style.read_group), (NEWLINE,))
    for number in range(len(read.hits)):
        if read.hits[number]["is_printed"]:
            at = _put_record(text, at, style, read, number)
    return at


@inline
def _put_record(text: Array, at: int, style: Style, read: Read, number: int) -> int:
    hit = read.hits[number]
    is_secondary, is_cut = hit["parent"] != NO_PARENT, number > 0 and not style.clips_softly
    flag = REVERSE * hit["is_reverse"] | (
        SECONDARY if is_secondary else style.split_flag * (number > 0)
    )
    at = put_number(text, _put_name(text, at, read), TAB, flag)
    at = put_contig(text, put(text, at, (TAB,)), style.contigs, hit["contig"])
    at = put_number(text, put_number(text, at, TAB, _position(style, hit)), TAB, hit["quality"])
    at = put(text, _put_cigar(text, put(text, at, (TAB,)), read, hit, is_cut), _NO_MATE)
    begin, end = (hit["begin"], hit["end"]) if is_cut else (0, len(read.strands.given))
    at = _put_bases(text, at, read, hit["is_reverse"], begin, begin if is_secondary else end)
    at = put_digits(text, put(text, at, _NM), np.int64(hit["edits"]))
    at = _put_differences(text, put(text, at, _MD), style.genome, read, hit)
    at = put_digits(text, put(text, at, _AS), np.int64(hit["score"]))
    if not is_secondary:
        at = put_digits(text, put(text, at, _XS), np.int64(hit["rival_score"]))
    at = put(text, at, style.read_group)
    if not is_secondary and len(read.hits) > 1:
        at = _put_alternatives(
            text, _put_splits(text, at, style, read, number), style, read, number
        )
    return put(text, at, (NEWLINE,))


@inline
def _put_name(text: Array, at: int, read: Read) -> int:
    return put(text, at, read.name) if len(read.name) else put(text, at, (STAR,))


@inline
def _position(style: Style, hit: Any) -> int:
    return int(hit["position"] - style.contigs.bounds[hit["contig"]] + 1)


@bare
def _put_cigar(text: Array, at: int, read: Read, hit: Any, is_cut: bool) -> int:
    clip, clips = _HARD if is_cut else _SOFT, (hit["begin"], len(read.strands.given) - hit["end"])
    before, after = (clips[1], clips[0]) if hit["is_reverse"] else (clips[0], clips[1])
    if before:
        at = put(text, put_digits(text, at, before), (clip,))
    for operation in read.operations[hit["first_operation"] :][: hit["operations"]]:
        at = put(text, put_digits(text, at, operation >> 2), (OPERATION_LETTERS[operation & 3],))
    return put(text, put_digits(text, at, after), (clip,)) if after else at


@bare
def _put_bases(text: Array, at: int, read: Read, is_reverse: bool, begin: int, end: int) -> int:
    """SEQ and QUAL, for that range of the read as given."""
    if begin == end:
        return put(text, at, _NO_BASES)
    length, size = len(read.strands.given), end - begin
    bases = read.strands.mirrored[length - end :] if is_reverse else read.strands.given[begin:]
    letters = text[at:]
    for offset in range(size):
        letters[offset] = _LETTERS[bases[offset]]
    at = put(text, at + size, (TAB,))
    if not len(read.qualities):
        return put(text, at, (STAR,))
    qualities, letters = read.qualities[begin:], text[at:]
    for offset in range(size):
        letters[offset] = qualities[np.uint64(size - 1 - offset if is_reverse else offset)]
    return at + size


@inline
def _put_differences(text: Array, at: int, genome: Genome, read: Read, hit: Any) -> int:
    """The value of MD."""
    piece, position = piece_of(genome, read.strands, hit)[0], hit["position"]
    if not hit["edits"]:
        return put_digits(text, at, len(piece))
    agreed = done = 0
    for operation in read.operations[hit["first_operation"] : counted_end(hit, read.operations)]:
        length, kind = operation >> 2, operation & 3
        if kind == DELETED:
            at, agreed = put(text, put_digits(text, at, agreed), (_CARET,)), 0
            for offset in range(length):
                at = put(text, at, (_LETTERS[forward_base(genome.packed, position + offset)],))
        elif kind == PAIRED:
            for offset in range(length):
                base, agreed = forward_base(genome.packed, position + offset), agreed + 1
                if piece[np.uint64(done + offset)] != base:
                    at, agreed = put(text, put_digits(text, at, agreed - 1), (_LETTERS[base],)), 0
        done, position = done + length * (kind != DELETED), position + length * (kind != INSERTED)
    return put_digits(text, at, agreed)


@inline
def _put_splits(text: Array, at: int, style: Style, read: Read, own: int) -> int:
    """The SA tag, if the read has other records that are not secondary."""
    start = at
    for number in range(len(read.hits)):
        hit = read.hits[number]
        if number == own or not hit["is_printed"] or hit["parent"] != NO_PARENT:
            continue
        at = put_contig(
            text, put(text, at, _SA) if at == start else at, style.contigs, hit["contig"]
        )
        at = put_number(text, at, COMMA, _position(style, hit))
        at = _put_cigar(text, put(text, at, (COMMA, _strand(hit), COMMA)), read, hit, False)
        at = put_number(text, put_number(text, at, COMMA, hit["quality"]), COMMA, hit["edits"])
        at = put(text, at, (_SEMICOLON,))
    return at


@inline
def _put_alternatives(text: Array, at: int, style: Style, read: Read, own: int) -> int:
    """The XA tag, if the record has alternatives to list."""
    start = at
    for hit in read.hits:
        if hit["parent"] != own or not hit["is_alternative"]:
            continue
        at = put_contig(
            text, put(text, at, _XA) if at == start else at, style.contigs, hit["contig"]
        )
        at = put_number(text, put(text, at, (COMMA,)), _strand(hit), _position(style, hit))
        at = _put_cigar(text, put(text, at, (COMMA,)), read, hit, False)
        at = put(text, put_number(text, at, COMMA, hit["edits"]), (_SEMICOLON,))
    return at


@inline
def _strand(hit: Any) -> int:
    return MINUS if hit["is_reverse"] else PLUS
