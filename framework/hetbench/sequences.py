"""Reading FASTA and encoding bases, for plugins that work on DNA."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from xopen import xopen

from hetbench.devices.base import Array
from hetbench.support.errors import InputError

BASES = "ACGT"
AMBIGUOUS = 4

_BUFFER_BYTES = 1 << 16
_NUCLEOTIDE_SYMBOLS = b"ACGTURYSWKMBDHVNXacgturyswkmbdhvnx-.*"
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z.*-]")
# A record is refused as protein if this share of its letters, and at least this many, are not
# IUPAC nucleotide codes. In a protein about a third are not; a typo in DNA counts as ambiguous.
_PROTEIN_SHARE = 0.1
_PROTEIN_LETTERS = 3


class TrailingBytesError(InputError):
    """A gzip file goes on after its compressed data."""


@dataclass(frozen=True)
class Record:
    """A FASTA record: the text after `>`, the letters as written, and the header's line number."""

    header: str
    letters: bytes
    line: int

    @property
    def name(self) -> str:
        return next(iter(self.header.split()), "")


def read_fasta(path: str | Path, *, max_bases: float = math.inf) -> Iterator[Record]:
    """Read DNA or RNA from a plain or compressed file, or raise `InputError`.

    Reading stops with an error as soon as the file has passed `max_bases`.
    """
    with open_unpacked(path) as stream:
        yield from parse_fasta(path, stream, max_bases=max_bases)


def parse_fasta(
    name: str | Path, stream: BinaryIO, *, max_bases: float = math.inf, max_length: float = math.inf
) -> Iterator[Record]:
    """`read_fasta` for an open stream, which messages call `name`. `max_length` limits a record."""
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape") as lines:
        yield from _records(name, lines, max_bases, max_length)


@contextmanager
def open_unpacked(path: str | Path) -> Iterator[io.BufferedReader]:
    """Open a plain or compressed file, or "-" for standard input. Failures are `InputError`s."""
    try:
        with xopen(str(path), "rb", threads=0) as stream:
            yield io.BufferedReader(cast(io.RawIOBase, stream), _BUFFER_BYTES)
    except OSError as error:
        if str(error).startswith("Not a gzipped file"):
            raise TrailingBytesError(
                f"{path}: has other bytes after the gzip data, or is not gzip; `gzip -dc` unpacks "
                "it without them"
            ) from None
        raise InputError(f"{path}: {error.strerror or error}") from None
    except EOFError:
        raise InputError(f"{path}: the compressed data ends early; the file is cut short") from None
    except Exception as error:
        # Each decompressor that xopen may choose has an error class of its own.
        if type(error).__name__ not in ("error", "IsalError", "LZMAError", "ZstdError"):
            raise
        raise InputError(f"{path}: the compressed data is damaged ({error})") from None


def encode(letters: bytes, *, u_is_t: bool = False) -> Array:
    """Code A, C, G and T in either case as 0 to 3, and anything else as `AMBIGUOUS`."""
    return np.frombuffer(letters.translate(_RNA_CODES if u_is_t else _DNA_CODES), np.uint8)


def decode(codes: Array) -> str:
    return np.frombuffer(b"ACGTN", np.uint8)[codes].tobytes().decode()


def reverse_complement(codes: Array) -> Array:
    return np.array([3, 2, 1, 0, AMBIGUOUS], np.uint8)[codes[::-1]]


def _code_table(alphabet: dict[str, int]) -> bytes:
    return bytes(alphabet.get(chr(byte).upper(), AMBIGUOUS) for byte in range(256))


_DNA_CODES = _code_table({"A": 0, "C": 1, "G": 2, "T": 3})
_RNA_CODES = _code_table({"A": 0, "C": 1, "G": 2, "T": 3, "U": 3})


def _records(
    path: str | Path, lines: Iterable[str], max_bases: float, max_length: float
) -> Iterator[Record]:
    header, header_line, bases, bases_before = None, 0, 0, 0
    body: list[str] = []
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if text.startswith(">"):
            if header is not None:
                yield _record(path, header, header_line, body)
            header, header_line, body = line.lstrip()[1:].rstrip("\n"), number, []
            bases_before = bases
        elif header is not None:
            body.append("".join(text.split()))
            bases += len(body[-1])
            if bases - bases_before > max_length:
                raise InputError(
                    f"{path}, line {header_line}: past the limit of {max_length:,} bases per record"
                )
            if bases > max_bases:
                raise InputError(f"{path}, line {number}: past the limit of {max_bases:,} bases")
        elif text:
            raise InputError(
                f"{path}, line {number}: text before the first '>' ({text[:24]!r}); "
                "FASTA is UTF-8 text in which each sequence follows a '>name' line"
            )
    if header is None:
        raise InputError(f"{path}: holds no sequence")
    yield _record(path, header, header_line, body)


def _record(path: str | Path, header: str, line: int, body: list[str]) -> Record:
    record = Record(header, "".join(body).encode(errors="replace"), line)
    non_nucleotides = record.letters.translate(None, _NUCLEOTIDE_SYMBOLS)
    if non_nucleotides and not non_nucleotides.isalpha():
        for number, text in enumerate(body, line + 1):
            if match := _NOT_A_SYMBOL.search(text):
                raise InputError(f"{path}, line {number}: {match[0]!r} is not a base")
    if len(non_nucleotides) >= max(_PROTEIN_LETTERS, _PROTEIN_SHARE * len(record.letters)):
        examples = ", ".join(sorted(set(non_nucleotides.decode().upper())))
        raise InputError(
            f"{path}, line {line}: record {record.name!r} is not DNA or RNA; it holds {examples}"
        )
    return record
