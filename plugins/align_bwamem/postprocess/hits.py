"""The types that post-processing shares. A hit is a region with the fields that SAM needs."""

from typing import NamedTuple

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.common.introsort import make_stack
from align_bwamem.problem import COVER
from hetbench import Array

NO_PARENT = -1
PROPER, SECONDARY, SUPPLEMENTARY = 0x2, 0x100, 0x800
HIT = np.dtype(
    [
        *LEVELS[COVER][1].arrays.items(),
        ("contig", np.int32),
        ("is_alt", np.bool_),
        ("repeat_fraction", np.float32),  # of its read; 0 for a rescued hit
        ("tandem_score", np.int32),  # of a rescued hit: the best other match in its window, or -1
        # Set by mark_primary.py, and for pairs revised by pairing.py.
        ("parent", np.int32),  # the index of the better hit that this is secondary to, or NO_PARENT
        ("head", np.int32),  # the same, before the hits on ALT contigs were set aside
        ("alt_score", np.int32),  # of its head, if only that is on an ALT contig
        ("suboptimal_score", np.int32),  # of its best secondary hit
        ("close_secondaries", np.int32),  # how many score within one mismatch or gap of this hit
        ("alternatives", np.int32),  # how many hits are good enough for its XA tag,
        ("max_alternatives", np.int32),  # and how many that may list
        ("mapq", np.int32),
        ("listed_mapq", np.int32),  # as the XB tag gives it
        ("flag", np.int16),  # PROPER, SECONDARY and SUPPLEMENTARY
        ("is_printed", np.bool_),  # as a record of its own
        ("is_alternative", np.bool_),  # listed in its head's XA tag
        # Set by cigar.py, for hits that are printed or listed.
        ("is_reverse", np.bool_),
        ("position", np.int64),  # of its leftmost base, on the genome's forward strand
        ("five_prime", np.int64),  # the same of its first base in the read
        ("cigar_begin", np.int64),  # in the array that has all hits' CIGAR operations
        ("cigar_length", np.int32),
        ("edit_distance", np.int32),  # the NM tag
    ],
    align=True,
)


class PackedGenome(NamedTuple):
    """The genome's bases and contig bounds, as arrays that compiled code can read."""

    packed: Array
    bounds: Array


class Strands(NamedTuple):
    """Both strands of a read."""

    forward: Array  # as it is in the input
    reverse: Array  # its reverse complement


class Rules(NamedTuple):
    """Those of the `SamSettings` that decide what is printed, as compiled code needs them."""

    min_score: int
    print_secondaries: bool
    supplementary_flag: int
    keeps_mapq: bool
    primary_is_leftmost: bool
    mapq_length: int
    mapq_length_log: int  # bwa truncates it
    max_alternatives: int
    max_alt_alternatives: int
    alternative_share: float
    lists_scores: bool
    unpaired_penalty: int
    max_anchors: int
    skips_pairing: bool


class Scratch(NamedTuple):
    """The arguments of `introsort`, and room for a copy of the hits."""

    order: Array
    keys: Array
    stack: Array
    hits: Array
    no_cigar: Array  # empty, for an alignment of which only the score is wanted


def make_scratch(hits: int) -> Scratch:
    order, keys = np.empty(hits, np.int64), np.empty((hits, 2), np.int64)
    return Scratch(order, keys, make_stack(), np.empty(hits, HIT), np.empty(0, np.int32))
