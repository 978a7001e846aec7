"""Intervals for times and for their ratios.

Samples from one process are correlated, so each process counts as one observation: its median. A
time gets Student's t interval on the logarithms of those medians, and a ratio gets Welch's.

A row's time is the median of its processes' medians. With one process, the interval is the pair of
order statistics that encloses the median. That needs six samples, and does not cover the spread
between processes. `init` and `compile` are the first process's.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev, variance
from typing import NamedTuple

CONFIDENCE = 0.95
# A paired interval needs this many pairs. Half of its error rate is spent in the first `LOOKS`.
FIRST_LOOK, LOOKS = 3, 6
WINDOW = 16  # neighbouring samples, of which the fastest stands for an undisturbed one
AGREEMENT = 3.0  # standard errors within which the fastest and the typical ratio must agree
MAX_MARGIN = math.log(1e6)  # a wider interval says no more
TICK = 1e-9  # seconds that stand for a time of zero, which has no logarithm

Interval = tuple[float, float]
Processes = Sequence[Sequence[float]]  # the samples of each process
Ratio = tuple[float, Interval | None]


class Ratios(NamedTuple):
    """Of a typical call, and of the mean: what a user pays, with the rare slow calls."""

    typical: Ratio
    mean: Ratio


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


def independent_ratios(top: Processes, bottom: Processes, confidence: float) -> Ratios:
    means = [[[fmean(samples)] for samples in side] for side in (top, bottom)]
    typical, mean = (
        (
            median_of_medians(above) / median_of_medians(below),
            ratio_interval(above, below, confidence),
        )
        for above, below in ((top, bottom), means)
    )
    return Ratios(typical, mean)


def paired_ratios(
    top: Processes, bottom: Processes, error_rate: float, *, is_only_look: bool = False
) -> Ratios:
    """The ratios of two times whose processes and samples come in pairs.

    A pair of processes is one observation. The intervals may be looked at after every pair, since
    `error_rate` is the chance that any of them ever errs. If this `is_only_look`, it is instead the
    chance that each of these errs.
    """
    pairs = list(zip(top, bottom, strict=True))
    typical = [median(map(_log_ratio, *pair)) for pair in pairs]
    fastest = [median(map(_log_ratio, *map(_running_minima, pair))) for pair in pairs]
    mean = [_log_ratio(*map(fmean, pair)) for pair in pairs]
    if (count := len(pairs)) < FIRST_LOOK:
        return Ratios((math.exp(fmean(typical)), None), (math.exp(fmean(mean)), None))
    # Other work only adds time, so on a busy machine the fastest samples vary far less. They stand
    # in for the typical ones unless those show another change, such as one in some calls only.
    if abs(fmean(fastest) - fmean(typical)) <= AGREEMENT * stdev(typical) / count**0.5:
        typical = min([typical, fastest], key=stdev)
    look = LOOKS + count - FIRST_LOOK
    share = LOOKS / (look * (look + 1)) / 3  # over all counts and three ratios, these add up to 1
    confidence = 1 - (error_rate if is_only_look else error_rate * share)
    factor = _t_quantile(count - 1, confidence) / count**0.5

    def ratio(logs: Sequence[float]) -> Ratio:
        centre = fmean(logs)
        return math.exp(centre), _exp_interval(math.exp(centre), centre, factor * stdev(logs))

    return Ratios(ratio(typical), ratio(mean))


def median_interval(samples: Sequence[float]) -> Interval | None:
    """The distribution-free interval of the median, or None with fewer than six samples."""
    rank = _lower_rank(len(samples))
    if rank < 0:
        return None
    ordered = sorted(samples)
    return ordered[rank], ordered[-1 - rank]


def _are_positive(processes: Processes) -> bool:
    return all(median(samples) > 0 for samples in processes)


def _running_minima(samples: Sequence[float]) -> list[float]:
    starts = range(max(len(samples) - WINDOW, 0) + 1)
    return [min(samples[start : start + WINDOW]) for start in starts]


def _log_ratio(above: float, below: float) -> float:
    return math.log(max(above, TICK) / max(below, TICK))


def _logs(processes: Processes) -> list[float]:
    return [math.log(median(samples)) for samples in processes]


def _exp_interval(estimate: float, centre: float, margin: float) -> Interval:
    """exp(centre ± margin), widened if necessary to contain the estimate that is shown with it."""
    margin = min(margin, MAX_MARGIN)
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
