"""`--resume`: reuses the rows of an interrupted run, after checking that it is the same run.

The file of `--json` is saved after each process, or less often if it is over 4 MB. Finished rows
stay as they are, wrong and failed ones too. An unfinished row keeps its processes if they ran on
the same device. All rows go into the same file or, with `--json FILE`, into that one. New rows
share no rounds with the old, so their intervals do not cover drift between the two runs.

A resume is refused, with the difference named and the file untouched, if any of these has changed:

- the workloads, parameters, variants, options or any setting but `--timeout` and `--metric`;
- the input of a workload that has rows, which is prepared again to check this;
- the source of hetbench, the plugin or an extension, or a library's version;
- any file that a variant or the reference imported, loaded or compiled, or a kernel file below the
  plugin's folder;
- on one machine, the devices or their drivers. A cluster's hosts may come and go.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from os.path import normpath, relpath
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hetbench.devices.info import device_class
from hetbench.plugin.declarations import Workload
from hetbench.plugin.sources import changed_files, hetbench_source
from hetbench.report.run import load_run
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.session.checkpoint import workload_key
from hetbench.session.plan import Case, Request
from hetbench.session.session import Session
from hetbench.support.errors import InputError
from hetbench.worker.sampling import QUICK

ADVICE = "repeat that run's command with its files, or start again without --resume"


def describe_request(
    request: Request, cases: Sequence[Case], environment: Mapping[str, Any]
) -> dict[str, Any]:
    """All that a resumed run must share with the interrupted one. Messages quote the keys.

    `--timeout` and `--metric` change no time, and a cluster's devices come and go.
    """
    variants, is_cluster = request.variants, "hosts" in environment
    sources = [hetbench_source(), *request.plugin.sources(variants)]
    devices = {f"{case.device.name} ({device_class(case.device)})" for case in cases if case.device}
    return {
        "the plugin": request.plugin.description.name,
        "the workloads": sorted(map(_workload_text, request.workloads)),
        "the variants": sorted(variant.name for variant in variants),
        "the options": sorted({f"{key}={value}" for case in cases for key, value in case.given}),
        "--seed": request.workloads[0].seed,
        "--device": sorted(request.devices),
        "--threads": request.threads,
        "--cache": sorted(request.caches or ["warm"]),
        "--verify-only": request.rule.policy is None,
        "--quick": request.rule.policy == QUICK,
        "--processes": getattr(request.rule, "processes", None),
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

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self._run, self._request = path, load_run(path), request
        self.environment = self._run.environment
        if not isinstance(self.environment.get("request"), dict):
            raise InputError(f"{path}: does not record how it was run, so it cannot be resumed")

    def reusable_rows(self, described: Mapping[str, Any], session: Session) -> list[Row]:
        """The rows to keep. Their workloads are prepared again, to check the input digests."""
        request, before, rows = self._request, self.environment["request"], self._run.results
        for name, value in described.items():
            if before.get(name) != value:
                raise self._refusal(f"it differs in {name}: {_difference(before.get(name), value)}")
        if changed := changed_files(self._files()):
            raise self._refusal(f"it differs in the source: {changed[0]} has changed")
        variants = {variant.name for variant in request.variants}
        planned = {
            workload_key(workload.name, workload.params): workload for workload in request.workloads
        }
        for number, row in enumerate(rows, 1):
            if row.variant not in variants or workload_key(row.workload, row.params) not in planned:
                raise self._refusal(f"result {number} is of another variant or workload")
        by_workload = grouped(rows, lambda row: workload_key(row.workload, row.params))
        for key, its_rows in by_workload.items():
            session.pool.report(f"{planned[key].name}: checking the input")
            digest = session.input_digest(request.plugin, planned[key])
            if any(row.input_digest != digest for row in its_rows):
                raise self._refusal(f"the input of workload {planned[key].name} has changed")
        # A missing device may be there by now.
        return [replace(row, metric=request.metric) for row in rows if row.device]

    def continued(self, environment: Mapping[str, Any]) -> dict[str, Any]:
        """The new run's environment, with the first start, every resume and all files so far."""
        old, now = self.environment, datetime.now(UTC).isoformat(timespec="seconds")
        return {
            **environment,
            "started": old.get("started"),
            "resumed": [*old.get("resumed", ()), now],
            "files": {**self._files(), **environment["files"]},
        }

    def _files(self) -> dict[str, str]:
        """The versions of the code that ran. If the plugin has moved, each file may have too."""
        files = self.environment.get("files", {})
        folder = self._request.plugin.requested.file.parent
        before = self.environment.get("plugin_folder", folder)
        moved = {normpath(folder / relpath(name, before)): files[name] for name in files}
        return {**files, **moved}

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path}: cannot be resumed, as {cause}; {ADVICE}")


def _difference(before: Any, now: Any) -> str:
    """Two values in words. For two lists, only the members that differ are shown."""
    if isinstance(before, list) and isinstance(now, list):
        gone = [value for value in before if value not in now]
        new = [value for value in now if value not in before]
        before, now = (gone, new) if gone and new else (before, now)
    return f"{_value_text(before)} then, and {_value_text(now)} now"


def _value_text(value: Any) -> str:
    if value is None or value == [] or isinstance(value, bool):
        return "given" if value else "not given"
    return f"{', '.join(map(str, value)) if isinstance(value, list) else value!s:.300}"
