"""Which reads the tuned variants put through the seed filter, and what a seed must score."""

import numpy as np

from align_bwamem.options import Options
from hetbench import Array


def least_seed_scores(options: Options, bounds: Array) -> Array | None:
    """A score for each read, 0 where the filter does not run; None if it runs for no read."""
    lengths = np.diff(bounds)
    if not _least_scores(options, lengths.max(initial=0, keepdims=True))[0]:
        return None
    return _least_scores(options, lengths)


def _least_scores(options: Options, lengths: Array) -> Array:
    if options.least_weight:
        fixed = np.float32(1.1) * np.float32(options.least_weight)
        threshold = np.full(len(lengths), fixed, np.float64)
    else:
        threshold = 5.5 * np.log(np.maximum(lengths, 2))
    is_long = threshold <= np.float32(0.05) * lengths.astype(np.float32)
    return np.where(is_long, options.scoring.match * threshold + 0.499, 0).astype(np.uint32)
