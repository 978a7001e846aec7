"""Reads FASTQ or FASTA, plain or compressed, in batches of bounded size."""

import codecs
import io
import warnings
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import Array, InputError, InputWarning
from hetbench.jit import bare, inline
from hetbench.sequences import encode, open_unpacked, parse_fasta

CHUNK_BYTES = 4 << 20  # which holds a record of the longest read
# Towards a batch's size a read counts for this many bases more, so that empty ones also fill it.
READ_OVERHEAD = 16
_CODES = encode(bytes(range(256)))
_NEWLINE, _SPACE, _AT, _PLUS = b"\n @+"


class Fault(IntEnum):
    NONE = 0
    INCOMPLETE = 1
    NO_AT = 2
    NO_PLUS = 3
    QUALITY = 4
    TOO_LONG = 5


_CAUSES = {
    Fault.INCOMPLETE: "the file ends in the middle of this record",
    Fault.NO_AT: "expected a FASTQ record, which starts with '@'",
    Fault.NO_PLUS: "this record's third line does not start with '+'; FASTQ wrapped over more "
    "than four lines a record is not read (`seqtk seq` unwraps it)",
    Fault.QUALITY: "this record has not as many qualities as bases",
    Fault.TOO_LONG: f"this read is past the limit of {MAX_READ_LENGTH:,} bases",
}


def read_batches(path: Path, batch_bases: int) -> Iterator[Reads]:
    """Batches of about so many bases. A name is the header up to its first white space."""
    pending: list[Reads] = []
    room, is_empty = batch_bases, True
    for chunk in _chunks(path):
        weight, first = chunk.bounds + READ_OVERHEAD * np.arange(chunk.size + 1), 0
        while first < chunk.size:
            last = min(int(np.searchsorted(weight, weight[first] + room)), chunk.size)
            pending.append(_part(chunk, first, last))
            room, first, is_empty = room - (weight[last] - weight[first]), last, False
            if room <= 0:
                batch, pending, room = join_reads(pending), [], batch_bases
                yield batch
    if pending:
        yield join_reads(pending)
    if is_empty:
        warnings.warn(f"{path}: holds no reads", InputWarning, stacklevel=2)


def join_reads(parts: Sequence[Reads]) -> Reads:
    def joined(pieces: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        lengths = np.concatenate([[0], *(np.diff(bounds) for _, bounds in pieces)])
        items = (values[bounds[0] : bounds[-1]] for values, bounds in pieces)
        return np.concatenate([np.empty(0, np.uint8), *items]), lengths.cumsum()

    return Reads(*joined([part[:2] for part in parts]), *joined([part[2:] for part in parts]))


def from_letters(names: Sequence[bytes], sequences: Sequence[bytes]) -> Reads:
    return Reads(
        encode(b"".join(sequences)),
        np.cumsum([0, *map(len, sequences)]),
        np.frombuffer(b"".join(names), np.uint8),
        np.cumsum([0, *map(len, names)]),
    )


def _part(reads: Reads, first: int, last: int) -> Reads:
    part = slice(first, last + 1)
    return reads._replace(bounds=reads.bounds[part], name_bounds=reads.name_bounds[part])


def _chunks(path: Path) -> Iterator[Reads]:
    with open_unpacked(path) as stream:
        is_fasta = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip().startswith(b">")
        yield from (_fasta_chunks if is_fasta else _fastq_chunks)(path, stream)


def _fasta_chunks(path: Path, stream: io.BufferedReader) -> Iterator[Reads]:
    names: list[bytes] = []
    sequences, size = [], 0
    for record in parse_fasta(path, stream, max_length=MAX_READ_LENGTH):
        names.append(record.name.encode(errors="surrogateescape"))
        sequences.append(record.letters)
        size += len(record.letters) + READ_OVERHEAD
        if size >= CHUNK_BYTES:
            yield from_letters(names, sequences)
            names, sequences, size = [], [], 0
    yield from_letters(names, sequences)


def _fastq_chunks(path: Path, stream: io.BufferedReader) -> Iterator[Reads]:
    text, line = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8), 1
    is_last = False
    while not is_last:
        more = stream.read(CHUNK_BYTES)
        is_last = not more
        text += more or b"\n"
        bounds, name_bounds = np.zeros((2, text.count(b"\n") // 4 + 1), np.int64)
        bases, names = np.empty((2, len(text)), np.uint8)
        chunk = Reads(bases, bounds, names, name_bounds)
        count, used, lines, fault = _parse_fastq(np.frombuffer(text, np.uint8), _CODES, chunk)
        text, line = text[used:], line + lines
        if fault == Fault.INCOMPLETE and len(text) > CHUNK_BYTES:
            fault = Fault.TOO_LONG
        if fault != Fault.NONE and (is_last or fault != Fault.INCOMPLETE):
            raise InputError(f"{path}, line {line}: {_CAUSES[fault]}")
        yield _part(chunk, 0, count)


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
    newline = start
    while newline < len(text) and text[np.uint64(newline)] != _NEWLINE:
        newline += 1
    end = newline
    while end > start and text[end - 1] <= _SPACE:
        end -= 1
    return end, newline + 1
