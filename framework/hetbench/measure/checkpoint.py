"""The rows of a run in progress, kept on disk so that the run can be resumed."""

import json
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hetbench.measure.plan import Case
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.results.diff import Change
from hetbench.results.row import Row
from hetbench.results.run import Run, row_fields
from hetbench.support.errors import InputError, InputWarning
from hetbench.support.files import is_stream, write_whole

UNVERIFIABLE = "unverifiable, as the reference failed: {}"


class Checkpoint:
    """Thread-safe store of a run's rows: one per workload and case, in the plan's order.

    If `path` is given, that result file is rewritten whenever rows are recorded.
    """

    def __init__(
        self,
        workloads: Sequence[Workload],
        cases: Sequence[Case],
        environment: Mapping[str, Any],
        resumed_rows: Sequence[Row] = (),
        path: Path | None = None,
    ) -> None:
        self.workloads = workloads
        self.cases = cases
        self.environment = environment
        self.changes: list[Change] = []  # with `--against`
        self._path = path
        self._lock = threading.RLock()
        self._rows: dict[str, dict[str, Row | None]] = {
            workload_key(workload.name, workload.params): dict.fromkeys(map(_case_key, cases))
            for workload in workloads
        }
        self._row_json: dict[tuple[str, str], str] = {}  # so that a long run encodes each row once
        for row in resumed_rows:
            self._insert(row)

    def pending(self, workload: Workload) -> list[Case]:
        """The cases that have no finished row."""
        with self._lock:
            rows = self._rows[workload_key(workload.name, workload.params)]
            return [c for c in self.cases if not ((row := rows[_case_key(c)]) and row.finished)]

    def record(self, rows: Sequence[Row]) -> None:
        """Add the rows, each replacing any earlier row of its case, and save the file."""
        with self._lock:
            for row in rows:
                self._insert(row)
            if rows and self._path and not is_stream(self._path):  # a pipe is written only once
                try:
                    self._save(self._path)
                except (OSError, InputError) as error:  # the disk may have room again by the end
                    message = f"the rows so far could not be saved: {_cause(error, self._path)}"
                    warnings.warn(message, InputWarning, stacklevel=1)

    def rows_of(self, workload: Workload) -> list[Row]:
        with self._lock:
            rows = self._rows[workload_key(workload.name, workload.params)]
            return [row for row in rows.values() if row]

    def progress(self) -> tuple[int, int]:
        """The number of finished rows, and the number planned."""
        finished = sum(row.finished for row in self.to_run().results)
        return finished, len(self.workloads) * len(self.cases)

    def to_run(self, *, interrupted: bool = False) -> Run:
        with self._lock:
            rows = [row for own in self._rows.values() for row in own.values() if row]
            return Run(rows, dict(self.environment), interrupted, tuple(self.changes))

    def close(self, *, interrupted: bool) -> Run:
        """Save and return the run. Rows that are recorded after this do not reach the file."""
        with self._lock:
            run, path, self._path = self.to_run(interrupted=interrupted), self._path, None
            if path and run.results:
                try:
                    run.save_json(path)
                except (OSError, InputError) as error:
                    failure = InputError(_cause(error, path))
                    failure.run = run
                    raise failure from None
            return run

    def _insert(self, row: Row) -> None:
        workload = workload_key(row.workload, row.params)
        rows = self._rows[workload]
        changed = {_row_key(row): row}
        # If the reference disagrees with its own answer, no row of the workload is verified: that
        # includes rows from other hosts, and from before a resume.
        known = {key: one for key, one in (rows | changed).items() if one}
        if wrong := [r for r in known.values() if (r.variant, r.status) == (REFERENCE, "wrong")]:
            reason = UNVERIFIABLE.format(wrong[0].reason)
            changed |= {key: one.as_failed(reason) for key, one in known.items() if one.seconds}
        for key, one in changed.items():
            rows[key] = one
            self._row_json.pop((workload, key), None)

    def _save(self, path: Path) -> None:
        texts = []
        for workload, rows in self._rows.items():
            for key, row in rows.items():
                if row and (workload, key) not in self._row_json:
                    self._row_json[workload, key] = json.dumps(row_fields(row), allow_nan=False)
                texts += [self._row_json[workload, key]] if row else []
        # The encoded rows are spliced into the JSON of an empty run, whose last list is `results`.
        empty = Run([], self.environment, interrupted=True)
        head, _, tail = json.dumps(empty.to_dict()).rpartition("[]")
        with write_whole(path) as stream:
            stream.write((head + "[\n" + ",\n".join(texts) + "]" + tail + "\n").encode())


def workload_key(name: str, params: Mapping[str, Any]) -> str:
    """A key that is equal for a planned workload and for its rows, even rows read from JSON."""
    return json.dumps([name, stored_params(params)], sort_keys=True)


def stored_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """A workload's parameters as JSON values. A path, or whatever else JSON lacks, becomes text."""

    def stored(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        try:
            json.dumps(value, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            return str(value)
        return value

    return {name: stored(value) for name, value in params.items()}


def _cause(error: OSError | InputError, path: Path) -> str:
    return f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)


def _case_key(case: Case) -> str:
    device = case.device and case.device.name
    return json.dumps([case.variant.name, device, case.cache, case.options], sort_keys=True)


def _row_key(row: Row) -> str:
    """The `_case_key` of the row's case. On a cluster, a case's device is named for its class."""
    device = row.device_class or row.device
    return json.dumps([row.variant, device, row.cache, dict(row.options)], sort_keys=True)
