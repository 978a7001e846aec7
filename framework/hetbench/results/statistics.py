"""Intervals for times and for their ratios.

Samples from one process resemble each other, so the evidence is the processes' medians. Their
logarithms get Student's interval, and a ratio gets Welch's.
"""

import functools
import math
from collections.abc import Sequence
from statistics import fmean, median, variance

import numpy as np

CONFIDENCE = 0.95

Interval = tuple[float, float]
Processes = Sequence[Sequence[float]]  # the samples of each


def typical(processes: Processes) -> float:
    """The median of the processes' medians."""
    return median(map(median, processes))


def time_interval(processes: Processes) -> Interval | None:
    """With one process, it is that of the median within it; None if that has too few samples."""
    if len(processes) == 1:
        return median_interval(processes[0])
    logs = _logs(processes)
    margin = _quantile(len(logs) - 1, CONFIDENCE) * math.sqrt(variance(logs) / len(logs))
    return _around(typical(processes), fmean(logs), margin)


def ratio_interval(
    top: Processes, bottom: Processes, confidence: float = CONFIDENCE
) -> Interval | None:
    """The interval of typical(top) / typical(bottom), or None if either has only one process."""
    if min(len(top), len(bottom)) < 2:
        return None
    sides = [_logs(top), _logs(bottom)]
    errors = [variance(logs) / len(logs) for logs in sides]
    spread = sum(error**2 / (len(logs) - 1) for error, logs in zip(errors, sides, strict=True))
    margin = _quantile(sum(errors) ** 2 / spread, confidence) * sum(errors) ** 0.5 if spread else 0
    return _around(typical(top) / typical(bottom), fmean(sides[0]) - fmean(sides[1]), margin)


def median_interval(samples: Sequence[float]) -> Interval | None:
    """The pair of samples that encloses the true median, or None with fewer than six."""
    rank = _lower_rank(len(samples))
    if rank < 0:
        return None
    ordered = sorted(samples)
    return ordered[rank], ordered[-1 - rank]


def _logs(processes: Processes) -> list[float]:
    return [math.log(median(samples)) for samples in processes]


def _around(estimate: float, centre: float, margin: float) -> Interval:
    """An interval of logarithms, widened if need be to hold the figure that is shown with it."""
    return min(math.exp(centre - margin), estimate), max(math.exp(centre + margin), estimate)


def _quantile(freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


@functools.cache
def _lower_rank(count: int) -> int:
    """The greatest rank r for which at most r samples lie below the median only rarely."""
    from scipy.special import bdtr

    tails = bdtr(np.arange(count), count, 0.5)
    return int(np.count_nonzero(tails <= (1 - CONFIDENCE) / 2)) - 1
