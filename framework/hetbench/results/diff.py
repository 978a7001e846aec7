"""Says of each pair of an old row and a new one whether it became faster or slower."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Literal, NamedTuple

from hetbench.plugin.declarations import Metric
from hetbench.results.pairing import pair_rows
from hetbench.results.row import HELD_EVENTS, Row, parse_metric
from hetbench.results.statistics import Interval, Processes, median_of_medians, ratio_interval
from hetbench.support.errors import InputError

if TYPE_CHECKING:
    from hetbench.results.run import Run

DEFAULT_THRESHOLD = 0.05
# A diff has many rows and can fail a build, so its intervals are wider than the tables' 95%.
CONFIDENCE = 0.99
# A time needs no interval if its fastest sample is this many times the other side's slowest
# process. Other work on the machine can double or triple a time.
BEYOND_NOISE = 4.0
MAX_ADVISED_PROCESSES = 100
# Under the held clock, a GPU's `total` reads up to about this much higher than it did before.
CLOCK_STEP_SECONDS = 100e-6

Verdict = Literal[
    "same", "faster", "slower", "inconclusive", "broken", "mended", "unverified", "unpaired"
]
# A row's verdict is the first of these that one of its times has.
PRECEDENCE: tuple[Verdict, ...] = ("slower", "faster", "inconclusive", "same")
# Takes the new samples and the old, and gives their ratio with its interval.
Estimator = Callable[[Processes, Processes], tuple[float, Interval | None]]


class TimeChange(NamedTuple):
    """How `total` or `kernel` differs. `ratio` is new over old: above 1 is slower."""

    metric: Metric
    verdict: Verdict
    ratio: float
    interval: Interval | None


@dataclass(frozen=True)
class Change:
    """How a row differs between two runs. `ratio` is new `total` over old: above 1 is slower."""

    old: Row | None
    new: Row | None
    verdict: Verdict
    ratio: float | None = None
    interval: Interval | None = None
    moved: str | None = None  # the phase that changed most
    note: str | None = None
    times: Sequence[TimeChange] = ()  # those that were judged

    @property
    def row(self) -> Row:
        row = self.new or self.old
        assert row
        return row

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("slower", "broken")

    @property
    def is_undecided(self) -> bool:
        """Whether any of its times is inconclusive."""
        return any(time.verdict == "inconclusive" for time in self.times)


def _independent(new: Processes, old: Processes) -> tuple[float, Interval | None]:
    return median_of_medians(new) / median_of_medians(old), ratio_interval(new, old, CONFIDENCE)


def _advise_more_processes(old: Row, new: Row) -> str:
    # Four times the processes more than halve the interval.
    done = min(old.process_count, new.process_count)
    advised = min(4 * done, MAX_ADVISED_PROCESSES) if done > 1 else 5
    cause = "the interval is too wide" if done > 1 else "one process gives no interval"
    options = "".join(f" -p {name}={new.options[name]}" for name in new.options_given)
    return (
        f"{cause}; on an idle machine, repeat both runs with "
        f"--workload {new.workload} --variant {new.variant}{options} --processes {advised}"
    )


@dataclass(frozen=True)
class Judge:
    """The rules for a verdict. With no `metric`, both `total` and `kernel` count."""

    threshold: float = DEFAULT_THRESHOLD
    metric: Metric | None = None
    estimate: Estimator = _independent
    advise: Callable[[Row, Row], str] = _advise_more_processes  # after an inconclusive time

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < float("inf"):
            raise InputError(f"threshold must be 0 or more, not {self.threshold:.0%}")

    def change(self, old: Row | None, new: Row | None, why_alone: str | None = None) -> Change:
        note = f"{new.status}: {new.reason}" if new and new.reason else None
        if new and (new.status in ("wrong", "failed") or (old and old.total and not new.total)):
            return Change(old, new, "broken", note=note)
        if not (old and new):
            note = "; ".join(filter(None, (why_alone, note))) or None
            return Change(old, new, "unpaired", note=note)
        if not new.total:
            return Change(old, new, "unverified", note=note)
        if not old.total:
            return Change(
                old, new, "mended", note=f"not compared; it was {old.status}: {old.reason}"
            )
        return self._compare(old, new)

    def _compare(self, old: Row, new: Row) -> Change:
        times = [total := self._judge("total", old, new)]
        notes = list(_differences(old, new))
        if total.verdict in ("slower", "faster") and _may_be_clock_step(old, new):
            times = [total._replace(verdict="inconclusive")]
            notes.append("the clocks alone can differ by this much; measure both with one hetbench")
        if self.metric != "total" and _have_kernel_times(old, new):
            times = [*(() if self.metric else times), self._judge("kernel", old, new)]
        verdict = min((time.verdict for time in times), key=PRECEDENCE.index)
        measured = [time for time in times if time.metric == "kernel" or time is total]
        if verdict != "slower" and any(time.verdict == "inconclusive" for time in measured):
            notes.insert(0, self.advise(old, new))
        limit = 1 + self.threshold
        past = [time for time in times if not 1 / limit <= time.ratio <= limit]
        deciding = next((time for time in past if time.verdict == verdict), None)
        moved = _moved(old, new, (deciding or past[0]).metric) if past else None
        note = "; ".join(notes) or None
        return Change(old, new, verdict, total.ratio, total.interval, moved, note, times)

    def _judge(self, metric: Metric, old: Row, new: Row) -> TimeChange:
        assert old.samples and new.samples
        before, after = old.samples[metric], new.samples[metric]
        (ratio, interval), limit = self.estimate(after, before), 1 + self.threshold
        verdict: Verdict = "inconclusive"
        if ratio > limit and ((interval and interval[0] > 1) or _is_far_above(after, before)):
            verdict = "slower"
        elif ratio < 1 / limit and ((interval and interval[1] < 1) or _is_far_above(before, after)):
            verdict = "faster"
        elif interval and 1 / limit <= interval[0] and interval[1] <= limit:
            verdict = "same"
        return TimeChange(metric, verdict, ratio, interval)


def diff_runs(
    old: "Run", new: "Run", threshold: float = DEFAULT_THRESHOLD, metric: str | None = None
) -> list[Change]:
    """A change for each row of either run. `threshold` is the share by which a time must move.

    With a `metric`, only that time is judged.
    """
    judge = Judge(threshold, None if metric is None else parse_metric(metric))
    return [judge.change(*pair) for pair in pair_rows(old.results, new.results)]


def _is_far_above(slow: Processes, fast: Processes) -> bool:
    return min(map(min, slow)) > BEYOND_NOISE * max(map(median, fast))


def _have_kernel_times(old: Row, new: Row) -> bool:
    """Whether both rows have a `kernel` by one clock. On `cpu`, it only repeats `total`."""
    samples = [(row.samples or {}).get("kernel") for row in (old, new)]
    are_known = all(one and median_of_medians(one) > 0 for one in samples)
    return are_known and "cpu" not in (old.device, new.device) and not _clock_changed(old, new)


def _differences(old: Row, new: Row) -> Iterator[str]:
    """What else changed, besides the code."""
    if old.device_name != new.device_name:
        yield f"from {old.device_name} to {new.device_name}"
    if (old.device_class or new.device_class) and old.host and new.host not in (None, old.host):
        yield f"from host {old.host} to {new.host}"
    if _clock_changed(old, new):
        yield "kernel was measured by another clock, so only total is compared"
    if old.threads != new.threads and new.device_kind == "cpu":
        yield f"from {old.threads} to {new.threads} threads"
    for name, value in new.options.items():
        if old.options.get(name, value) != value:
            yield f"{name} from {old.options[name]} to {value}"


def _clock_changed(old: Row, new: Row) -> bool:
    """Files that name no clock timed a GPU's kernels with events that were not held."""
    return old.clock != new.clock and HELD_EVENTS in (old.clock, new.clock)


def _may_be_clock_step(old: Row, new: Row) -> bool:
    step = ((new.total or 0) - (old.total or 0)) * (1 if new.clock == HELD_EVENTS else -1)
    return _clock_changed(old, new) and 0 < step < CLOCK_STEP_SECONDS


def _moved(old: Row, new: Row, metric: Metric) -> str:
    """The part of that time, a phase or a named kernel, that changed most."""

    def parts(row: Row) -> dict[str, float]:
        seconds = row.seconds or {}
        split = {phase: seconds.get(phase) or 0 for phase in ("upload", "kernel", "download")}
        return {**split, "host": (row.total or 0) - sum(split.values())}

    def largest(before: dict[str, float], after: dict[str, float]) -> str:
        return max(before | after, key=lambda k: abs(after.get(k, 0) - before.get(k, 0)))

    is_unknown = old.has_unknown_phases or new.has_unknown_phases or _clock_changed(old, new)
    if metric == "total" and is_unknown:
        return "unknown"
    phase = largest(parts(old), parts(new)) if metric == "total" else "kernel"
    if phase == "kernel" and old.kernels and new.kernels:
        return f"kernel {largest(dict(old.kernels), dict(new.kernels))}"
    return phase
