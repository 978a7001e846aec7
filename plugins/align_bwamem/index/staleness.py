"""Compares a FASTA file with an index's genome, in bounded memory and at the speed of a disk."""

import codecs
import contextlib
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from align_bwamem.index.genome import FIRST_STATE, Genome, pack
from hetbench.sequences import MAX_HEADER_LENGTH, TrailingBytesError, encode, open_unpacked

CHUNK_BYTES = 1 << 20
_HEADER = re.compile(rb">([^\r\n]*)")


def differing_file(genome: Genome, fasta: Path) -> str | None:
    """The suffix .pac if the FASTA file has other bases, .ann if only other contigs, or None."""
    with contextlib.suppress(TrailingBytesError), open_unpacked(fasta) as stream:
        return _compare(genome, _chunks(stream))
    # bwa passes over bytes after gzip data. Only Python's own reader gives all that precedes them.
    with gzip.open(fasta) as unpacked:
        return _compare(genome, _chunks(unpacked, gzip.BadGzipFile))


def _compare(genome: Genome, chunks: Iterator[bytes]) -> str | None:
    starts, offset, state = [], 0, FIRST_STATE
    u_is_t = not genome.has_ambiguous_u
    for chunk in chunks:
        for number, piece in enumerate(_HEADER.split(chunk) if b">" in chunk else [chunk]):
            if number % 2:
                starts.append((b"".join(piece.split()[:1]), offset))
                continue
            codes = encode(piece.translate(None, b" \t\r\n\v\f"), u_is_t=u_is_t)
            stored = genome.packed[offset // 4 : (offset + len(codes)) // 4 + 1]
            if offset + len(codes) > genome.length:
                return ".pac"
            # The first and the last byte also hold bases of other pieces.
            packed = np.zeros(len(stored), np.uint8)
            packed[0] = int(stored[0]) & ~(0xFF >> 2 * (offset % 4))
            state, offset = pack(codes, packed, offset % 4, state), offset + len(codes)
            packed[-1] |= int(stored[-1]) & 0xFF >> 2 * (offset % 4)
            if not np.array_equal(packed, stored):
                return ".pac"
    if offset != genome.length:
        return ".pac"
    return None if starts == [(contig.name, contig.offset) for contig in genome.contigs] else ".ann"


def _chunks(stream: io.BufferedIOBase, *ignored: type[Exception]) -> Iterator[bytes]:
    """Pieces that do not end within a header. A very long header loses its middle."""
    rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    with contextlib.suppress(*ignored):
        while chunk := stream.read1(CHUNK_BYTES):
            chunk = rest[:MAX_HEADER_LENGTH] + chunk
            header = chunk.find(b">", max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1)
            chunk, rest = (chunk[:header], chunk[header:]) if header >= 0 else (chunk, b"")
            yield chunk
    yield rest
