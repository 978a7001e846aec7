"""`--resume`: reuses the rows of an interrupted run, after checking that it is the same run."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hetbench.devices.info import cpu_info, device_class
from hetbench.measure.checkpoint import workload_key
from hetbench.measure.plan import Case, Request, with_options
from hetbench.measure.prepared import prepare_problem
from hetbench.measure.process import Report
from hetbench.plugin.declarations import Workload
from hetbench.plugin.sources import hetbench_source
from hetbench.results.loading import load_run
from hetbench.results.row import Row
from hetbench.support.errors import InputError
from hetbench.worker.sampling import QUICK

ADVICE = "repeat that run's command with its files, or start again without --resume"


def describe_request(
    request: Request, cases: Sequence[Case], environment: Mapping[str, Any]
) -> dict[str, Any]:
    """All that a resumed run must share with the interrupted one. Messages quote the keys.

    `--timeout` and `--metric` change no time, and a cluster's devices come and go.
    """
    policy, variants, is_cluster = request.policy, request.variants, "hosts" in environment
    sources = [hetbench_source(), *request.plugin.sources(variants)]
    swept = with_options([Case(variant, cpu_info()) for variant in variants], request.options)
    given = {f"{name}={value}" for case in swept for name, value in case.given}
    devices = {f"{case.device.name} ({device_class(case.device)})" for case in cases if case.device}
    return {
        "the plugin": request.plugin.description.name,
        "the workloads": sorted(map(_workload_text, request.workloads)),
        "the variants": sorted(variant.name for variant in variants),
        "the options": sorted(given),
        "--seed": request.workloads[0].seed,
        "--device": sorted(request.devices),
        "--threads": request.threads,
        "--cache": sorted(request.caches or ["warm"]),
        "--quick": policy.max_samples == QUICK.max_samples,
        "--processes": policy.processes if policy.exact_processes else None,
        "--inputs": request.inputs,
        "--sanitize": request.sanitize,
        "--cluster": is_cluster,
        "the devices": [] if is_cluster else sorted(devices),
        "the source": sorted(source.label for source in sources),
        "the libraries": [f"{name} {number}" for name, number in environment["versions"].items()],
    }


def _workload_text(workload: Workload) -> str:
    params = (f"{name}={value}" for name, value in sorted(workload.params.items()))
    return " ".join([workload.name, *params])


class ResumedRun:
    """An interrupted run's result file. Any difference from the new run is an `InputError`."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._run = load_run(path)
        self.environment = self._run.environment
        if not isinstance(self.environment.get("request"), dict):
            raise InputError(f"{path}: does not record how it was run, so it cannot be resumed")

    def check_request(self, described: Mapping[str, Any]) -> None:
        """Compare the new run's `describe_request` with the one in the file."""
        before = self.environment["request"]
        for name, value in described.items():
            if before.get(name) != value:
                raise self._refusal(f"it differs in {name}: {_difference(before.get(name), value)}")

    def reusable_rows(self, request: Request, report: Report) -> list[Row]:
        """The rows to keep. Their workloads are prepared again, to check the input digests."""
        kept, variants = [], {variant.name for variant in request.variants}
        planned = {workload_key(workload.name, workload.params) for workload in request.workloads}
        for number, row in enumerate(self._run.results, 1):
            if row.variant not in variants or workload_key(row.workload, row.params) not in planned:
                raise self._refusal(f"result {number} is of another variant or workload")
        for workload in request.workloads:
            key = workload_key(workload.name, workload.params)
            rows = [r for r in self._run.results if workload_key(r.workload, r.params) == key]
            if rows:
                report(f"{workload.name}: checking the input")
                digest = prepare_problem(request.plugin, workload).digest()
                if any(row.input_digest != digest for row in rows):
                    raise self._refusal(f"the input of workload {workload.name} has changed")
            kept += [row for row in rows if row.device]  # a missing device may be there by now
        return [dataclasses.replace(row, metric=request.metric) for row in kept]

    def timestamps(self) -> dict[str, Any]:
        """The first start and every resume including this one, for the new run's environment."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        resumed = [*self.environment.get("resumed", ()), now]
        return {"started": self.environment.get("started"), "resumed": resumed}

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self._path}: cannot be resumed, as {cause}; {ADVICE}")


def _difference(before: Any, now: Any) -> str:
    """Two values in words. For two lists, only the members that differ are shown."""
    if isinstance(before, list) and isinstance(now, list):
        gone = [one for one in before if one not in now]
        new = [one for one in now if one not in before]
        before, now = (gone, new) if gone and new else (before, now)
    return f"{_value_text(before)} then, and {_value_text(now)} now"


def _value_text(value: Any) -> str:
    if value is None or value == [] or isinstance(value, bool):
        return "given" if value else "not given"
    return f"{', '.join(map(str, value)) if isinstance(value, list) else value!s:.300}"
