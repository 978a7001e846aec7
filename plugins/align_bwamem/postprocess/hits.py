"""A hit is a region on its way to becoming a record. Each step fills in some of its fields."""

from typing import NamedTuple

import numpy as np

from align_bwamem.answer import LEVELS
from align_bwamem.problem import EXTEND
from hetbench import Array

NO_PARENT = -1
HIT = np.dtype(
    [
        *LEVELS[EXTEND][1].arrays.items(),
        # From joining.
        ("contig", np.int32),
        # From marking.
        ("parent", np.int32),  # among the read's hits; a hit that has one is secondary
        ("rival_score", np.int32),  # of its first secondary
        ("close_rivals", np.int32),
        ("alternatives", np.int32),  # the secondaries that are good enough for its XA tag
        ("quality", np.int32),
        ("is_printed", np.bool_),
        ("is_alternative", np.bool_),  # listed in its parent's XA tag
        # From placing, for those that are printed or listed.
        ("is_reverse", np.bool_),
        ("position", np.int64),  # of its first base on the genome's forward strand
        ("first_operation", np.int64),
        ("operations", np.int32),
        ("edits", np.int32),
    ],
    align=True,
)


class Genome(NamedTuple):
    packed: Array
    bounds: Array  # of its contigs


class Strands(NamedTuple):
    """A read as given, and its reverse complement."""

    given: Array
    mirrored: Array


class Sorting(NamedTuple):
    """Room to sort one read's hits."""

    order: Array
    keys: Array
    stack: Array
