"""Pairs the rows of two runs, and says of each pair whether it became faster or slower."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from hetbench.results.row import HELD_EVENTS, Row
from hetbench.results.run import Run
from hetbench.results.statistics import Interval, ratio_interval
from hetbench.support.errors import InputError

DEFAULT_THRESHOLD = 0.05
# A diff has many rows and can fail a build, so its intervals are wider than the tables' 95%.
CONFIDENCE = 0.99
MAX_ADVISED_PROCESSES = 100
# Under the held clock, a GPU's `total` reads up to about this much higher than it did before.
CLOCK_STEP_SECONDS = 100e-6

Verdict = Literal[
    "same", "faster", "slower", "inconclusive", "broken", "mended", "unverified", "unpaired"
]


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

    @property
    def row(self) -> Row:
        row = self.new or self.old
        assert row
        return row

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("slower", "broken")


def diff_runs(old: Run, new: Run, threshold: float = DEFAULT_THRESHOLD) -> list[Change]:
    """A change for each row of either run. `threshold` is the share by which a time must move."""
    if not 0 <= threshold < float("inf"):
        raise InputError(f"threshold must be 0 or more, not {threshold:.0%}")
    partners = dict(_pairs(old.results, new.results))
    changes = [
        _judge(old.results[partners[index]], row, threshold)
        if index in partners
        else Change(None, row, "unpaired", note=_why_unpaired(row, old, "new"))
        for index, row in enumerate(new.results)
    ]
    left = [row for index, row in enumerate(old.results) if index not in partners.values()]
    return changes + [Change(r, None, "unpaired", note=_why_unpaired(r, new, "old")) for r in left]


def _pairs(old: Sequence[Row], new: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """Pairs of an index in `new` and one in `old`. The most similar devices pair first."""
    candidates = [
        (_pairing_cost(before, after), new_index, old_index)
        for (old_index, before), (new_index, after) in itertools.product(
            enumerate(old), enumerate(new)
        )
        if (before.plugin, before.variant, before.input_digest)
        == (after.plugin, after.variant, after.input_digest)
        and (before.cache == after.cache or not (before.total and after.total))
        and _have_same_options(before, after)
    ]
    used_new, used_old = set(), set()
    for _, new_index, old_index in sorted(candidates):
        if new_index not in used_new and old_index not in used_old:
            used_new.add(new_index)
            used_old.add(old_index)
            yield new_index, old_index


def _have_same_options(old: Row, new: Row) -> bool:
    """Whether the options that a user set are equal. Rows whose defaults differ still pair."""
    if not (old.device and new.device):
        return True  # a variant with no device has one row for its whole sweep
    given = {*old.options_given, *new.options_given}
    return all(old.options.get(name) == new.options.get(name) for name in given)


def _pairing_cost(old: Row, new: Row) -> list[bool]:
    devices = ("device_kind", "device_name", "device_class", "host", "device_id", "device")
    keys = ("cache", "workload", "params", *devices, "options")
    return [getattr(old, key) != getattr(new, key) for key in keys]


def _why_unpaired(row: Row, other: Run, side: str) -> str:
    same_name = [
        one
        for one in other.results
        if (one.plugin, one.workload, one.variant) == (row.plugin, row.workload, row.variant)
    ]
    if same_name and all(one.input_digest != row.input_digest for one in same_name):
        return "the inputs differ between the runs; use the same parameters, seed and files"
    if same_name and not any(_have_same_options(one, row) for one in same_name):
        return f"only the {side} run has these options"
    return f"only in the {side} run"


def _judge(old: Row, new: Row, threshold: float) -> Change:
    if not (old.total and new.total and old.samples and new.samples):
        verdict: Verdict = "broken" if old.total else "mended" if new.total else "unverified"
        return Change(old, new, verdict, note=new.reason and f"{new.status}: {new.reason}")
    ratio, limit = new.total / old.total, 1 + threshold
    interval = ratio_interval(new.samples["total"], old.samples["total"], CONFIDENCE)
    notes = []
    if interval and ratio > limit and interval[0] > 1:
        verdict = "slower"
    elif interval and ratio < 1 / limit and interval[1] < 1:
        verdict = "faster"
    elif interval and 1 / limit <= interval[0] and interval[1] <= limit:
        verdict = "same"
    else:
        verdict = "inconclusive"
        notes.append(_advice(old, new, interval))
    step = (new.total - old.total) * (1 if new.clock == HELD_EVENTS else -1)
    is_clock_step = _clock_changed(old, new) and 0 < step < CLOCK_STEP_SECONDS
    if is_clock_step and verdict in ("slower", "faster"):
        verdict = "inconclusive"
        notes.append("the clocks alone can differ by this much; measure both with one hetbench")
    if old.device_name != new.device_name:
        notes.append(f"from {old.device_name} to {new.device_name}")
    if (old.device_class or new.device_class) and old.host and new.host not in (None, old.host):
        notes.append(f"from host {old.host} to {new.host}")
    if _clock_changed(old, new):
        notes.append("kernel was measured by another clock, so only total is compared")
    if old.threads != new.threads and new.device_kind == "cpu":
        notes.append(f"from {old.threads} to {new.threads} threads")
    notes += [
        f"{name} from {old.options[name]} to {value}"
        for name, value in new.options.items()
        if old.options.get(name, value) != value
    ]
    moved = None if 1 / limit <= ratio <= limit else _moved(old, new)
    return Change(old, new, verdict, ratio, interval, moved, "; ".join(notes) or None)


def _advice(old: Row, new: Row, interval: Interval | None) -> str:
    # Four times the processes more than halve the interval.
    done = min(old.process_count, new.process_count)
    advised = min(4 * done, MAX_ADVISED_PROCESSES) if interval else 5
    cause = "the interval is too wide" if interval else "one process gives no interval"
    options = "".join(f" -p {name}={new.options[name]}" for name in new.options_given)
    return (
        f"{cause}; on an idle machine, repeat both runs with "
        f"--workload {new.workload} --variant {new.variant}{options} --processes {advised}"
    )


def _clock_changed(old: Row, new: Row) -> bool:
    """Files that name no clock timed a GPU's kernels with events that were not held."""
    return old.clock != new.clock and HELD_EVENTS in (old.clock, new.clock)


def _moved(old: Row, new: Row) -> str:
    """The phase, or the named kernel, whose time changed most."""

    def parts(row: Row) -> dict[str, float]:
        seconds = row.seconds or {}
        split = {phase: seconds.get(phase) or 0 for phase in ("upload", "kernel", "download")}
        return {**split, "host": (row.total or 0) - sum(split.values())}

    def largest(before: dict[str, float], after: dict[str, float]) -> str:
        return max(before | after, key=lambda k: abs(after.get(k, 0) - before.get(k, 0)))

    if old.has_unknown_phases or new.has_unknown_phases or _clock_changed(old, new):
        return "unknown"
    phase = largest(parts(old), parts(new))
    if phase == "kernel" and old.kernels and new.kernels:
        return f"kernel {largest(dict(old.kernels), dict(new.kernels))}"
    return phase
