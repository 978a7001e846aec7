"""Builds a case's row from the results of its worker processes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hetbench.measure.checkpoint import stored_params
from hetbench.measure.plan import Case, DeviceSlot
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import VariantError
from hetbench.plugin.declarations import Metric
from hetbench.plugin.verifiers import Accuracy
from hetbench.results.row import PHASES, SAMPLED, Row
from hetbench.results.statistics import median_of_medians, time_interval
from hetbench.worker.clock import clock_name
from hetbench.worker.job import ProcessResult

# Device events and wall time come from different clocks, so the sum of the events may exceed the
# wall time by this factor plus these seconds before it gets a warning.
CLOCK_SLACK = 1.05
CLOCK_SLACK_SECONDS = 50e-6
# The phases mislead if the time outside all events is both this long and this share of the total.
UNRECORDED_SECONDS = 0.01
UNRECORDED_SHARE = 0.75
# NVML updates its energy counter about ten times per second, so shorter spans are too coarse.
MIN_ENERGY_SECONDS = 0.5


def build_row(
    prepared: PreparedWorkload,
    case: Case,
    slot: DeviceSlot,
    outcome: Sequence[ProcessResult] | VariantError,
    *,
    metric: Metric,
    finished: bool,
) -> Row:
    workload, fields = prepared.workload, dict[str, Any]()
    if case.device:
        fields |= {
            "device": slot.device.name,
            "device_name": slot.device.model,
            "device_kind": "gpu" if slot.device.is_gpu else "cpu",
            "device_id": slot.device.identity,
            "device_class": slot.device_class,
            "threads": case.timed_threads(slot.threads),
        }
    if isinstance(outcome, VariantError):
        fields |= {"status": outcome.status, "reason": str(outcome)}
    else:
        processes = list(map(_with_traced_kernels, outcome))
        clock = clock_name(slot.device) if processes == list(outcome) else "CUPTI"
        fields |= {"status": "verified", **measured_fields(processes, prepared.items)}
        fields |= _work_fields(prepared.work, slot.ceilings)
        fields |= _gate_fields(outcome, prepared) if not case.is_reference else {}
        fields |= {"inputs": max(one.inputs for one in outcome)}
        fields |= {"clock": clock, "l2_bytes": slot.device.cache_bytes or None}
    return Row(
        plugin=prepared.plugin.description.name,
        workload=workload.name,
        params=stored_params(workload.params),
        seed=workload.seed,
        items=prepared.items,
        unit=prepared.plugin.description.unit,
        input_digest=prepared.digest,
        prepare_seconds=prepared.prepare_seconds,
        summary=prepared.summary,
        variant=case.variant.name,
        provider=case.variant.provider,
        options=case.options,
        options_given=tuple(name for name, _ in case.given),
        host=slot.host,
        cache=case.cache,
        metric=metric,
        finished=finished,
        **fields,
    )


def measured_fields(processes: Sequence[ProcessResult], items: int) -> Mapping[str, Any]:
    """The fields that only a verified row has. `init` and `compile` are the first process's."""
    unknown = {phase for one in processes for sample in one.samples for phase in sample.unknown}
    series = {
        phase: [[getattr(sample, phase) for sample in one.samples] for one in processes]
        for phase in SAMPLED
        if phase not in unknown
    }
    medians = {phase: median_of_medians(values) for phase, values in series.items()}
    first = processes[0]
    compiling = first.start_up.compile + sum(s.compile for s in [*first.warm_up, *first.samples])
    traced = [[trace.kernels for trace in one.traces] for one in processes if one.traces]
    by_name = traced or [[sample.kernels for sample in one.samples] for one in processes]
    kernels = {
        name: median_of_medians([[call.get(name, 0.0) for call in calls] for calls in by_name])
        for name in by_name[0][0]
    }
    peak = max(one.peak_bytes or 0 for one in processes)
    start_up = {"init": first.start_up.init, "compile": None if "kernel" in unknown else compiling}
    return {
        "seconds": {**dict.fromkeys(PHASES), **start_up, **medians},
        "kernels": kernels,
        "interval": time_interval(series["total"]),
        "kernel_interval": time_interval(series["kernel"]) if "kernel" in series else None,
        "samples": series,
        "throttled_samples": sum(one.left_out for one in processes),
        "peak_device_bytes": peak if peak and not unknown else None,
        "joules_an_item": _joules_per_item(processes, items),
        "warnings": (
            *([] if unknown else _clock_warnings(medians)),
            *_sampling_warnings(processes),
        ),
    }


def _with_traced_kernels(process: ProcessResult) -> ProcessResult:
    """If events gave no `kernel`, each sample takes that of one call that CUPTI traced."""
    if "kernel" not in process.samples[0].unknown or len(process.traces) != len(process.samples):
        return process
    pairs = zip(process.samples, process.traces, strict=True)
    samples = [replace(sample, kernel=trace.seconds, unknown=()) for sample, trace in pairs]
    return replace(process, samples=samples)


def _gate_fields(processes: Sequence[ProcessResult], prepared: PreparedWorkload) -> dict[str, Any]:
    error, share = Accuracy.worst(one.accuracy for one in processes) or (None, None)
    notes = [prepared.inputs_note, *(note for one in processes for note in one.unchecked)]
    unchecked = tuple(dict.fromkeys(filter(None, notes)))
    return {"largest_error": error, "tolerance_share": share, "unchecked": unchecked}


def _work_fields(work: Mapping[str, float], ceilings: Mapping[str, float]) -> dict[str, Any]:
    """All declared work and its ceilings, and separately the kind that is nearest its ceiling."""
    if not work:
        return {}
    rates = {name: ceilings[name] for name in work if name in ceilings}
    nearest = max(rates, key=lambda name: work[name] / rates[name], default=next(iter(work)))
    nearest_fields = {"ceiling": nearest, "work": work[nearest], "ceiling_rate": rates.get(nearest)}
    return {"work_amounts": work, "ceiling_rates": rates, **nearest_fields}


def _sampling_warnings(processes: Sequence[ProcessResult]) -> list[str]:
    found = dict(warning for one in processes for warning in one.warnings)  # one per kind
    samples = [sample for one in processes for sample in one.samples]
    if left_out := sum(one.left_out for one in processes):
        found["throttle"] += f"; {left_out:,} samples from that time are left out"
    if kept := sum(sample.is_throttled for sample in samples):
        found["throttle"] += f"; {kept:,} such samples are kept, as their process had no others"
    if 2 * sum(sample.is_late for sample in samples) >= len(samples):
        found["late"] = "the CPU was too busy to queue launches in time; kernel includes host time"
    if 2 * sum(not one.has_settled for one in processes) > len(processes):
        found["warm-up"] = "the times were still falling when the warm-up reached its limit"
    return list(found.values())


def _joules_per_item(processes: Sequence[ProcessResult], items: int) -> float | None:
    joules = sum(one.joules or 0 for one in processes)
    seconds = sum(one.sampling_seconds for one in processes)
    if not joules or not items or seconds < MIN_ENERGY_SECONDS:
        return None
    return joules / (items * sum(one.calls for one in processes))


def _clock_warnings(medians: Mapping[str, float]) -> list[str]:
    recorded, wall = medians["upload"] + medians["kernel"] + medians["download"], medians["total"]
    figures = f"device events add up to {recorded * 1e3:.3g} ms of {wall * 1e3:.3g} ms wall time"
    if recorded > wall * CLOCK_SLACK + CLOCK_SLACK_SECONDS:
        return [f"{figures}; the clocks disagree, so trust total and not the phases"]
    if wall - recorded > max(UNRECORDED_SECONDS, UNRECORDED_SHARE * wall):
        return [f"{figures}; the rest is host code or work that bypasses the device object"]
    return []
