"""The fields of a row that come from its trial."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from hetbench.results.row import PHASES, SAMPLED
from hetbench.results.statistics import median_of_medians
from hetbench.session.trial import Trial
from hetbench.verification.comparisons import Accuracy
from hetbench.worker.commands import AuditResult, ProcessResult

# Device events and wall time come from different clocks, so the sum of the events may exceed the
# wall time by this factor plus these seconds before it gets a warning.
CLOCK_SLACK = 1.05
CLOCK_SLACK_SECONDS = 50e-6
# The phases mislead if the time outside all events is both this long and this share of the total.
UNRECORDED_SECONDS = 0.01
UNRECORDED_SHARE = 0.75
# NVML updates its energy counter about ten times per second, so shorter spans are too coarse.
MIN_ENERGY_SECONDS = 0.5


def verdict_fields(trial: Trial, items: int) -> dict[str, Any]:
    failure, results = trial.failure, trial.evidence.results
    # The processes before one that was killed still count.
    if failure and (failure.kind.status != "unfinished" or not results):
        return {
            "status": failure.kind.status,
            "failure": failure.kind.value,
            "reason": failure.reason,
            "largest_error": failure.largest_error,
            "error_map": failure.error_map,
        }
    audit = trial.evidence.audit or AuditResult()
    fields = measured_fields(results, items) if results else {}
    warnings = [*fields.get("warnings", ()), *audit.warnings.values()]
    fields |= {
        "status": "verified",
        "warnings": (*warnings, failure.reason) if failure else tuple(warnings),
        "inputs": audit.inputs,
        "says_nothing": any(shortcut.output is None for shortcut in audit.shortcuts),
        "sanitizers": tuple(trial.evidence.sanitizers or ()) or None,
    }
    if not trial.is_reference:
        accuracy = Accuracy.worst([audit.accuracy, *(result.accuracy for result in results)])
        fields["largest_error"], fields["tolerance_share"] = accuracy or (None, None)
        fields["unchecked"] = tuple(audit.unchecked)
    return fields


def measured_fields(processes: Sequence[ProcessResult], items: int) -> dict[str, Any]:
    """The fields of a timed row. `init` and `compile` are the first process's."""
    series = {
        phase: [process.samples[phase] for process in processes]
        for phase in SAMPLED
        if all(phase in process.samples for process in processes)
    }
    medians = {phase: median_of_medians(values) for phase, values in series.items()}
    first, knows_all = processes[0], len(series) == len(SAMPLED)
    named = [process.kernels for process in processes if process.kernels] or [{}]
    peak = max(process.peak_bytes or 0 for process in processes)
    start_up = {"init": first.init, "compile": first.compile if "kernel" in series else None}
    clock_warnings = _clock_warnings(medians) if knows_all else []
    return {
        "seconds": {**dict.fromkeys(PHASES), **start_up, **medians},
        "clock": "CUPTI" if any(process.clock == "CUPTI" for process in processes) else first.clock,
        "kernels": {name: median(own.get(name, 0.0) for own in named) for name in named[0]},
        "samples": series,
        "throttled_samples": sum(process.left_out for process in processes),
        "peak_device_bytes": peak if peak and knows_all else None,
        "joules_an_item": _joules_per_item(processes, items),
        "warnings": (*clock_warnings, *_sampling_warnings(processes)),
    }


def _sampling_warnings(processes: Sequence[ProcessResult]) -> list[str]:
    found = {topic: text for process in processes for topic, text in process.warnings.items()}
    count = sum(len(process.samples["total"]) for process in processes)
    if left_out := sum(process.left_out for process in processes):
        found["throttle"] += f"; {left_out:,} samples from that time are left out"
    if kept := sum(process.throttled for process in processes):
        found["throttle"] += f"; {kept:,} such samples are kept, as their process had no others"
    if 2 * sum(process.late for process in processes) >= count:
        found["late"] = "the CPU was too busy to queue launches in time; kernel includes host time"
    if 2 * sum(not process.has_settled for process in processes) > len(processes):
        found["warm-up"] = "the times were still falling when the warm-up reached its limit"
    return list(found.values())


def _joules_per_item(processes: Sequence[ProcessResult], items: int) -> float | None:
    joules = sum(process.joules or 0 for process in processes)
    seconds = sum(process.calling_seconds for process in processes)
    if not joules or not items or seconds < MIN_ENERGY_SECONDS:
        return None
    return joules / (items * sum(process.calls for process in processes))


def _clock_warnings(medians: Mapping[str, float]) -> list[str]:
    recorded, wall = medians["upload"] + medians["kernel"] + medians["download"], medians["total"]
    figures = f"device events add up to {recorded * 1e3:.3g} ms of {wall * 1e3:.3g} ms wall time"
    if recorded > wall * CLOCK_SLACK + CLOCK_SLACK_SECONDS:
        return [f"{figures}; the clocks disagree, so trust total and not the phases"]
    if wall - recorded > max(UNRECORDED_SECONDS, UNRECORDED_SHARE * wall):
        return [f"{figures}; the rest is host code or work that bypasses the device object"]
    return []
