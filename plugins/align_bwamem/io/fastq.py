"""A compiled FASTQ parser, which takes a file one chunk at a time."""

from enum import IntEnum
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from align_bwamem.io.convert import COPY, ENCODE, WIDTH, convert
from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import Array, InputError, lanes
from hetbench.jit import bare, inline, intrinsic, trailing_zeros

CHUNK_BYTES = 4 << 20  # enough for a record with MAX_READ_LENGTH bases
MIN_RECORD_BYTES = len("@\n\n+\n\n")
_NEWLINE, _SPACE, _AT, _PLUS, _TILDE, _RETURN, _TAB, _DELETE = b"\n @+~\r\t\x7f"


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
    BAD_NAME = 8


_MESSAGES = {
    Status.INCOMPLETE: "the file ends in the middle of this record",
    Status.NO_AT: "expected a FASTQ record, which starts with '@'",
    Status.NO_PLUS: "this record's third line does not start with '+'; FASTQ wrapped over more "
    "than four lines per record is not supported (`seqtk seq` unwraps it)",
    Status.QUALITY_COUNT: "this record does not have as many qualities as bases",
    Status.BAD_QUALITY: "this record has a quality that is not a character from '!' to '~'",
    Status.ONLY_CR: "lines end in a carriage return alone; `tr '\\r' '\\n'` converts them",
    Status.BAD_NAME: "this record's name has a control character",
    Status.TOO_LONG: f"this read is over the limit of {MAX_READ_LENGTH:,} bases",
}


class Parser:
    """Takes a file's bytes in blocks. A record that a block cuts off is carried into the next."""

    def __init__(self, path: Path, comments: bool) -> None:
        self._path, self._comments = path, comments
        self._rest, self._line = np.empty(0, np.uint8), 1
        # These are sized for the worst case, so the reads get copies of the parts that are used.
        self._bounds, self._names = np.zeros((2, 0), np.int64), np.empty(0, np.uint8)

    def parse(self, block: bytes) -> Reads:
        """The records that this block completes. An empty block ends the file."""
        raw = np.concatenate([self._rest, np.frombuffer(block or b"\n", np.uint8)])
        if len(self._names) < len(raw):
            self._names = np.empty(2 * len(raw), np.uint8)
            self._bounds = np.zeros((2, len(self._names) // MIN_RECORD_BYTES + 1), np.int64)
        bases, qualities = np.empty((2, len(raw) // 2), np.uint8)
        chunk = Reads(bases, self._bounds[0], self._names, self._bounds[1], qualities)
        count, used, lines, status = _parse_fastq(raw, self._comments, chunk)
        self._rest, self._line = raw[used:], self._line + lines
        if status == Status.INCOMPLETE and len(self._rest) > CHUNK_BYTES:
            status = Status.TOO_LONG
        if status != Status.OK and (not block or status != Status.INCOMPLETE):
            if b"\r+" in self._rest.tobytes().partition(b"\n")[0]:
                status = Status.ONLY_CR
            raise InputError(f"{self._path}, line {self._line}: {_MESSAGES[status]}")
        bounds, name_bounds = self._bounds[:, : count + 1].copy()
        return Reads(bases, bounds, self._names[: name_bounds[-1]].copy(), name_bounds, qualities)


@bare
def _parse_fastq(raw: Array, comments: bool, reads: Reads) -> tuple[int, int, int, Status]:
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
        if _printable_run(raw, quality) < length:
            return count, start, lines, Status.BAD_QUALITY
        name_end = _find_name_end(raw, start + 1)
        if not _is_separator(raw, name_end):
            return count, start, lines, Status.BAD_NAME
        if comments:  # as in bwa, with any spaces at its end
            size = sequence - start - 2 - (raw[sequence - 2] == _RETURN)
        else:
            size = name_end - start - 1
        at, name = reads.bounds[count], raw[start + 1 : start + 1 + size]
        convert(raw[quality:quality_end], reads.qualities, at, COPY)
        reads.bounds[count + 1] = convert(raw[sequence:sequence_end], reads.bases, at, ENCODE)
        reads.name_bounds[count + 1] = convert(name, reads.names, reads.name_bounds[count], COPY)
        count, start, lines = count + 1, next_record, lines + 4
    return count, start, lines, Status.OK


@inline
def _find_name_end(raw: Array, start: int) -> int:
    """The place of the first space or ASCII control character from `start` on."""
    end = start + _printable_run(raw, start)
    while raw[end] > _SPACE and raw[end] != _DELETE:  # a name that is not ASCII
        end += 1
    return end


@inline
def _is_separator(raw: Array, at: int) -> bool:
    """Whether a space, a tab or a line's end is here."""
    while raw[at] == _RETURN:
        at += 1
    return bool(raw[at] == _SPACE or raw[at] == _TAB or raw[at] == _NEWLINE)


@inline
def _printable_run(raw: Array, start: int) -> int:
    """How many bytes from `start` on are from '!' to '~'. A line's end stops them."""
    end = start
    while end + WIDTH <= len(raw):
        beyond = lanes.subtract_saturating(
            lanes.subtract(lanes.load(raw, end, WIDTH), _SPACE + 1), _TILDE - _SPACE - 1
        )
        others = ~lanes.to_bits(lanes.equal(beyond, 0)) & np.uint64((1 << WIDTH) - 1)
        if others:
            return int(end + trailing_zeros(others) - start)
        end += WIDTH
    while _SPACE < raw[end] <= _TILDE:
        end += 1
    return end - start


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
