"""The input that every variant searches, built from encoded sequences.

A window is an l-mer of a sequence, with no ambiguous base. A start is a window on the forward
strand; a search runs from each. The problem's arrays are:

text      uint8   the sequences that have a window, each followed by an ambiguous base; with both
                  strands, then by its reverse complement and another ambiguous base
bounds    uint32  sequence s is text[bounds[s] : bounds[s + 1]]
starts    uint32  where each start begins in the text
records   uint32  each sequence's index among the input's records, from 0
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hetbench import Answer, Array, InputError, InputWarning, Problem
from hetbench.sequences import AMBIGUOUS, reverse_complement

Search = Callable[[Problem, Any], Answer]  # the second argument is the variant's device

MAX_LENGTH = 32
MAX_BASES = 50_000_000
MAX_SEQUENCES = 1_000_000


def check_length_and_mutations(length: int, mutations: int) -> None:
    if not 1 <= length <= MAX_LENGTH:
        raise InputError(f"l must be from 1 to {MAX_LENGTH}, not {length}")
    if not 0 <= mutations <= length:
        raise InputError(f"k must be from 0 to l, which is {length}, not {mutations}")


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
