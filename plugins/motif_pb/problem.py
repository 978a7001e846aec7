"""The input that every variant searches, built from a FASTA file or from encoded sequences.

A window is an l-mer of a sequence, with no ambiguous base. A start is a window on the forward
strand; a search runs from each. The problem's arrays are:

text      uint8   the sequences that have a window, each followed by an ambiguous base; with both
                  strands, then by its reverse complement and another ambiguous base
bounds    uint32  sequence s is text[bounds[s] : bounds[s + 1]]
starts    uint32  where each start begins in the text
records   uint32  each sequence's index among the input's records, from 0
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hetbench import Answer, Array, InputError, InputWarning, Problem
from hetbench.sequences import AMBIGUOUS, Record, encode, read_fasta, reverse_complement

Search = Callable[[Problem, Any], Answer]  # the second argument is the variant's device

MAX_LENGTH = 32
MAX_BASES = 50_000_000
MAX_SEQUENCES = 1_000_000
MAX_NAMES_IN_WARNING = 10
_GAPS = b"-."
_MASKED = bytes.maketrans(b"acgtu", b"NNNNN")


def check_length_and_mutations(length: int, mutations: int) -> None:
    if not 1 <= length <= MAX_LENGTH:
        raise InputError(f"l must be from 1 to {MAX_LENGTH}, not {length}")
    if not 0 <= mutations <= length:
        raise InputError(f"k must be from 0 to l, which is {length}, not {mutations}")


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


def from_sequences(
    sequences: Sequence[Array],
    length: int,
    mutations: int,
    strands: str = "forward",
    info: Mapping[str, Any] | None = None,
) -> Problem:
    """The problem for encoded sequences. Sequences with no window are left out."""
    check_length_and_mutations(length, mutations)
    text, bounds = concatenate([[sequence] for sequence in sequences])
    windows = window_positions(text, length)
    counts = np.diff(np.searchsorted(windows, bounds))
    records = np.flatnonzero(counts)
    if not records.size:
        raise no_window_error(length)
    kept = [sequences[record] for record in records.tolist()]
    text, kept_bounds = concatenate(
        [[bases, reverse_complement(bases)] if strands == "both" else [bases] for bases in kept]
    )
    starts = windows + np.repeat(kept_bounds[:-1] - bounds[records], counts[records])
    indexes = {"bounds": kept_bounds, "starts": starts, "records": records}
    return Problem(
        arrays={"text": text, **{name: indexes[name].astype(np.uint32) for name in indexes}},
        items=len(starts),
        params={"l": length, "k": mutations},
        info=info or {},
    )


def no_window_error(length: int, path: Path | None = None) -> InputError:
    cause = f"no sequence has {length} bases in a row from A, C, G and T or U"
    return InputError(f"{path}: {cause}" if path else cause)


def window_positions(text: Array, length: int) -> Array:
    """The positions in `text` where a window begins: `length` unambiguous bases in a row."""
    ambiguous_before = np.concatenate([[0], np.cumsum(text == AMBIGUOUS, dtype=np.int32)])
    return np.flatnonzero(ambiguous_before[length:] == ambiguous_before[:-length])


def longest_run(sequences: Sequence[Array]) -> int:
    """The most unambiguous bases that any of the sequences has in a row."""
    text, _ = concatenate([sequences])
    return int(np.diff(np.flatnonzero(text == AMBIGUOUS), prepend=-1).max()) - 1


def locate_start(problem: Problem, start: Any) -> tuple[Any, Any]:
    """A start's record, and its offset in that record. `start` is an index or a slice."""
    position = problem.arrays["starts"][start]
    sequence = np.searchsorted(problem.arrays["bounds"], position, side="right") - 1
    return problem.arrays["records"][sequence], position - problem.arrays["bounds"][sequence]


def concatenate(sequences: Sequence[Sequence[Array]]) -> tuple[Array, Array]:
    """The `text` and `bounds` of these sequences, each of which is given as a list of strands."""
    separator = bytes([AMBIGUOUS])
    pieces = [b"".join(strand.tobytes() + separator for strand in strands) for strands in sequences]
    return np.frombuffer(b"".join(pieces), np.uint8), np.cumsum([0, *map(len, pieces)])


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
