"""Similarity of patterns: whether one is a shift, reverse complement or near copy of another.

Two patterns are similar if, at some shift that overlaps at least half of the shorter one, they have
more matching bases than random patterns are likely to have. They are also similar if they match
exactly over at least three quarters of the shorter one. Matrices are compared as a whole.
"""

import functools
import math

import numpy as np

from hetbench import Array
from hetbench.jit import bare, popcount
from motif_pb.problem import MAX_LENGTH

# Random patterns pass the threshold at one shift with at most this probability. The thresholds are
# then 4 bases of 4, 5 of 6, 6 of 8, 8 of 12 and 10 of 16.
MAX_CHANCE = 0.005
# The least cosine of similar matrices: that of 7 equal bases in 10, or of a shift by 4 of 10.
MIN_COSINE = 0.6
LOW_BITS = 0x5555555555555555  # the low bit of every base


def dissimilar(orientations: Array, length: int, others: Array, others_length: int) -> Array:
    """A mask of the `others` that are not similar to a pattern, given its orientations."""
    keep = np.ones(len(others), np.bool_)
    min_matches = _min_matches(min(length, others_length))
    for pattern in orientations:
        _clear_similar(pattern, length, others, others_length, min_matches, keep)
    return keep


def are_similar_matrices(counts: Array, other_counts: Array, strands: str) -> bool:
    """Whether two count matrices are alike at some shift. A position outside one counts as free."""
    first, second = (matrix / matrix[0].sum() - 1 / 4 for matrix in (counts, other_counts))
    forms = (second, second[::-1, ::-1]) if strands == "both" else (second,)
    products = (
        sum(np.correlate(first[:, base], form[:, base], "full") for base in range(4))
        for form in forms
    )
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(max(map(np.max, products)) >= MIN_COSINE * scale)


@functools.cache
def _min_matches(shorter_length: int) -> Array:
    """For each overlap, the bases that must match; more than the overlap if it is too short."""
    min_matches = np.full(shorter_length + 1, MAX_LENGTH + 1)
    for overlap in range(math.ceil(shorter_length / 2), shorter_length + 1):
        ways = 0
        for matches in range(overlap, 0, -1):
            ways += math.comb(overlap, matches) * 3 ** (overlap - matches)
            is_exact_shift = matches == overlap and 4 * overlap >= 3 * shorter_length
            if ways <= MAX_CHANCE * 4**overlap or is_exact_shift:
                min_matches[overlap] = matches
    return min_matches


@bare
def _clear_similar(
    pattern: np.uint64,
    length: int,
    others: Array,
    others_length: int,
    min_matches: Array,
    keep: Array,
) -> None:
    """Clear `keep` for each of `others` that is similar to `pattern` in this orientation."""
    for shift in range(1 - others_length, length):  # the offset between the patterns' last bases
        trim, others_trim = max(shift, 0), max(-shift, 0)
        overlap = min(length - trim, others_length - others_trim)
        max_mismatches = overlap - min_matches[overlap]
        if max_mismatches < 0:
            continue
        trimmed = pattern >> np.uint64(2 * trim)
        overlap_mask = np.uint64(LOW_BITS >> 2 * (MAX_LENGTH - overlap))
        for other in range(len(others)):
            differences = trimmed ^ (others[other] >> np.uint64(2 * others_trim))
            mismatches = popcount((differences | differences >> np.uint64(1)) & overlap_mask)
            keep[other] &= np.int64(mismatches) > max_mismatches
