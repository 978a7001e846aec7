"""The types that post-processing shares. A hit is a region with the fields that SAM needs."""

from typing import NamedTuple

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.problem import EXTEND
from hetbench import Array

NO_PARENT = -1
HIT = np.dtype(
    [
        *LEVELS[EXTEND][1].arrays.items(),
        # Set by dedup_patch.py.
        ("contig", np.int32),
        # Set by mark_primary.py.
        ("parent", np.int32),  # the index of the better hit that this is secondary to, or NO_PARENT
        ("suboptimal_score", np.int32),  # of its best secondary hit: the XS tag
        ("close_secondaries", np.int32),  # how many score within one mismatch or gap of this hit
        ("alternatives", np.int32),  # how many secondaries are good enough for its XA tag
        ("mapq", np.int32),
        ("is_printed", np.bool_),  # as a record of its own
        ("is_alternative", np.bool_),  # listed in its parent's XA tag
        # Set by cigar.py, for hits that are printed or listed.
        ("is_reverse", np.bool_),
        ("position", np.int64),  # of its leftmost base, on the genome's forward strand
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


class SortScratch(NamedTuple):
    """The arguments of `introsort`, large enough for any one read's hits."""

    order: Array
    keys: Array
    stack: Array
