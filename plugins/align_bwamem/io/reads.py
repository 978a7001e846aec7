"""Chunks of reads, from a FASTQ or FASTA file that may be compressed."""

import codecs
import contextlib
import io
import warnings
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np

from align_bwamem.io import fastq, pairs
from align_bwamem.io.batches import READ_OVERHEAD
from align_bwamem.io.overlap import read_ahead
from align_bwamem.io.profile import PARSING, READING, Profile
from align_bwamem.io.text import name_and_comment
from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import InputError, InputWarning
from hetbench.jit import bare
from hetbench.sequences import encode, open_unpacked, parse_fasta

BLOCKS_AHEAD = 2
MAX_NAME_BYTES = 254  # in SAM
ALIGNMENTS = {b"BAM\1": "BAM", b"CRAM": "CRAM", b"@HD\tVN:": "SAM", b"@SQ\tSN:": "SAM"}
_AT = ord("@")


def read_chunks(
    path: Path, *, for_sam: bool = False, comments: bool = False, profile: Profile | None = None
) -> Generator[Reads, None, None]:
    """Yield a few megabytes of reads at a time. With `comments`, a name is the whole header."""
    count, profile = 0, profile or Profile()
    with contextlib.closing(read_ahead(_blocks(path, comments, profile), BLOCKS_AHEAD)) as blocks:
        parse = profile.timed(PARSING, fastq.Parser(path, comments).parse)
        for block in blocks:
            chunk = parse(block) if isinstance(block, bytes) else block
            if for_sam and (bad := profile.timed(PARSING, _first_bad_name)(chunk)) < chunk.size:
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


def _blocks(path: Path, comments: bool, profile: Profile) -> Generator[bytes | Reads, None, None]:
    """The reads of a FASTA file, or else the bytes of a FASTQ file, which end with b""."""
    with open_unpacked(path) as stream:
        head = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip()
        for magic, kind in ALIGNMENTS.items():
            if head.startswith(magic):
                command = f"{pairs.feeding_command(path)} | bench align -p REFERENCE -"
                raise InputError(f"{path}: is {kind}, not FASTQ; feed it with `{command}`")
        if head.startswith(b">"):
            chunks = _fasta_chunks(path, stream, comments)
            yield from iter(lambda: profile.timed(READING, next)(chunks, None), None)
            return
        # Reading past the stream's buffer saves a copy that would hold the GIL.
        buffered, raw = io.BytesIO(stream.read1().removeprefix(codecs.BOM_UTF8)), stream.raw
        while True:
            with profile.timing(READING):
                block = buffered.read(fastq.CHUNK_BYTES)
                block += raw.read(fastq.CHUNK_BYTES - len(block)) or b""
            yield block
            if not block:
                return


@bare
def _first_bad_name(reads: Reads) -> int:
    for read in range(len(reads.bounds) - 1):
        name = name_and_comment(reads, read)[0]
        if len(name) > MAX_NAME_BYTES or (len(name) and name[0] == _AT):
            return read
    return len(reads.bounds) - 1


def from_letters(names: Sequence[bytes], sequences: Sequence[bytes]) -> Reads:
    """A batch of reads from their names and their sequences in ASCII."""
    return Reads(
        # The copy is writable, so as to have FASTQ's type in numba.
        encode(b"".join(sequences), u_is_t=True).copy(),
        np.cumsum([0, *map(len, sequences)]),
        np.frombuffer(b"".join(names), np.uint8).copy(),
        np.cumsum([0, *map(len, names)]),
    )


def _fasta_chunks(path: Path, stream: io.BufferedReader, comments: bool) -> Iterator[Reads]:
    names: list[bytes] = []
    sequences, size = [], 0
    for record in parse_fasta(path, stream, max_length=MAX_READ_LENGTH):
        header = record.header.encode(errors="surrogateescape").lstrip()
        names.append(header if comments else b"".join(header.split()[:1]))
        sequences.append(record.letters)
        size += len(record.letters) + READ_OVERHEAD
        if size >= fastq.CHUNK_BYTES:
            yield from_letters(names, sequences)
            names, sequences, size = [], [], 0
    yield from_letters(names, sequences)
