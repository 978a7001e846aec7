"""Intervals for times and for their ratios.

Samples from one process are correlated, so each process counts as one observation: its median. A
time gets Student's t interval on the logarithms of those medians, and a ratio gets Welch's.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median, variance

CONFIDENCE = 0.95

Interval = tuple[float, float]
Processes = Sequence[Sequence[float]]  # the samples of each process


def median_of_medians(processes: Processes) -> float:
    return median(map(median, processes))


def time_interval(processes: Processes) -> Interval | None:
    """The interval of `median_of_medians`. With one process, it is `median_interval`."""
    if not _are_positive(processes):
        return None
    if len(processes) == 1:
        return median_interval(processes[0])
    logs = _logs(processes)
    margin = _t_quantile(len(logs) - 1, CONFIDENCE) * math.sqrt(variance(logs) / len(logs))
    return _exp_interval(median_of_medians(processes), fmean(logs), margin)


def ratio_interval(
    top: Processes, bottom: Processes, confidence: float = CONFIDENCE
) -> Interval | None:
    """The interval of the time `top` over the time `bottom`; None if either has one process."""
    if min(len(top), len(bottom)) < 2 or not _are_positive([*top, *bottom]):
        return None
    sides = [_logs(top), _logs(bottom)]
    errors = [variance(logs) / len(logs) for logs in sides]
    spread = sum(error**2 / (len(logs) - 1) for error, logs in zip(errors, sides, strict=True))
    margin = (
        _t_quantile(sum(errors) ** 2 / spread, confidence) * sum(errors) ** 0.5 if spread else 0
    )
    return _exp_interval(
        median_of_medians(top) / median_of_medians(bottom),
        fmean(sides[0]) - fmean(sides[1]),
        margin,
    )


def median_interval(samples: Sequence[float]) -> Interval | None:
    """The distribution-free interval of the median, or None with fewer than six samples."""
    rank = _lower_rank(len(samples))
    if rank < 0:
        return None
    ordered = sorted(samples)
    return ordered[rank], ordered[-1 - rank]


def _are_positive(processes: Processes) -> bool:
    return all(median(samples) > 0 for samples in processes)


def _logs(processes: Processes) -> list[float]:
    return [math.log(median(samples)) for samples in processes]


def _exp_interval(estimate: float, centre: float, margin: float) -> Interval:
    """exp(centre ± margin), widened if necessary to contain the estimate that is shown with it."""
    return min(math.exp(centre - margin), estimate), max(math.exp(centre + margin), estimate)


def _t_quantile(degrees_of_freedom: float, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def _lower_rank(count: int) -> int:
    """The 0-based rank of the sample that is the lower end of the median's interval, or -1.

    The number of samples below the true median is binomial(count, 1/2). The rank is the greatest r
    with P(that number <= r) within one tail. Workers call this, so it avoids importing scipy.
    """
    limit = 2**count // round(2 / (1 - CONFIDENCE))
    rank, ways, cumulative = -1, 1, 1  # `ways` is comb(count, rank + 1)
    while cumulative <= limit:
        rank += 1
        ways = ways * (count - rank) // (rank + 1)
        cumulative += ways
    return rank
