"""The sampling loop, and the policy that says how many samples and processes a row gets."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from hetbench.results.statistics import median_interval
from hetbench.worker.clock import Sample

# Calls continue for at least this long, even once there are enough samples, so that `--quick` too
# gives an intermittent race in a short kernel many chances to show.
MIN_VERIFYING_SECONDS = 0.02
# Computing the interval sorts all samples and cools the CPU's caches. So after a test has failed,
# the next waits until the number of samples has grown by this factor.
RETEST_GROWTH = 1.1


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The limits of sampling. `docs/measurement.md` has the same table."""

    # Within one process:
    long_call_seconds: float  # if the first call takes this long, it is the only sample
    warm_up_seconds: float  # lets GPU clocks rise and memory pools fill; always at least one call
    min_samples: int
    min_seconds: float  # so that one quiet moment cannot give a deceptively tight interval
    max_samples: int
    max_seconds: float
    tolerance: float = 0.01  # stop once the interval's half-width is this share of the median
    # For a row. The count never depends on the spread of the times, which would bias intervals.
    processes: int
    min_processes: int = 3  # the count once the row has taken `row_budget_seconds`
    row_budget_seconds: float = 12.0
    exact_processes: bool = False  # run all `processes`, however long they take

    def wants_another_process(self, done: int, seconds_spent: float, first_call: float) -> bool:
        if self.exact_processes or done >= self.processes:
            return done < self.processes
        is_affordable = done < self.min_processes or seconds_spent < self.row_budget_seconds
        return is_affordable and first_call < self.long_call_seconds


THOROUGH = Policy(
    long_call_seconds=3.0,
    warm_up_seconds=0.05,
    min_samples=10,
    min_seconds=0.15,
    max_samples=2000,
    max_seconds=0.5,
    processes=5,
)
QUICK = Policy(
    long_call_seconds=1.0,
    warm_up_seconds=0.0,
    min_samples=6,  # the fewest that give the median a 95% interval
    min_seconds=0.0,
    max_samples=6,
    max_seconds=2.0,
    processes=1,
)


def collect_samples(
    run: Callable[[], Sample], policy: Policy, clock: Callable[[], float] = time.perf_counter
) -> tuple[list[Sample], list[Sample]]:
    """Call `run` until the policy is met. Return the warm-up calls and the samples."""
    warm_up, first = [], run()
    if first.may_hide_compiling:
        warm_up, first = [first], run()
    if first.total >= policy.long_call_seconds:
        return warm_up, [first]
    warm_up, warm_up_start = [*warm_up, first], clock() - first.total
    while clock() - warm_up_start < policy.warm_up_seconds:
        warm_up.append(run())
    start, next_test = clock(), float(policy.min_samples)
    samples = [run()]
    while len(samples) < policy.max_samples and (elapsed := clock() - start) < policy.max_seconds:
        if len(samples) >= next_test and elapsed >= policy.min_seconds:
            if _is_precise([sample.total for sample in samples], policy.tolerance):
                break
            next_test = RETEST_GROWTH * len(samples)
        samples.append(run())
    while clock() - warm_up_start < MIN_VERIFYING_SECONDS:
        run()
    return warm_up, samples


def _is_precise(totals: Sequence[float], tolerance: float) -> bool:
    interval = median_interval(totals)
    return bool(interval and interval[1] - interval[0] <= 2 * tolerance * median(totals))
