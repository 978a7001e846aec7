"""Chunks of reads, from FASTQ or FASTA that may be compressed, or from unaligned BAM or CRAM."""

import codecs
import contextlib
import io
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_bwamem.io import fastq, unaligned
from align_bwamem.io.batches import READ_OVERHEAD
from align_bwamem.io.inflating import Cores, open_inflating
from align_bwamem.io.overlap import read_ahead
from align_bwamem.io.profile import PARSING, READING, Profile
from align_bwamem.io.text import name_and_comment
from align_bwamem.problem import MAX_READ_LENGTH, Reads
from hetbench import InputError, InputWarning
from hetbench.jit import bare
from hetbench.sequences import encode, parse_fasta

BLOCKS_AHEAD = 2
MAX_NAME_BYTES = 254  # in SAM
_AT = ord("@")


class Unaligned(NamedTuple):
    """Says that a file is BAM, CRAM or SAM, whose pairs are neighbours named /1 and /2."""

    read_groups: Sequence[str]  # the header lines for the RG tags in the reads' comments


def read_chunks(
    path: Path,
    *,
    for_sam: bool = False,
    comments: bool = False,
    keeps_read_groups: bool = True,
    on_unaligned: Callable[[Unaligned], None] = lambda _: None,
    cores: Cores | None = None,
    profile: Profile | None = None,
) -> Generator[Reads, None, None]:
    """Yield a few megabytes of reads at a time. With `comments`, a name is the whole header."""
    count, profile = 0, profile or Profile()
    tags = unaligned.Tags(comments, keeps_read_groups)
    source = _blocks(path, tags, on_unaligned, cores or Cores(), profile)
    with contextlib.closing(read_ahead(source, BLOCKS_AHEAD)) as blocks:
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


def _blocks(
    path: Path,
    tags: unaligned.Tags,
    on_unaligned: Callable[[Unaligned], None],
    cores: Cores,
    profile: Profile,
) -> Generator[bytes | Reads, None, None]:
    """The reads of a FASTA file, or else the bytes of FASTQ, which end with b""."""
    with open_inflating(path, cores) as stream:
        head = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip()
        if head.startswith(b">"):
            chunks = _fasta_chunks(path, stream, tags.are_kept)
            yield from iter(lambda: profile.timed(READING, next)(chunks, None), None)
            return
        if kind := unaligned.kind_of(head):
            with unaligned.as_fastq(path, kind, stream, tags) as (read_groups, text):
                on_unaligned(Unaligned(read_groups))
                yield from iter(lambda: profile.timed(READING, text.read)(fastq.CHUNK_BYTES), b"")
        else:
            # Reading past the stream's buffer saves a copy that would hold the GIL.
            buffered = io.BytesIO(stream.read1().removeprefix(codecs.BOM_UTF8))

            def read() -> bytes:
                block = buffered.read(fastq.CHUNK_BYTES)
                return block + (stream.raw.read(fastq.CHUNK_BYTES - len(block)) or b"")

            yield from iter(profile.timed(READING, read), b"")
    yield b""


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
