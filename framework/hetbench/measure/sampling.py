"""How many samples to take, and what they add up to."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from hetbench.measure.statistics import median_interval
from hetbench.measure.timing import Sample, StartUp

# Events and wall time come from different clocks, so allow them a little disagreement.
CLOCK_SLACK = 1.05
CLOCK_SLACK_SECONDS = 50e-6
# Past this much unrecorded time, when it is also most of the total, the split misleads.
UNRECORDED_SECONDS = 0.01
UNRECORDED_SHARE = 0.75


@dataclass(frozen=True)
class Policy:
    long_run_seconds: float  # a first run this long is the only sample: warming up cannot matter
    warm_up_seconds: float  # lets clocks rise and pools fill; always at least one run
    least_samples: int
    least_seconds: float  # so that one quiet moment cannot pass for a tight interval
    most_samples: int
    budget_seconds: float
    tolerance: float  # the interval's half-width over the median at which sampling stops


THOROUGH = Policy(3.0, 0.1, 10, 0.25, 2000, 5.0, 0.01)
QUICK = Policy(1.0, 0.0, 6, 0.0, 6, 2.0, 0.01)


def collect(
    take: Callable[[], Sample], policy: Policy, clock: Callable[[], float] = time.perf_counter
) -> tuple[list[Sample], list[Sample]]:
    """Call `take` until the policy is met. Return the warm-up runs and the samples."""
    first = take()
    if first.total >= policy.long_run_seconds:
        return [], [first]
    warm_up, start = [first], clock() - first.total
    while clock() - start < policy.warm_up_seconds:
        warm_up.append(take())
    samples, start = [take()], clock()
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


def row_times(
    start_up: StartUp, warm_up: Sequence[Sample], samples: Sequence[Sample]
) -> Mapping[str, Any]:
    """The fields that a verified row has and others lack."""
    series = {
        phase: [getattr(sample, phase) for sample in samples]
        for phase in ("upload", "kernel", "download", "total")
    }
    medians = {phase: median(values) for phase, values in series.items()}
    compiling = start_up.compile + sum(sample.compile for sample in [*warm_up, *samples])
    names = dict.fromkeys(name for sample in samples for name in sample.kernels)
    return {
        "seconds": {"init": start_up.init, "compile": compiling, **medians},
        "kernels": {name: median(s.kernels.get(name, 0.0) for s in samples) for name in names},
        "interval": median_interval(series["total"]),
        "samples": {phase: [values] for phase, values in series.items()},
        "warnings": _clock_warnings(samples),
    }


def _clock_warnings(samples: Sequence[Sample]) -> list[str]:
    recorded = median(sample.upload + sample.kernel + sample.download for sample in samples)
    wall = median(sample.total for sample in samples)
    figures = f"device events add up to {recorded * 1e3:.3g} ms of {wall * 1e3:.3g} ms wall time"
    if recorded > wall * CLOCK_SLACK + CLOCK_SLACK_SECONDS:
        return [f"{figures}; the clocks disagree, so trust total and not its split"]
    if wall - recorded > max(UNRECORDED_SECONDS, UNRECORDED_SHARE * wall):
        return [f"{figures}; the rest is host code or work that bypasses the device object"]
    return []
