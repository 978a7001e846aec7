"""The rows of a run in progress, kept on disk so that the run can be resumed."""

import json
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.sources import versions_of
from hetbench.report.run import Run
from hetbench.results.failures import Failure, Kind
from hetbench.results.row import Row, stored_params
from hetbench.session.plan import Case
from hetbench.support.errors import InputError, InputWarning
from hetbench.support.files import write_whole

# A larger file than this is saved only so often that saving averages this many bytes per second.
SAVING_RATE = 4 << 20


class Checkpoint:
    """A run's rows: one per workload and case, in the plan's order.

    If `path` is given, that result file is rewritten whenever a row is recorded. `adapt` gives a
    case its options for one workload.
    """

    def __init__(
        self,
        workloads: Sequence[Workload],
        cases: Sequence[Case],
        environment: Mapping[str, Any],
        resumed_rows: Sequence[Row] = (),
        path: Path | None = None,
        adapt: Callable[[Case, Workload], Case] | None = None,
    ) -> None:
        self.workloads, self.cases = workloads, cases
        self.environment: dict[str, Any] = {"files": {}, **environment}
        self.rows_done = 0.0  # an unfinished row counts as a half
        self._path, self._next_save = path, 0.0
        self._cases = {
            workload_key(own.name, own.params): [adapt(c, own) if adapt else c for c in cases]
            for own in workloads
        }
        self._rows: dict[str, dict[str, Row | None]] = {
            key: dict.fromkeys(map(_case_key, own)) for key, own in self._cases.items()
        }
        self._row_json: dict[tuple[str, str], str] = {}  # so that a long run encodes each row once
        self._unverifiable: dict[str, Failure] = {}  # by workload
        self._files: set[Path] = set()
        for row in resumed_rows:
            self._insert(row)

    def pending(self, workload: Workload) -> dict[Case, Row | None]:
        """The cases that have no finished row, each with its unfinished one."""
        key = workload_key(workload.name, workload.params)
        known = {case: self._rows[key][_case_key(case)] for case in self._cases[key]}
        return {case: row for case, row in known.items() if not (row and row.finished)}

    def record(self, row: Row, files: Collection[Path] = ()) -> None:
        """Replace the earlier row of this case, and save. `files` are the code that it ran."""
        is_new = row != self._rows[workload_key(row.workload, row.params)][_row_key(row)]
        self._insert(row)
        self._files.update(files)
        # An installed package is slow to read, so that waits until the run may have to be resumed.
        self._note_versions(file for file in files if self._path or not file.is_dir())
        if not (self._path and is_new) or time.monotonic() < self._next_save:
            return
        try:
            self._save(self._path)
        except (OSError, InputError) as error:  # the disk may have room again by the end
            message = f"the rows so far could not be saved: {error}"
            warnings.warn(message, InputWarning, stacklevel=1)

    def rows_of(self, workload: Workload) -> list[Row]:
        rows = self._rows[workload_key(workload.name, workload.params)]
        return [row for row in rows.values() if row]

    def to_run(self, *, interrupted: bool) -> Run:
        rows = [row for own in self._rows.values() for row in own.values() if row]
        if not (run := Run(rows, self.environment, interrupted)).is_finished:
            self._note_versions(self._files)
        return run

    def _note_versions(self, files: Iterable[Path]) -> None:
        known = self.environment["files"]
        known |= versions_of(file for file in files if str(file) not in known)

    def _insert(self, row: Row) -> None:
        workload = workload_key(row.workload, row.params)
        rows, changed = self._rows[workload], {_row_key(row): row}
        # If the reference disagrees with its own answer, no row of the workload is verified: that
        # includes rows from other hosts, and from before a resume.
        if (row.variant, row.failure) == (REFERENCE, Kind.WRONG_ANSWER):
            wrong = Failure(Kind.WRONG_ANSWER, str(row.reason))
            self._unverifiable[workload] = wrong.for_dependants()
            changed = {key: earlier for key, earlier in rows.items() if earlier} | changed
        for key, new in changed.items():
            if new.status == "verified" and workload in self._unverifiable:
                new = new.as_failed(self._unverifiable[workload])
            self.rows_done += _share_done(new) - _share_done(rows[key])
            rows[key] = new
            self._row_json.pop((workload, key), None)

    def _save(self, path: Path) -> None:
        texts = []
        for workload, rows in self._rows.items():
            for key, row in rows.items():
                if row and (workload, key) not in self._row_json:
                    self._row_json[workload, key] = json.dumps(row.to_dict(), allow_nan=False)
                texts += [self._row_json[workload, key]] if row else []
        # The encoded rows are spliced into the JSON of an empty run, whose last list is `results`.
        empty = Run([], self.environment, interrupted=True)
        head, _, tail = json.dumps(empty.to_dict()).rpartition("[]")
        with write_whole(path) as stream:
            stream.write((head + "[\n" + ",\n".join(texts) + "]" + tail + "\n").encode())
        if (size := sum(map(len, texts))) > SAVING_RATE:
            self._next_save = time.monotonic() + size / SAVING_RATE


def workload_key(name: str, params: Mapping[str, Any]) -> str:
    """A key that is equal for a planned workload and for its rows, even rows read from JSON."""
    return json.dumps([name, stored_params(params)], sort_keys=True)


def _share_done(row: Row | None) -> float:
    return 0.0 if not row else 1.0 if row.finished else 0.5


def _case_key(case: Case) -> str:
    device = case.device and case.device.name
    return json.dumps([case.variant.name, device, case.cache, case.options], sort_keys=True)


def _row_key(row: Row) -> str:
    """The `_case_key` of the row's case. On a cluster, a case's device is named for its class."""
    device = row.device_class or row.device
    return json.dumps([row.variant, device, row.cache, dict(row.options)], sort_keys=True)
