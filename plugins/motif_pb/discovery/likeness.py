"""Whether two patterns are forms of one motif: shifts, reverse complements or near copies.

They are if, at some shift that overlaps at least half of the shorter, they agree in more bases than
random patterns would but rarely.
"""

import functools
import math

import numpy as np

from hetbench import Array
from hetbench.jit import bare, popcount
from motif_pb.problem import MAX_LENGTH

CHANCE_AGREEMENT = 0.005  # at one shift: 4 bases of 4, 5 of 6, 6 of 8, 8 of 12, 10 of 16
LOW_BITS = 0x5555555555555555


def unlike(forms: Array, length: int, others: Array, others_length: int) -> Array:
    """Which of `others` are unlike a pattern, given its row from `patterns.on_strands`."""
    is_unlike = np.ones(len(others), np.bool_)
    needed = _agreements_needed(min(length, others_length))
    for form in forms:
        _strike_out(form, length, others, others_length, needed, is_unlike)
    return is_unlike


@functools.cache
def _agreements_needed(shorter: int) -> Array:
    """By overlap, the bases that must agree. More than the overlap rules it out."""
    needed = np.full(shorter + 1, MAX_LENGTH + 1)
    for overlap in range(math.ceil(shorter / 2), shorter + 1):
        ways = 0
        for agreeing in range(overlap, 0, -1):
            ways += math.comb(overlap, agreeing) * 3 ** (overlap - agreeing)
            is_plain_shift = agreeing == overlap and 4 * overlap >= 3 * shorter
            if ways <= CHANCE_AGREEMENT * 4**overlap or is_plain_shift:
                needed[overlap] = agreeing
    return needed


@bare
def _strike_out(
    pattern: np.uint64, length: int, others: Array, others_length: int, needed: Array, keep: Array
) -> None:
    for shift in range(1 - others_length, length):  # of the other's last base from the pattern's
        cut, others_cut = max(shift, 0), max(-shift, 0)
        overlap = min(length - cut, others_length - others_cut)
        allowed = overlap - needed[overlap]
        if allowed < 0:
            continue
        own = pattern >> np.uint64(2 * cut)
        inside = np.uint64(LOW_BITS >> 2 * (MAX_LENGTH - overlap))
        for other in range(len(others)):
            unequal = own ^ (others[other] >> np.uint64(2 * others_cut))
            mismatches = popcount((unequal | unequal >> np.uint64(1)) & inside)
            keep[other] &= np.int64(mismatches) > allowed
