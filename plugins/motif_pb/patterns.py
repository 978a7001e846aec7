"""Patterns as an answer holds them.

An answer has `patterns` (uint64) and `scores` (int32), an element a start. A pattern takes two
bits a base with its first base highest, so numeric order is the order A < C < G < T:

    ACGT  =  00 01 10 11
"""

import numpy as np

from hetbench import Answer, Array
from hetbench.sequences import BASES


def spell_all(patterns: Array, length: int) -> Array:
    """The patterns as an array of byte strings."""
    shifts = np.arange(2 * (length - 1), -1, -2, dtype=np.uint64)
    letters = np.frombuffer(BASES.encode(), np.uint8)[(patterns[:, None] >> shifts) & np.uint64(3)]
    return letters.view(f"S{length}").ravel()


def spell(pattern: int, length: int) -> str:
    return bytes(spell_all(np.array([pattern], np.uint64), length)[0]).decode()


def best(answer: Answer, length: int) -> tuple[str, int]:
    """The motif and its score: the lowest score, and of those the first pattern."""
    score = answer["scores"].min()
    return spell(answer["patterns"][answer["scores"] == score].min(), length), int(score)


def reverse_complements(patterns: Array, length: int) -> Array:
    mirrored = np.zeros_like(patterns)
    for shift in np.arange(0, 2 * length, 2, dtype=np.uint64):
        mirrored = (mirrored << np.uint64(2)) | ((~patterns >> shift) & np.uint64(3))
    return mirrored


def on_strands(patterns: Array, length: int, strands: str) -> Array:
    """A row for each pattern: itself and, with both strands, its reverse complement."""
    mirrored = [reverse_complements(patterns, length)] if strands == "both" else []
    return np.stack([patterns, *mirrored], axis=1)
