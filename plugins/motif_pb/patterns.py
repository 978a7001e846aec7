"""Patterns packed into integers, as in a variant's answer.

An answer has `patterns` (uint64) and `scores` (int32), with one element per start. A pattern has
two bits per base, with the first base most significant, so numeric order is alphabetical order:

    ACGT  =  00 01 10 11
"""

import numpy as np

from hetbench import Answer, Array
from hetbench.sequences import BASES


def decode_all(patterns: Array, length: int) -> Array:
    """The patterns as an array of byte strings."""
    shifts = np.arange(2 * (length - 1), -1, -2, dtype=np.uint64)
    letters = np.frombuffer(BASES.encode(), np.uint8)[(patterns[:, None] >> shifts) & np.uint64(3)]
    return letters.view(f"S{length}").ravel()


def decode(pattern: int, length: int) -> str:
    return bytes(decode_all(np.array([pattern], np.uint64), length)[0]).decode()


def pack(bases: Array) -> Array:
    """One pattern for each row of bases."""
    shifts = np.arange(2 * (bases.shape[1] - 1), -1, -2, dtype=np.uint64)
    packed: Array = (bases.astype(np.uint64) << shifts).sum(axis=1)
    return packed


def count_matrix(bases: Array) -> Array:
    """How many rows have A, C, G and T at each position. Ambiguous bases are not counted."""
    counts: Array = (bases[:, :, None] == np.arange(4)).sum(axis=0)
    return counts


def best_result(answer: Answer, length: int) -> tuple[str, int]:
    """The pattern with the lowest score, and that score. Ties are broken alphabetically."""
    score = answer["scores"].min()
    return decode(answer["patterns"][answer["scores"] == score].min(), length), int(score)


def resized(patterns: Array, length: int, new_length: int) -> Array:
    """Every pattern of the new length that is part of one of these, or has one of these as part."""
    change, column = abs(new_length - length), patterns[:, None]
    shifts = np.arange(0, 2 * change + 1, 2, dtype=np.uint64)
    if new_length <= length:
        parts: Array = (column >> shifts) & np.uint64(4**new_length - 1)
        return parts.ravel()
    # The added bases are split in every way between the right and the left.
    added = np.arange(4**change, dtype=np.uint64)[:, None]
    left = added >> shifts << shifts
    flanks = (left << np.uint64(2 * length)) | (added ^ left)
    extended: Array = (column << shifts)[:, None] | flanks
    return extended.ravel()


def reverse_complements(patterns: Array, length: int) -> Array:
    result = np.zeros_like(patterns)
    for shift in np.arange(0, 2 * length, 2, dtype=np.uint64):
        result = (result << np.uint64(2)) | ((~patterns >> shift) & np.uint64(3))
    return result


def orientations(patterns: Array, length: int, strands: str) -> Array:
    """One row per pattern: the pattern and, if `strands` is "both", its reverse complement."""
    reverse = [reverse_complements(patterns, length)] if strands == "both" else []
    return np.stack([patterns, *reverse], axis=1)
