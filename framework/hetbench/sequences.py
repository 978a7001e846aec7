"""Reading FASTA and encoding bases, for plugins that work on DNA."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import numpy as np
from xopen import xopen

from hetbench.devices.base import Array
from hetbench.support.errors import InputError

BASES = "ACGT"
AMBIGUOUS = 4

_BUFFER_BYTES = 1 << 16
_NUCLEOTIDE_SYMBOLS = b"ACGTURYSWKMBDHVNXacgturyswkmbdhvnx-.*"
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z.*\s-]")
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
    path: str | Path, stream: TextIO, max_bases: float, max_length: float
) -> Iterator[Record]:
    header, header_line, number, bases = None, 0, 1, 0
    letters, others = io.BytesIO(), bytearray()  # the record's, and its non-nucleotides
    while block := stream.read(_BUFFER_BYTES) + stream.readline():
        # A genome has tens of millions of lines, so a block of nothing but bases is taken whole.
        is_whole = header is not None and ">" not in block and bases + len(block) <= max_bases
        block = block.removesuffix("\n")
        for lines in [block] if is_whole else block.split("\n"):
            if lines.lstrip().startswith(">"):
                if header is not None:
                    yield _checked(path, Record(header, letters.getvalue(), header_line), others)
                header, header_line = lines.lstrip()[1:], number
                letters, others = io.BytesIO(), bytearray()
            elif header is not None:
                own = "".join(lines.replace("\n", "").split()).encode(errors="replace")
                if unusual := own.translate(None, _NUCLEOTIDE_SYMBOLS):
                    _check_symbols(path, number, lines)
                    others += unusual
                bases += letters.write(own)
                if letters.tell() > max_length:
                    raise InputError(
                        f"{path}, line {header_line}: past the limit of {max_length:,} bases per "
                        "record"
                    )
                if bases > max_bases:
                    raise InputError(
                        f"{path}, line {number}: past the limit of {max_bases:,} bases"
                    )
            elif text := lines.strip():
                raise InputError(
                    f"{path}, line {number}: text before the first '>' ({text[:24]!r}); "
                    "FASTA is UTF-8 text in which each sequence follows a '>name' line"
                )
            number += lines.count("\n") + 1
    if header is None:
        raise InputError(f"{path}: holds no sequence")
    yield _checked(path, Record(header, letters.getvalue(), header_line), others)


def _check_symbols(path: str | Path, first_line: int, lines: str) -> None:
    if match := _NOT_A_SYMBOL.search(lines):
        number = first_line + lines.count("\n", 0, match.start())
        raise InputError(f"{path}, line {number}: {match[0]!r} is not a base")


def _checked(path: str | Path, record: Record, non_nucleotides: bytearray) -> Record:
    if len(non_nucleotides) >= max(_PROTEIN_LETTERS, _PROTEIN_SHARE * len(record.letters)):
        examples = ", ".join(sorted(set(non_nucleotides.decode().upper())))
        raise InputError(
            f"{path}, line {record.line}: record {record.name!r} is not DNA or RNA; it holds "
            f"{examples}"
        )
    return record
