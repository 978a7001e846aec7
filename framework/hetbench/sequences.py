"""Reading FASTA and encoding bases, for plugins that work on DNA."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from hetbench.devices.base import Array
from hetbench.support.errors import InputError
from hetbench.support.unpacking import TrailingBytesError as TrailingBytesError
from hetbench.support.unpacking import open_unpacked as open_unpacked

BASES = "ACGT"
AMBIGUOUS = 4
MAX_HEADER_LENGTH = 1_000_000

_BUFFER_BYTES = 1 << 16
_CONTROL_IN_NAME = re.compile(r"[ \t]*+[^ \t]*?([\x00-\x08\x0a-\x1f\x7f-\x9f])")
_NUCLEOTIDE_SYMBOLS = b"ACGTURYSWKMBDHVNXacgturyswkmbdhvnx-.*"
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z.*\s-]")
# A record is refused as protein if this share of its letters, and at least this many, are not
# IUPAC nucleotide codes. In a protein about a third are not; a typo in DNA counts as ambiguous.
_PROTEIN_SHARE = 0.1
_PROTEIN_LETTERS = 3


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
    is_mid_line = False  # a long line of bases comes in several blocks
    while block := stream.read(_BUFFER_BYTES) + stream.readline(MAX_HEADER_LENGTH + 2):
        # A genome has tens of millions of lines, so a block of nothing but bases is taken whole.
        is_whole = header is not None and ">" not in block and bases + len(block) <= max_bases
        for lines in [block] if is_whole else io.StringIO(block):
            if not is_mid_line and lines.lstrip().startswith(">"):
                if header is not None:
                    yield _checked(path, Record(header, letters.getvalue(), header_line), others)
                header, header_line = lines.lstrip()[1:].removesuffix("\n"), number
                _check_header(path, number, lines, header)
                letters, others = io.BytesIO(), bytearray()
            elif header is not None:
                symbols = "".join(lines.replace("\n", "").split()).encode(errors="replace")
                if unusual := symbols.translate(None, _NUCLEOTIDE_SYMBOLS):
                    _check_symbols(path, number, lines)
                    others += unusual
                bases += letters.write(symbols)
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
            number, is_mid_line = number + lines.count("\n"), not lines.endswith("\n")
    if header is None:
        raise InputError(f"{path}: holds no sequence")
    yield _checked(path, Record(header, letters.getvalue(), header_line), others)


def _check_header(path: str | Path, number: int, line: str, header: str) -> None:
    if len(line.removesuffix("\n")) > MAX_HEADER_LENGTH:
        raise InputError(
            f"{path}, line {number}: past the limit of {MAX_HEADER_LENGTH:,} characters per header"
        )
    if control := _CONTROL_IN_NAME.match(header):
        raise InputError(
            f"{path}, line {number}: the name has the control character {control[1]!r}"
        )


def _check_symbols(path: str | Path, first_line: int, lines: str) -> None:
    if match := _NOT_A_SYMBOL.search(lines):
        number = first_line + lines.count("\n", 0, match.start())
        raise InputError(f"{path}, line {number}: {match[0]!r} is not a base")


def _checked(path: str | Path, record: Record, non_nucleotides: bytearray) -> Record:
    if len(non_nucleotides) >= max(_PROTEIN_LETTERS, _PROTEIN_SHARE * len(record.letters)):
        examples = ", ".join(sorted({chr(letter).upper() for letter in set(non_nucleotides)}))
        raise InputError(
            f"{path}, line {record.line}: record {record.name!r} is not DNA or RNA; it holds "
            f"{examples}"
        )
    return record
