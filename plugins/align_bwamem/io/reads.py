"""Batches of reads, of bounded size, from a FASTQ or FASTA file that may be compressed."""

import codecs
import io
import shlex
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from align_bwamem.io.fastq import CHUNK_BYTES, fastq_chunks
from align_bwamem.io.text import name_and_comment
from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import Array, InputError, InputWarning
from hetbench.jit import bare
from hetbench.sequences import encode, open_unpacked, parse_fasta

# Each read counts for this many extra bases, so that a batch of empty reads is bounded too.
READ_OVERHEAD = 16
MAX_NAME_BYTES = 254  # in SAM
ALIGNMENTS = {b"BAM\1": "BAM", b"CRAM": "CRAM", b"@HD\tVN:": "SAM", b"@SQ\tSN:": "SAM"}
_AT = ord("@")


def batches_of(chunks: Iterable[Reads], batch_bases: int) -> Iterator[Reads]:
    """The same reads, in batches of about `batch_bases` bases."""
    pending: list[Reads] = []
    remaining = batch_bases
    for chunk in chunks:
        weight, first = chunk.bounds + READ_OVERHEAD * np.arange(chunk.size + 1), 0
        while first < chunk.size:
            last = min(int(np.searchsorted(weight, weight[first] + remaining)), chunk.size)
            pending.append(chunk.part(first, last))
            remaining, first = remaining - (weight[last] - weight[first]), last
            if remaining <= 0:
                batch, pending, remaining = concatenate_reads(pending), [], batch_bases
                yield batch
    if pending:
        yield concatenate_reads(pending)


def read_chunks(
    path: Path, *, for_sam: bool = False, comments: bool = False
) -> Generator[Reads, None, None]:
    """Yield a few megabytes of reads at a time. With `comments`, a name is the whole header."""
    count = 0
    with open_unpacked(path) as stream:
        head = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip()
        if kind := next(
            (name for magic, name in ALIGNMENTS.items() if head.startswith(magic)), None
        ):
            command = f"samtools fastq {shlex.quote(str(path))} | bench align -p REFERENCE -"
            raise InputError(f"{path}: is {kind}, not FASTQ; feed it with `{command}`")
        for chunk in (_fasta_chunks if head.startswith(b">") else fastq_chunks)(
            path, stream, comments
        ):
            if for_sam and (bad := _first_bad_name(chunk)) < chunk.size:
                raise InputError(
                    f"{path}, record {count + bad + 1:,}: SAM cannot hold the name "
                    f"{chunk.name(bad)[:40]!r}, as it starts with '@' or has more than "
                    f"{MAX_NAME_BYTES} characters"
                )
            count += chunk.size
            if chunk.size:
                yield chunk
    if not count:
        warnings.warn(f"{path}: holds no reads", InputWarning, stacklevel=2)


@bare
def _first_bad_name(reads: Reads) -> int:
    for read in range(len(reads.bounds) - 1):
        name = name_and_comment(reads, read)[0]
        if len(name) > MAX_NAME_BYTES or (len(name) and name[0] == _AT):
            return read
    return len(reads.bounds) - 1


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


def _fasta_chunks(path: Path, stream: io.BufferedReader, comments: bool) -> Iterator[Reads]:
    names: list[bytes] = []
    sequences, size = [], 0
    for record in parse_fasta(path, stream, max_length=MAX_READ_LENGTH):
        names.append(
            (record.header.lstrip() if comments else record.name).encode(errors="surrogateescape")
        )
        sequences.append(record.letters)
        size += len(record.letters) + READ_OVERHEAD
        if size >= CHUNK_BYTES:
            yield from_letters(names, sequences)
            names, sequences, size = [], [], 0
    yield from_letters(names, sequences)
