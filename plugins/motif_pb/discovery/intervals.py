"""Reads peaks from BED or narrowPeak, and decides which stretch of the genome stands for each."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hetbench import InputError
from motif_pb.discovery.loci import Locus
from motif_pb.problem import MAX_BASES, MAX_SEQUENCES

SUMMIT_WINDOW = 200  # bases around a summit, which hold most of the sites of a bound factor
NARROW_PEAK_COLUMNS = 10
# A comment, a line for a genome browser, or the columns' names.
_HEADER = re.compile(r"#|(track|browser)\s+\D|\S+\s+\S*start\s+\S*end\b", re.IGNORECASE)
_INTERVAL = re.compile(r"\S+\s+\d{1,18}\s+\d{1,18}(\s|$)", re.ASCII)


class Peak(NamedTuple):
    """A line of the file. `locus` is the stretch that is searched, and `given_end` the peak's."""

    locus: Locus
    name: str
    line: int
    given_end: int


def is_bed(beginning: bytes, is_expected: bool) -> bool:
    """Whether a file that begins so is BED. If that is expected, any text but FASTA counts."""
    text = beginning.decode("utf-8-sig", "replace").lstrip()
    return not text.startswith(">") and (is_expected or any(map(_INTERVAL.match, text.split("\n"))))


def read_peaks(path: Path, stream: BinaryIO, centre: int | None) -> list[Peak]:
    """The peaks, each as `centre` bases around its summit or its middle.

    Without `centre`, a summit gets `SUMMIT_WINDOW` bases, and a peak with no summit is kept whole.
    """
    peaks, bases = [], 0
    for line, fields in _rows(path, stream):
        chromosome, start, end = fields[0], int(fields[1]), int(fields[2])
        if end < start:
            raise InputError(f"{path}, line {line}: ends at {end:,}, before its start at {start:,}")
        summit = _summit(path, line, fields, start, end)
        if summit is None:
            size = centre or end - start
            first = start + (end - start - size) // 2
        else:
            size = centre or SUMMIT_WINDOW
            first = start + summit - size // 2
        locus = Locus(chromosome, first, first + size, fields[5:6] == ["-"])
        peaks.append(Peak(locus, f"{chromosome}:{start}-{end}", line, end))
        bases += size
        if bases > MAX_BASES or len(peaks) > MAX_SEQUENCES:
            raise InputError(
                f"{path}, line {line}: past the limit of {MAX_BASES:,} bases in {MAX_SEQUENCES:,} "
                "peaks; --centre takes less of each"
            )
    return peaks


def _rows(path: Path, stream: BinaryIO) -> Iterator[tuple[int, list[str]]]:
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or _HEADER.match(line):
                continue
            if not _INTERVAL.match(line):
                raise InputError(
                    f"{path}, line {number}: a BED line begins with a chromosome, a start and an "
                    f"end, not {line[:40]!r}"
                )
            # Only where tabs separate the fields may a name have spaces.
            fields = line.split(maxsplit=3)
            rest = fields.pop().split("\t" if "\t" in line else None) if len(fields) > 3 else []
            yield number, fields + [field.strip() for field in rest]


def _summit(path: Path, line: int, fields: list[str], start: int, end: int) -> int | None:
    """The summit's offset in the peak: narrowPeak's tenth column, or a peak of at most one base."""
    if end - start <= 1:
        return 0
    # The tenth of twelve or more columns is the number of blocks, if a list of sizes follows it.
    has_blocks = len(fields) >= 12 and fields[11].split(",")[0] == "0" and fields[6].isdecimal()
    if len(fields) < NARROW_PEAK_COLUMNS or has_blocks or fields[9] == "-1":
        return None
    if not re.fullmatch(r"[0-9]{1,18}", fields[9]) or int(fields[9]) > end - start:
        raise InputError(
            f"{path}, line {line}: the tenth column is the summit's offset, from 0 to "
            f"{end - start:,} or -1 for none, not {fields[9]!r}; `cut -f 1-6` leaves it out"
        )
    return int(fields[9])
