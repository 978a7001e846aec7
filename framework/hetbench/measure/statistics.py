"""The confidence interval of a median, free of any assumed distribution."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

CONFIDENCE = 0.95


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """The pair of samples that encloses the true median, or None with fewer than six."""
    rank = _lower_rank(len(samples))
    if rank < 0:
        return None
    ordered = sorted(samples)
    return ordered[rank], ordered[-1 - rank]


@functools.cache
def _lower_rank(count: int) -> int:
    """The greatest rank r for which at most r samples lie below the median only rarely."""
    tails = bdtr(np.arange(count), count, 0.5)
    return int(np.count_nonzero(tails <= (1 - CONFIDENCE) / 2)) - 1
