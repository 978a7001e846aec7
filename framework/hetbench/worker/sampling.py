"""The sampling loop, and the policy that says how many samples and processes a row gets.

By default, a row gets 5 processes, or 3 or 4 once it has taken 12 s. Each process goes through
these steps:

- It makes a first call, which is never a sample, since a library may compile in it.
- If the next call takes 3 s, that is the row's only sample.
- It warms up until the times have settled, which is after two windows of 30 ms in a row whose
  median `total` and `kernel` are not 1% below the best before. If they are still falling after 1.5
  s, a warning says so.
- It takes at least 20 samples and 0.1 s. It stops when the intervals of `total` and `kernel` within
  the process are ±1%, or after 0.15 s or 2,000 samples.
- If it has too few samples by then, it goes on until the timed calls add up to 1 s, or 3 s have
  passed.

With `--quick`, a row gets one process, with no warm-up after the first call. That takes six
samples, or fewer once the timed calls add up to 2 s or 3 s have passed. A call that takes 1 s is
the only sample.

`brisk` lies between the two, for runs of hundreds of workloads such as `bench evaluate`'s. A row
gets two processes, the fewest that give a speed-up an interval. Each warms up for 50 ms, and takes
at least six samples and 30 ms. It stops at ±1%, or after 60 ms. With `arrays`, the reference
answers in each variant's process anyway, so its own processes go on to serve a variant.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import NamedTuple

from hetbench.results.row import SAMPLED
from hetbench.results.statistics import median_interval
from hetbench.worker.observers.clock import Sample

# Calls continue for at least this long, even once there are enough samples, so that `--quick` too
# gives an intermittent race in a short kernel many chances to show.
MIN_VERIFYING_SECONDS = 0.02
# Computing the interval sorts all samples and cools the CPU's caches. So after a test has failed,
# the next waits until the number of samples has grown by this factor.
RETEST_GROWTH = 1.1
# The warm-up goes in windows of at least this long. It ends after this many windows in a row
# in which neither `total` nor `kernel` is this much below its earlier best.
WINDOW_SECONDS, QUIET_WINDOWS, IMPROVEMENT = 0.03, 2, 0.01
# A turn samples for TURN_SECONDS. A call that takes LONG_TURN_SECONDS is a turn by itself.
TURN_SECONDS, LONG_TURN_SECONDS = 0.005, 0.1
HOPELESS_SAMPLES = 2  # one alone may have been disturbed


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The limits of sampling. The module's docstring gives the same figures in words."""

    # Within one process:
    long_call_seconds: float  # a sample that takes this long is the only one
    max_warm_up_seconds: float  # for GPU clocks to rise and memory pools to fill
    min_samples: int
    min_seconds: float  # so that one quiet moment cannot give a deceptively tight interval
    max_samples: int
    max_seconds: float  # more barely narrows an interval, which is of the processes' spread
    # Short of `min_samples`, sampling goes on until the timed calls add up to the first of these
    # limits, or the wall time reaches the second. So slow checks of an answer cost no samples.
    extended_call_seconds: float
    extended_seconds: float
    tolerance: float = 0.01  # stop once the interval's half-width is this share of the median
    # A tuner stops once `HOPELESS_SAMPLES` samples have all taken longer than this, in this phase.
    hopeless: tuple[str, float] = ("total", math.inf)
    watches_gpu: bool = True  # through NVML, whose answers take longer than a tuner's samples
    rechecks_inputs: bool = True  # whether a library's inputs are read back between samples
    # For a row:
    processes: int
    min_processes: int = 3  # the count once the row has taken `row_budget_seconds`
    row_budget_seconds: float = 12.0
    hands_over: bool = False  # whether a reference's process goes on to serve a variant


THOROUGH = Policy(
    long_call_seconds=3.0,
    max_warm_up_seconds=1.5,
    min_samples=20,
    min_seconds=0.1,
    max_samples=2000,
    max_seconds=0.15,
    extended_call_seconds=1.0,
    extended_seconds=3.0,
    processes=5,
)
QUICK = Policy(
    long_call_seconds=1.0,
    max_warm_up_seconds=0.0,
    min_samples=6,  # the fewest that give the median a 95% interval
    min_seconds=0.0,
    max_samples=6,
    max_seconds=2.0,
    extended_call_seconds=2.0,
    extended_seconds=3.0,
    processes=1,
)
BRISK = replace(
    QUICK,
    max_warm_up_seconds=0.05,
    min_seconds=0.03,
    max_samples=THOROUGH.max_samples,
    max_seconds=0.06,
    processes=2,
    min_processes=2,
    hands_over=True,
)


class Sampled(NamedTuple):
    warm_up: list[Sample]
    samples: list[Sample]
    left_out: int = 0  # samples taken while the GPU was throttled
    has_settled: bool = True


def collect_samples(
    take: Callable[[], Sample], policy: Policy, clock: Callable[[], float] = time.perf_counter
) -> Sampled:
    """Warm up, and then call `take` until the policy is met.

    Samples from a throttled GPU are left out, unless there is no other.
    """
    began, first = clock(), take()
    if first.total >= policy.long_call_seconds:
        return Sampled([], [first])
    warm_up, has_settled = list[Sample](), True
    if policy.max_warm_up_seconds:
        warm_up, has_settled = _warm_up(take, began + policy.max_warm_up_seconds, clock, first)
    start, next_test, call_seconds = clock(), float(policy.min_samples), 0.0
    samples: list[Sample] = []
    throttled: list[Sample] = []
    sample = take() if warm_up else first
    while True:
        (throttled if sample.is_throttled else samples).append(sample)
        elapsed, call_seconds = clock() - start, call_seconds + sample.total
        may_extend = (
            call_seconds < policy.extended_call_seconds and len(samples) < policy.min_samples
        )
        if _is_hopeless(samples, *policy.hopeless):
            return Sampled(warm_up, samples)
        limit = policy.extended_seconds if may_extend else policy.max_seconds
        if elapsed >= limit or len(samples) >= policy.max_samples:
            break
        if len(samples) >= next_test and elapsed >= policy.min_seconds:
            if _is_precise(samples, policy.tolerance):
                break
            next_test = RETEST_GROWTH * len(samples)
        sample = take()
    while clock() - began < MIN_VERIFYING_SECONDS:
        take()
    return Sampled(warm_up, samples or throttled, len(throttled) if samples else 0, has_settled)


def take_turn(take: Callable[[], Sample], *, is_gpu: bool) -> Sample:
    """One sample with the mean times of a turn. Throttled calls count: both sides have them."""
    end, samples = time.perf_counter() + TURN_SECONDS, [take()]
    is_short = samples[0].total < LONG_TURN_SECONDS
    if is_short and is_gpu:  # the first call waits for the GPU to switch from the other process
        end, samples = time.perf_counter() + TURN_SECONDS, [take()]
    # On a CPU the count is even, so that sides with two and with three calls are not judged apart.
    while is_short and (time.perf_counter() < end or (len(samples) % 2 and not is_gpu)):
        samples.append(take())
    means = {phase: fmean(getattr(sample, phase) for sample in samples) for phase in SAMPLED}
    kernels = {
        name: fmean(s.kernels.get(name, 0.0) for s in samples) for name in samples[0].kernels
    }
    return replace(samples[0], **means, kernels=kernels, is_throttled=False)  # type: ignore[arg-type]


def _warm_up(
    take: Callable[[], Sample], deadline: float, clock: Callable[[], float], first: Sample
) -> tuple[list[Sample], bool]:
    """Take samples until the times stop falling. Return them, and whether that happened in time."""
    # The first window is the baseline, since one sample alone could be too fast by chance.
    taken, best, quiet, falling = [first], [math.inf, math.inf], 0, -1
    while quiet < QUIET_WINDOWS and clock() + taken[-1].total < deadline:
        end, window = clock() + WINDOW_SECONDS, [take()]
        while clock() < end:
            window.append(take())
        pairs = list(zip(_medians(window), best, strict=True))
        has_improved = any(now < (1 - IMPROVEMENT) * before for now, before in pairs)
        quiet, falling = (0, falling + 1) if has_improved else (quiet + 1, 0)
        taken, best = taken + window, [min(pair) for pair in pairs]
    return taken, falling <= QUIET_WINDOWS  # noise alone often gives one or two better windows


def _medians(samples: Sequence[Sample]) -> list[float]:
    return [median(times) for times in _series(samples)]


def _series(samples: Sequence[Sample]) -> list[list[float]]:
    return [[sample.total for sample in samples], [sample.kernel for sample in samples]]


def _is_hopeless(samples: Sequence[Sample], phase: str, limit: float) -> bool:
    return len(samples) == HOPELESS_SAMPLES and all(getattr(s, phase) > limit for s in samples)


def _is_precise(samples: Sequence[Sample], tolerance: float) -> bool:
    """Whether the medians of both `total` and `kernel` are known to within the tolerance."""
    return all(
        (interval := median_interval(times))
        and interval[1] - interval[0] <= 2 * tolerance * median(times)
        for times in _series(samples)
    )
