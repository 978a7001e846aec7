"""Says of each pair of an old row and a new one whether it became faster or slower.

`total` and `kernel` are judged separately, since transfers can hide a slower kernel. On `cpu` they
are the same, and only `total` is shown. If the two differ, a row counts as `slower` before
`faster`, and as `inconclusive` before `same`.

- A change in only some calls can leave the median alone. So the mean is judged too: either can make
  a row `slower` or `faster`, `same` needs both, and a note says when the mean decided.
- `slower` needs no interval if every new sample is over 4 times the old run's slowest process.
- If the runs timed `kernel` by different clocks, only `total` is judged. A `total` that is under
  100 µs higher with the held clock is then `inconclusive`, as the clocks alone can do that.
- A row is `broken` if it is wrong or failed, whatever the old run has, or if it was verified and is
  now skipped. It is `mended` if it is verified only in the new run, `unverified` if it is skipped
  there and was not verified before, and `unpaired` if the other run lacks it or has other inputs.
- Under `--strict`, a row that could not be compared is exit 1, unless its variant is new, its old
  answer was wrong, or the plugin declares that it does not run.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Literal, NamedTuple

from hetbench.plugin.declarations import Metric
from hetbench.results.failures import Kind
from hetbench.results.row import HELD_EVENTS, Row
from hetbench.results.statistics import (
    Interval,
    Processes,
    Ratios,
    independent_ratios,
    median_of_medians,
)
from hetbench.support.errors import InputError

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
Estimator = Callable[[Processes, Processes], Ratios]  # takes the new samples, and the old
INDEPENDENT: Estimator = partial(independent_ratios, confidence=CONFIDENCE)


class TimeChange(NamedTuple):
    """How `total` or `kernel` differs. `ratio` is new over old: above 1 is slower."""

    metric: Metric
    verdict: Verdict
    ratio: float
    interval: Interval | None
    is_of_means: bool = False  # and not of typical calls


@dataclass(frozen=True)
class Change:
    """How a row differs between two runs."""

    old: Row | None
    new: Row | None
    verdict: Verdict
    moved: str | None = None  # the phase that changed most
    note: str | None = None
    times: Sequence[TimeChange] = ()  # those that were judged
    is_excused: bool = False  # it has no times, and `--strict` allows that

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
    estimate: Estimator = INDEPENDENT
    advise: Callable[[Row, Row], str] = _advise_more_processes  # after an inconclusive time
    last_look: Estimator | None = None  # its narrower intervals can make an inconclusive time same

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < float("inf"):
            raise InputError(f"threshold must be 0 or more, not {self.threshold:.0%}")

    def change(
        self,
        old: Row | None,
        new: Row | None,
        why_alone: str | None = None,
        *,
        is_new: bool = False,
    ) -> Change:
        """`is_new` says that the old side has no such variant."""
        note = f"{new.status}: {new.reason}" if new and new.reason else None
        is_excluded = bool(new and new.failure == Kind.EXCLUDED)
        was_verified = bool(old and old.status == "verified")
        if new and (
            new.status in ("wrong", "failed") or (was_verified and new.status == "skipped")
        ):
            return Change(old, new, "broken", note=note)
        if not (old and new):
            note = "; ".join(filter(None, (why_alone, note))) or None
            return Change(old, new, "unpaired", note=note, is_excused=is_new or is_excluded)
        if new.status != "verified":
            return Change(old, new, "unverified", note=note, is_excused=is_excluded)
        if not was_verified:
            note = f"not compared; it was {old.status}: {old.reason}"
            return Change(old, new, "mended", note=note, is_excused=old.status == "wrong")
        if not (old.total and new.total):
            return Change(old, new, "inconclusive", note="not compared, as it was only verified")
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
        notes += [f"{time.metric} is judged by its mean" for time in times if time.is_of_means]
        limit = 1 + self.threshold
        past = [time for time in times if not 1 / limit <= time.ratio <= limit]
        deciding = next((time for time in past if time.verdict == verdict), None)
        moved = _moved(old, new, (deciding or past[0]).metric) if past else None
        note = "; ".join(notes) or None
        return Change(old, new, verdict, moved, note, times)

    def _judge(self, metric: Metric, old: Row, new: Row) -> TimeChange:
        assert old.samples and new.samples
        before, after = old.samples[metric], new.samples[metric]
        ratios = self.estimate(after, before)
        typical = TimeChange(metric, self._verdict(*ratios.typical), *ratios.typical)
        mean = TimeChange(metric, self._verdict(*ratios.mean), *ratios.mean, is_of_means=True)
        if typical.ratio > 1 + self.threshold and _is_far_above(after, before):
            typical = typical._replace(verdict="slower")
        elif typical.ratio < 1 / (1 + self.threshold) and _is_far_above(before, after):
            typical = typical._replace(verdict="faster")
        # The typical call varies least, so it speaks unless the mean overrules it.
        is_overruled = {
            "slower": False,
            "inconclusive": mean.verdict == "slower",
            "faster": mean.ratio >= 1,
            "same": mean.verdict != "same",
        }
        judged = mean if is_overruled[typical.verdict] else typical
        if judged.verdict == "inconclusive" and self.last_look:
            ratios = self.last_look(after, before)
            if all(self._verdict(*ratio) == "same" for ratio in ratios):
                return TimeChange(metric, "same", *ratios.typical)
        return judged

    def _verdict(self, ratio: float, interval: Interval | None) -> Verdict:
        limit = 1 + self.threshold
        if interval and ratio > limit and interval[0] > 1:
            return "slower"
        if interval and ratio < 1 / limit and interval[1] < 1:
            return "faster"
        is_within = interval and 1 / limit <= interval[0] and interval[1] <= limit
        return "same" if is_within else "inconclusive"


def _is_far_above(slow: Processes, fast: Processes) -> bool:
    return min(map(min, slow)) > BEYOND_NOISE * max(map(median, fast))


def _have_kernel_times(old: Row, new: Row) -> bool:
    """Whether both rows have a `kernel` by one clock. On `cpu`, it only repeats `total`."""
    samples = [(row.samples or {}).get("kernel") for row in (old, new)]
    are_known = all(side and median_of_medians(side) > 0 for side in samples)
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
