"""How many processes and samples to take, and in what order."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from hetbench.results.statistics import median_interval
from hetbench.worker.clock import Sample


@dataclass(frozen=True)
class Policy:
    # In one process:
    long_run_seconds: float  # a first run this long is the only sample: warming up cannot matter
    warm_up_seconds: float  # lets clocks rise and pools fill; always at least one run
    least_samples: int
    least_seconds: float  # so that one quiet moment cannot pass for a tight interval
    most_samples: int
    budget_seconds: float
    tolerance: float  # the interval's half-width over the median at which sampling stops
    # For a row. The count never depends on the times' spread, which would bias the intervals.
    processes: int
    least_processes: int = 3  # once the row's budget is spent; but a long run is not repeated
    row_budget_seconds: float = 12.0
    is_exact: bool = False  # take `processes`, whatever they cost

    def wants_another_process(self, done: int, spent: float, first_run: float) -> bool:
        if self.is_exact or done >= self.processes:
            return done < self.processes
        is_affordable = done < self.least_processes or spent < self.row_budget_seconds
        return is_affordable and first_run < self.long_run_seconds


THOROUGH = Policy(3.0, 0.05, 10, 0.15, 2000, 0.5, 0.01, processes=5)
QUICK = Policy(1.0, 0.0, 6, 0.0, 6, 2.0, 0.01, processes=1)


def turns(count: int, wants_turn: Callable[[int], bool]) -> Iterator[int]:
    """Rounds of the numbers below `count` that still want a turn, each shuffled anew."""
    while waiting := [number for number in range(count) if wants_turn(number)]:
        yield from random.Random().sample(waiting, len(waiting))


def collect(
    take: Callable[[], Sample], policy: Policy, clock: Callable[[], float] = time.perf_counter
) -> tuple[list[Sample], list[Sample]]:
    """Call `take` until the policy is met. Return the warm-up runs and the samples."""
    warm_up, first = [], take()
    if first.may_hide_compiling:
        warm_up, first = [first], take()
    if first.total >= policy.long_run_seconds:
        return warm_up, [first]
    warm_up, start = [*warm_up, first], clock() - first.total
    while clock() - start < policy.warm_up_seconds:
        warm_up.append(take())
    start = clock()
    samples = [take()]
    while not _is_enough([sample.total for sample in samples], clock() - start, policy):
        samples.append(take())
    return warm_up, samples


def _is_enough(totals: Sequence[float], elapsed: float, policy: Policy) -> bool:
    if len(totals) >= policy.most_samples or elapsed >= policy.budget_seconds:
        return True
    if len(totals) < policy.least_samples or elapsed < policy.least_seconds:
        return False
    interval = median_interval(totals)
    return bool(interval and interval[1] - interval[0] <= 2 * policy.tolerance * median(totals))
