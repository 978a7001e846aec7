"""The score of a pair of bases, the longest affordable gap, and the test for rival ranges."""

import numpy as np

from align_bwamem.options import AMBIGUOUS_PENALTY, BwaOptions, Scoring
from hetbench.jit import inline
from hetbench.sequences import AMBIGUOUS


@inline
def pair_score(scoring: Scoring, read_base: int, base: int) -> int:
    """The score for aligning a base of the read with a base of the text."""
    pair = scoring.match if read_base == base else -scoring.mismatch
    return -AMBIGUOUS_PENALTY if read_base == AMBIGUOUS else pair


@inline
def gap_limit(scoring: Scoring, budget: int) -> int:
    """One more than the longest gap that costs at most `budget`, and at least 1."""
    deletion = int((budget - scoring.deletion_open) / scoring.deletion_extend)
    insertion = int((budget - scoring.insertion_open) / scoring.insertion_extend)
    return max(deletion, insertion, 0) + 1


@inline
def is_rival(options: BwaOptions, overlap: int, shorter: int) -> bool:
    """Whether two ranges of a read overlap by enough of the shorter one's length to compete."""
    return overlap > 0 and bool(
        np.float32(overlap) >= options.overlap_fraction * np.float32(shorter)
    )
