"""The rows of a run in progress: one for each case, in the plan's order, and safe on disk."""

import json
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hetbench.measure.plan import Case
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.results.row import Row
from hetbench.results.run import Run, row_fields
from hetbench.support.errors import InputError, InputWarning
from hetbench.support.files import is_stream, write_whole

UNVERIFIABLE = "unverifiable, as the reference failed: {}"


class Ledger:
    """Any thread may record. With a `path`, that file always holds every finished row."""

    def __init__(
        self,
        workloads: Sequence[Workload],
        cases: Sequence[Case],
        environment: Mapping[str, Any],
        earlier: Sequence[Row] = (),
        path: Path | None = None,
    ) -> None:
        self.workloads = workloads
        self.cases = cases
        self.environment = environment
        self._path = path
        self._lock = threading.RLock()
        self._rows: dict[str, dict[str, Row | None]] = {
            input_key(workload.name, workload.params): dict.fromkeys(map(_case_key, cases))
            for workload in workloads
        }
        self._texts: dict[tuple[str, str], str] = {}  # so that a long run encodes each row once
        for row in earlier:
            self._place(row)

    def wanted(self, workload: Workload) -> list[Case]:
        """The cases that have no finished row."""
        with self._lock:
            rows = self._rows[input_key(workload.name, workload.params)]
            return [c for c in self.cases if not ((row := rows[_case_key(c)]) and row.finished)]

    def record(self, rows: Sequence[Row]) -> None:
        """Each takes the place of any that its case had."""
        with self._lock:
            for row in rows:
                self._place(row)
            if rows and self._path and not is_stream(self._path):  # a pipe is written once
                try:
                    self._save(self._path)
                except (OSError, InputError) as error:  # there may be room again by the end
                    message = f"the rows so far could not be saved: {_cause(error, self._path)}"
                    warnings.warn(message, InputWarning, stacklevel=1)

    def rows_of(self, workload: Workload) -> list[Row]:
        with self._lock:
            rows = self._rows[input_key(workload.name, workload.params)]
            return [row for row in rows.values() if row]

    def progress(self) -> tuple[int, int]:
        """The rows that are finished, and all."""
        finished = sum(row.finished for row in self.run().results)
        return finished, len(self.workloads) * len(self.cases)

    def run(self, *, interrupted: bool = False) -> Run:
        with self._lock:
            rows = [row for own in self._rows.values() for row in own.values() if row]
            return Run(rows, dict(self.environment), interrupted)

    def close(self, *, interrupted: bool) -> Run:
        """The run as it stands. The file gets it, and nothing that is recorded later."""
        with self._lock:
            run, path, self._path = self.run(interrupted=interrupted), self._path, None
            if path and run.results:
                try:
                    run.save_json(path)
                except (OSError, InputError) as error:
                    refusal = InputError(_cause(error, path))
                    refusal.run = run
                    raise refusal from None
            return run

    def _place(self, row: Row) -> None:
        workload = input_key(row.workload, row.params)
        rows = self._rows[workload]
        changed = {_row_key(row): row}
        # A reference that disagrees with itself condemns what other hosts or sittings verified.
        known = {key: one for key, one in (rows | changed).items() if one}
        if wrong := [r for r in known.values() if (r.variant, r.status) == (REFERENCE, "wrong")]:
            reason = UNVERIFIABLE.format(wrong[0].reason)
            changed |= {key: one.as_failed(reason) for key, one in known.items() if one.seconds}
        for key, one in changed.items():
            rows[key] = one
            self._texts.pop((workload, key), None)

    def _save(self, path: Path) -> None:
        texts = []
        for workload, rows in self._rows.items():
            for key, row in rows.items():
                if row and (workload, key) not in self._texts:
                    self._texts[workload, key] = json.dumps(row_fields(row), allow_nan=False)
                texts += [self._texts[workload, key]] if row else []
        empty = Run([], self.environment, interrupted=True)
        head, _, tail = json.dumps(empty.to_dict()).rpartition("[]")
        with write_whole(path) as stream:
            stream.write((head + "[\n" + ",\n".join(texts) + "]" + tail + "\n").encode())


def input_key(workload: str, params: Mapping[str, Any]) -> str:
    """The same for a planned workload and for its rows, also once they have been through JSON."""
    return json.dumps([workload, dict(params)], sort_keys=True, default=str)


def _cause(error: OSError | InputError, path: Path) -> str:
    return f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)


def _case_key(case: Case) -> str:
    device = case.device and case.device.name
    return json.dumps([case.variant.name, device, case.cache, case.options], sort_keys=True)


def _row_key(row: Row) -> str:
    device = row.device_class or row.device
    return json.dumps([row.variant, device, row.cache, dict(row.options)], sort_keys=True)
