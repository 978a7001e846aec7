"""A compiled FASTQ parser, which takes a file one chunk at a time."""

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

CHUNK_BYTES = 4 << 20  # enough for a record with MAX_READ_LENGTH bases
MIN_RECORD_BYTES = len("@\n\n+\n\n")
_CODES = encode(bytes(range(256)))
_NEWLINE, _SPACE, _AT, _PLUS, _TILDE, _RETURN = b"\n @+~\r"


class Status(IntEnum):
    """Why the parser stopped."""

    OK = 0
    INCOMPLETE = 1
    NO_AT = 2
    NO_PLUS = 3
    QUALITY_COUNT = 4
    TOO_LONG = 5
    BAD_QUALITY = 6
    ONLY_CR = 7


_MESSAGES = {
    Status.INCOMPLETE: "the file ends in the middle of this record",
    Status.NO_AT: "expected a FASTQ record, which starts with '@'",
    Status.NO_PLUS: "this record's third line does not start with '+'; FASTQ wrapped over more "
    "than four lines per record is not supported (`seqtk seq` unwraps it)",
    Status.QUALITY_COUNT: "this record does not have as many qualities as bases",
    Status.BAD_QUALITY: "this record has a quality that is not a character from '!' to '~'",
    Status.ONLY_CR: "lines end in a carriage return alone; `tr '\\r' '\\n'` converts them",
    Status.TOO_LONG: f"this read is over the limit of {MAX_READ_LENGTH:,} bases",
}


def fastq_chunks(path: Path, stream: io.BufferedReader, comments: bool = False) -> Iterator[Reads]:
    """Yield the reads of each chunk. A record that a chunk cuts off is carried into the next."""
    raw, line = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8), 1
    is_last = False
    while not is_last:
        more = stream.read(CHUNK_BYTES)
        is_last = not more
        raw += more or b"\n"
        bounds, name_bounds = np.empty((2, len(raw) // MIN_RECORD_BYTES + 1), np.int64)
        bounds[0] = name_bounds[0] = 0
        bases, qualities = np.empty((2, len(raw) // 2), np.uint8)
        names = np.empty(len(raw), np.uint8)
        chunk = Reads(bases, bounds, names, name_bounds, qualities)
        count, used, lines, status = _parse_fastq(
            np.frombuffer(raw, np.uint8), _CODES, comments, chunk
        )
        raw, line = raw[used:], line + lines
        if status == Status.INCOMPLETE and len(raw) > CHUNK_BYTES:
            status = Status.TOO_LONG
        if status != Status.OK and (is_last or status != Status.INCOMPLETE):
            if b"\r+" in raw.partition(b"\n")[0]:
                status = Status.ONLY_CR
            raise InputError(f"{path}, line {line}: {_MESSAGES[status]}")
        # Many chunks may be waiting, so none keeps the arrays that were sized for the worst case.
        bounds, name_bounds = bounds[: count + 1].copy(), name_bounds[: count + 1].copy()
        yield Reads(bases, bounds, names[: name_bounds[-1]].copy(), name_bounds, qualities)


@bare
def _parse_fastq(
    raw: Array, codes: Array, comments: bool, reads: Reads
) -> tuple[int, int, int, Status]:
    """Parse whole records into `reads`, up to the end of `raw` or the first bad record.

    Return the numbers of records, bytes and lines consumed, and why parsing stopped.
    """
    count = start = lines = 0
    while start < len(raw):
        header_end, sequence = _find_line_end(raw, start)
        if header_end == start and sequence <= len(raw):  # a blank line
            start, lines = sequence, lines + 1
            continue
        if header_end > start and raw[start] != _AT:
            return count, start, lines, Status.NO_AT
        sequence_end, plus = _find_line_end(raw, sequence)
        _, quality = _find_line_end(raw, plus)
        quality_end, next_record = _find_line_end(raw, quality)
        length = sequence_end - sequence
        if length > MAX_READ_LENGTH:
            return count, start, lines, Status.TOO_LONG
        if next_record > len(raw):
            return count, start, lines, Status.INCOMPLETE
        if raw[plus] != _PLUS:
            return count, start, lines, Status.NO_PLUS
        if quality_end - quality != length:
            return count, start, lines, Status.QUALITY_COUNT
        bases, letters = reads.bases[reads.bounds[count] :], raw[sequence:]
        for offset in range(length):
            bases[offset] = codes[letters[offset]]
        qualities, letters, has_bad_quality = (
            reads.qualities[reads.bounds[count] :],
            raw[quality:],
            False,
        )
        for offset in range(length):
            qualities[offset] = letters[offset]
            has_bad_quality |= (letters[offset] <= np.uint8(_SPACE)) | (
                letters[offset] > np.uint8(_TILDE)
            )
        if has_bad_quality:
            return count, start, lines, Status.BAD_QUALITY
        name, size = reads.names[reads.name_bounds[count] :], 0
        while raw[start + 1 + size] > _SPACE:
            name[size] = raw[start + 1 + size]
            size += 1
        if comments:  # as in bwa, with any spaces at its end
            size = sequence - start - 2 - (raw[sequence - 2] == _RETURN)
            for offset in range(size):
                name[offset] = raw[start + 1 + offset]
        reads.bounds[count + 1] = reads.bounds[count] + length
        reads.name_bounds[count + 1] = reads.name_bounds[count] + size
        count, start, lines = count + 1, next_record, lines + 4
    return count, start, lines, Status.OK


@inline
def _find_line_end(raw: Array, start: int) -> tuple[int, int]:
    """Where the line at `start` ends, less trailing white space, and where the next begins."""
    end = newline = start + _find_newline(raw[start:])
    while end > start and raw[end - 1] <= _SPACE:
        end -= 1
    return end, newline + 1


@intrinsic
def _find_newline(_typing: Any, raw: Any) -> Any:
    """The offset of the first newline, or the array's length if it has none. This calls memchr."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, byte = context.make_array(raw)(context, builder, arguments[0]), ir.IntType(32)
        memchr_type = ir.FunctionType(array.data.type, [array.data.type, byte, cgutils.intp_t])
        memchr = cgutils.get_or_insert_function(builder.module, memchr_type, "memchr")
        found = builder.call(memchr, [array.data, byte(_NEWLINE), array.nitems])
        offset = builder.sub(
            *(builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (found, array.data))
        )
        return builder.select(cgutils.is_null(builder, found), array.nitems, offset)

    return numba.int64(raw), emit
