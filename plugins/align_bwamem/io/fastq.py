"""Parses FASTQ, a chunk of text at a time."""

import codecs
import io
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import Array, InputError
from hetbench.jit import bare, inline, intrinsic
from hetbench.sequences import encode

CHUNK_BYTES = 4 << 20  # which holds a record of the longest read
SHORTEST_RECORD = len("@\n\n+\n\n")
_CODES = encode(bytes(range(256)))
_NEWLINE, _SPACE, _AT, _PLUS, _TILDE = b"\n @+~"


class Fault(IntEnum):
    NONE = 0
    INCOMPLETE = 1
    NO_AT = 2
    NO_PLUS = 3
    QUALITY = 4
    TOO_LONG = 5
    NOT_A_QUALITY = 6
    ONLY_CR = 7


_CAUSES = {
    Fault.INCOMPLETE: "the file ends in the middle of this record",
    Fault.NO_AT: "expected a FASTQ record, which starts with '@'",
    Fault.NO_PLUS: "this record's third line does not start with '+'; FASTQ wrapped over more "
    "than four lines a record is not read (`seqtk seq` unwraps it)",
    Fault.QUALITY: "this record has not as many qualities as bases",
    Fault.NOT_A_QUALITY: "this record has a quality that is not a character from '!' to '~'",
    Fault.ONLY_CR: "lines end in a carriage return alone; `tr '\\r' '\\n'` converts them",
    Fault.TOO_LONG: f"this read is past the limit of {MAX_READ_LENGTH:,} bases",
}


def fastq_chunks(path: Path, stream: io.BufferedReader) -> Iterator[Reads]:
    text, line = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8), 1
    is_last = False
    while not is_last:
        more = stream.read(CHUNK_BYTES)
        is_last = not more
        text += more or b"\n"
        bounds, name_bounds = np.empty((2, len(text) // SHORTEST_RECORD + 1), np.int64)
        bounds[0] = name_bounds[0] = 0
        bases, names, qualities = np.empty((3, len(text)), np.uint8)
        chunk = Reads(bases, bounds, names, name_bounds, qualities)
        count, used, lines, fault = _parse_fastq(np.frombuffer(text, np.uint8), _CODES, chunk)
        text, line = text[used:], line + lines
        if fault == Fault.INCOMPLETE and len(text) > CHUNK_BYTES:
            fault = Fault.TOO_LONG
        if fault != Fault.NONE and (is_last or fault != Fault.INCOMPLETE):
            if b"\r+" in text.partition(b"\n")[0]:
                fault = Fault.ONLY_CR
            raise InputError(f"{path}, line {line}: {_CAUSES[fault]}")
        yield chunk.part(0, count)


@bare
def _parse_fastq(text: Array, codes: Array, reads: Reads) -> tuple[int, int, int, Fault]:
    """Fill `reads`. Return the records, bytes and lines taken, and what stopped the next record."""
    count = start = lines = 0
    while start < len(text):
        header_end, sequence = _line(text, start)
        if header_end == start and sequence <= len(text):  # a blank line
            start, lines = sequence, lines + 1
            continue
        if header_end > start and text[start] != _AT:
            return count, start, lines, Fault.NO_AT
        sequence_end, plus = _line(text, sequence)
        _, quality = _line(text, plus)
        quality_end, following = _line(text, quality)
        length = sequence_end - sequence
        if length > MAX_READ_LENGTH:
            return count, start, lines, Fault.TOO_LONG
        if following > len(text):
            return count, start, lines, Fault.INCOMPLETE
        if text[plus] != _PLUS:
            return count, start, lines, Fault.NO_PLUS
        if quality_end - quality != length:
            return count, start, lines, Fault.QUALITY
        bases, letters = reads.bases[reads.bounds[count] :], text[sequence:]
        for offset in range(length):
            bases[offset] = codes[letters[offset]]
        qualities, letters, strays = reads.qualities[reads.bounds[count] :], text[quality:], False
        for offset in range(length):
            qualities[offset] = letters[offset]
            strays |= (letters[offset] <= np.uint8(_SPACE)) | (letters[offset] > np.uint8(_TILDE))
        if strays:
            return count, start, lines, Fault.NOT_A_QUALITY
        name, size = reads.names[reads.name_bounds[count] :], 0
        while text[start + 1 + size] > _SPACE:
            name[size] = text[start + 1 + size]
            size += 1
        reads.bounds[count + 1] = reads.bounds[count] + length
        reads.name_bounds[count + 1] = reads.name_bounds[count] + size
        count, start, lines = count + 1, following, lines + 4
    return count, start, lines, Fault.NONE


@inline
def _line(text: Array, start: int) -> tuple[int, int]:
    """Where a line ends without its trailing white space, and where the next begins."""
    end = newline = start + _find_newline(text[start:])
    while end > start and text[end - 1] <= _SPACE:
        end -= 1
    return end, newline + 1


@intrinsic
def _find_newline(_typing: Any, text: Any) -> Any:
    """By the C library's memchr. It is the text's length if there is none."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, byte = context.make_array(text)(context, builder, arguments[0]), ir.IntType(32)
        kind = ir.FunctionType(array.data.type, [array.data.type, byte, cgutils.intp_t])
        memchr = cgutils.get_or_insert_function(builder.module, kind, "memchr")
        found = builder.call(memchr, [array.data, byte(_NEWLINE), array.nitems])
        offset = builder.sub(
            *(builder.ptrtoint(one, cgutils.intp_t) for one in (found, array.data))
        )
        return builder.select(cgutils.is_null(builder, found), array.nitems, offset)

    return numba.int64(text), emit
