"""Reads FASTQ or FASTA, plain or compressed, in batches of bounded size."""

import codecs
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from align_bwamem.io.fastq import CHUNK_BYTES, fastq_chunks
from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import Array, InputWarning
from hetbench.sequences import encode, open_unpacked, parse_fasta

# Towards a batch's size a read counts for this many bases more, so that empty ones also fill it.
READ_OVERHEAD = 16


def read_batches(path: Path, batch_bases: int) -> Iterator[Reads]:
    """Batches of about so many bases. A name is the header up to its first white space."""
    pending: list[Reads] = []
    room, is_empty = batch_bases, True
    for chunk in _chunks(path):
        weight, first = chunk.bounds + READ_OVERHEAD * np.arange(chunk.size + 1), 0
        while first < chunk.size:
            last = min(int(np.searchsorted(weight, weight[first] + room)), chunk.size)
            pending.append(chunk.part(first, last))
            room, first, is_empty = room - (weight[last] - weight[first]), last, False
            if room <= 0:
                batch, pending, room = join_reads(pending), [], batch_bases
                yield batch
    if pending:
        yield join_reads(pending)
    if is_empty:
        warnings.warn(f"{path}: holds no reads", InputWarning, stacklevel=2)


def join_reads(parts: Sequence[Reads]) -> Reads:
    def letters(pieces: Iterable[tuple[Array, Array]]) -> Array:
        items = (values[bounds[0] : bounds[-1]] for values, bounds in pieces)
        return np.concatenate([np.empty(0, np.uint8), *items])

    def bounds(pieces: Iterable[Array]) -> Array:
        return np.concatenate([[0], *map(np.diff, pieces)]).cumsum()

    return Reads(
        letters((part.bases, part.bounds) for part in parts),
        bounds(part.bounds for part in parts),
        letters((part.names, part.name_bounds) for part in parts),
        bounds(part.name_bounds for part in parts),
        letters((part.qualities, part.bounds) for part in parts),
    )


def from_letters(names: Sequence[bytes], sequences: Sequence[bytes]) -> Reads:
    return Reads(
        encode(b"".join(sequences)),
        np.cumsum([0, *map(len, sequences)]),
        np.frombuffer(b"".join(names), np.uint8),
        np.cumsum([0, *map(len, names)]),
    )


def _chunks(path: Path) -> Iterator[Reads]:
    with open_unpacked(path) as stream:
        is_fasta = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip().startswith(b">")
        yield from (_fasta_chunks if is_fasta else fastq_chunks)(path, stream)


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
