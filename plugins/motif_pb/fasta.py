"""A FASTA file's sequences, read and checked, with warnings about what a search leaves out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hetbench import Array, InputError, Problem
from hetbench.sequences import AMBIGUOUS, Record, encode, read_fasta
from motif_pb.problem import (
    MAX_BASES,
    MAX_SEQUENCES,
    check_length_and_mutations,
    from_sequences,
    warn,
)

MAX_NAMES_IN_WARNING = 10
_GAPS = b"-."
_MASKED = bytes.maketrans(b"acgtu", b"NNNNN")


@dataclass(frozen=True)
class Fasta:
    """A FASTA file's records: their names, their headers' line numbers and their encoded bases."""

    path: Path
    names: list[str]
    lines: list[int]
    sequences: list[Array]
    is_rna: bool
    offsets: Sequence[int] = ()  # where each sequence begins in its record, if they are trimmed
    repeats: Sequence[int] = ()  # the records that were emptied, as they repeat earlier ones

    @classmethod
    def read(cls, path: Path, *, mask_lower_case: bool = False) -> Self:
        return cls.of(path, read_fasta(path, max_bases=MAX_BASES), mask_lower_case)

    @classmethod
    def of(
        cls, path: Path, records: Iterable[Record], mask_lower_case: bool, remove_gaps: bool = False
    ) -> Self:
        """Encode the records. A masked letter becomes ambiguous, as does a gap that stays."""
        names: list[str] = []
        gapped_lines = []
        lines, sequences, has_u, has_t = [], [], False, False
        for record in records:
            if len(names) == MAX_SEQUENCES:
                raise InputError(
                    f"{path}, line {record.line}: past the limit of {MAX_SEQUENCES:,} sequences"
                )
            names.append(record.name)
            lines.append(record.line)
            ungapped = record.letters.translate(None, _GAPS)
            if len(ungapped) < len(record.letters):
                gapped_lines.append(record.line)
            kept = ungapped if remove_gaps else record.letters
            sequences.append(encode_masked(kept, mask_lower_case))
            letters = record.letters.upper()
            has_u, has_t = has_u or b"U" in letters, has_t or b"T" in letters
        if not any(map(len, sequences)):
            raise InputError(f"{path}: holds no sequence, only '>' lines")
        if mask_lower_case and all((bases == AMBIGUOUS).all() for bases in sequences):
            raise InputError(f"{path}: has no base in upper case, so masking leaves nothing")
        if gapped_lines:
            effect = (
                "removed, so positions count bases alone" if remove_gaps else "part of no window"
            )
            warn(
                f"{path}: has gaps ('-' or '.'), as an alignment does, first in the record of line "
                f"{gapped_lines[0]}; they are {effect}"
            )
        return cls(path, names, lines, sequences, has_u and not has_t)

    def offsets_of(self, records: Array) -> Array:
        return np.take(self.offsets, records) if self.offsets else np.zeros_like(records)

    def to_problem(self, length: int, mutations: int, strands: str) -> Problem:
        try:
            problem = from_sequences(self.sequences, length, mutations, strands)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        self.warn_about_input(problem.arrays["records"], [length], strands)
        return problem

    def warn_about_input(self, records: Array, lengths: Sequence[int], strands: str) -> None:
        """Warn if the longest length has only these records, or for both strands of RNA."""
        left_out = np.setdiff1d(np.arange(len(self.names)), [*records.tolist(), *self.repeats])
        if left_out.size:
            named, others = left_out[:MAX_NAMES_IN_WARNING], left_out.size - MAX_NAMES_IN_WARNING
            listed = [f"{self.names[record]!r} (line {self.lines[record]})" for record in named]
            more = f" and {others:,} more" if others > 0 else ""
            where = ", at each length that is too long for them," if len(lengths) > 1 else ""
            warn(
                f"{self.path}: left out{where} the records that lack {lengths[-1]} "
                f"unambiguous bases in a row: {', '.join(listed)}{more}"
            )
        if self.is_rna and strands == "both":
            warn(
                f"{self.path}: looks like RNA, but both strands are searched; use --strands forward"
            )


def encode_masked(letters: bytes, mask_lower_case: bool) -> Array:
    return encode(letters.translate(_MASKED) if mask_lower_case else letters, u_is_t=True)


def from_fasta(path: Path, length: int, mutations: int, strands: str) -> Problem:
    check_length_and_mutations(length, mutations)
    return Fasta.read(path).to_problem(length, mutations, strands)
