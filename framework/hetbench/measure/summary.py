"""What a variant's processes add up to in its row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hetbench.results.row import PHASES
from hetbench.results.statistics import time_interval, typical
from hetbench.worker.clock import Sample, StartUp

# Events and wall time come from different clocks, so allow them a little disagreement.
CLOCK_SLACK = 1.05
CLOCK_SLACK_SECONDS = 50e-6
# Past this much unrecorded time, when it is also most of the total, the split misleads.
UNRECORDED_SECONDS = 0.01
UNRECORDED_SHARE = 0.75
# A card's energy counter moves about ten times a second.
LEAST_ENERGY_SECONDS = 0.5


@dataclass(frozen=True)
class Measured:
    """One process. `joules` is the card's energy over `runs` runs, in `seconds` of wall time."""

    start_up: StartUp
    warm_up: Sequence[Sample]
    samples: Sequence[Sample]
    peak_bytes: int | None = None
    joules: float | None = None
    runs: int = 0
    seconds: float = 0.0
    warnings: Sequence[tuple[str, str]] = ()  # a kind, and its text

    @property
    def first_run_seconds(self) -> float:
        """Of the first run that holds no compilation."""
        runs = [*self.warm_up, *self.samples]
        return runs[1 if runs[0].may_hide_compiling else 0].total


def row_times(processes: Sequence[Measured], items: int) -> Mapping[str, Any]:
    """The fields that a verified row has and others lack. Start-up is the first process's."""
    unknown = {phase for one in processes for sample in one.samples for phase in sample.unknown}
    series = {
        phase: [[getattr(sample, phase) for sample in one.samples] for one in processes]
        for phase in ("upload", "kernel", "download", "total")
        if phase not in unknown
    }
    medians = {phase: typical(values) for phase, values in series.items()}
    first = processes[0]
    compiling = first.start_up.compile + sum(s.compile for s in [*first.warm_up, *first.samples])
    kernels = {
        name: typical([[s.kernels.get(name, 0.0) for s in one.samples] for one in processes])
        for name in first.samples[0].kernels
    }
    noticed = dict(warning for one in processes for warning in one.warnings)
    peak = max(one.peak_bytes or 0 for one in processes)
    start_up = {"init": first.start_up.init, "compile": None if "kernel" in unknown else compiling}
    return {
        "seconds": {**dict.fromkeys(PHASES), **start_up, **medians},
        "kernels": kernels,
        "interval": time_interval(series["total"]),
        "samples": series,
        "peak_device_bytes": peak if peak and not unknown else None,
        "joules_an_item": _joules_an_item(processes, items),
        "warnings": (*([] if unknown else _clock_warnings(medians)), *noticed.values()),
    }


def _joules_an_item(processes: Sequence[Measured], items: int) -> float | None:
    joules = sum(one.joules or 0 for one in processes)
    if not joules or not items or sum(one.seconds for one in processes) < LEAST_ENERGY_SECONDS:
        return None
    return joules / (items * sum(one.runs for one in processes))


def _clock_warnings(medians: Mapping[str, float]) -> list[str]:
    recorded, wall = medians["upload"] + medians["kernel"] + medians["download"], medians["total"]
    figures = f"device events add up to {recorded * 1e3:.3g} ms of {wall * 1e3:.3g} ms wall time"
    if recorded > wall * CLOCK_SLACK + CLOCK_SLACK_SECONDS:
        return [f"{figures}; the clocks disagree, so trust total and not its split"]
    if wall - recorded > max(UNRECORDED_SECONDS, UNRECORDED_SHARE * wall):
        return [f"{figures}; the rest is host code or work that bypasses the device object"]
    return []
