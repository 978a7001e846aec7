"""Batches of reads, of bounded size, from a FASTQ or FASTA file that may be compressed."""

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

# Each read counts for this many extra bases, so that a batch of empty reads is bounded too.
READ_OVERHEAD = 16


def read_batches(path: Path, batch_bases: int) -> Iterator[Reads]:
    """Yield batches of about `batch_bases` bases. A read's name is its header's first word."""
    pending: list[Reads] = []
    remaining, is_empty = batch_bases, True
    for chunk in _chunks(path):
        weight, first = chunk.bounds + READ_OVERHEAD * np.arange(chunk.size + 1), 0
        while first < chunk.size:
            last = min(int(np.searchsorted(weight, weight[first] + remaining)), chunk.size)
            pending.append(chunk.part(first, last))
            remaining, first, is_empty = remaining - (weight[last] - weight[first]), last, False
            if remaining <= 0:
                batch, pending, remaining = concatenate_reads(pending), [], batch_bases
                yield batch
    if pending:
        yield concatenate_reads(pending)
    if is_empty:
        warnings.warn(f"{path}: holds no reads", InputWarning, stacklevel=2)


def concatenate_reads(parts: Sequence[Reads]) -> Reads:
    """A copy of the reads of all parts, as one batch."""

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
    """A batch of reads from their names and their sequences in ASCII."""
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
