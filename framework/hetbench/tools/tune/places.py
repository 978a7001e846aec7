"""Where a search's cases are run: on this machine, or on a cluster. Both give rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from hetbench.cluster.plan import class_of
from hetbench.plugin.declarations import Workload
from hetbench.plugin.sources import versions_of
from hetbench.results.row import Row
from hetbench.session.candidate import Candidate
from hetbench.session.checkpoint import Checkpoint
from hetbench.session.plan import Case, Request
from hetbench.session.screening import MAX_LANES, Screening
from hetbench.session.session import Session, Task
from hetbench.session.trial import Rule
from hetbench.support.errors import ClusterError

if TYPE_CHECKING:
    from hetbench.cluster.hosts import Hosts

OnRow = Callable[[Row], None]


class Place(Protocol):
    """It keeps a workload prepared until `release`, and adds the code that ran to `environment`."""

    def screen(
        self,
        workload: Workload,
        cases: Iterator[Case],
        rule: Screening,
        on_row: OnRow,
        is_over: Callable[[], bool],
    ) -> None: ...

    def measure(self, workload: Workload, cases: Sequence[Case], rule: Rule) -> list[Row]:
        """A row for each case, from new processes that take turns on one device."""

    def release(self, workload: Workload) -> None: ...


class Here:
    def __init__(self, session: Session, request: Request, environment: dict[str, Any]) -> None:
        self._session, self._request, self._environment = session, request, environment
        self._task: Task | None = None
        self._files: set[Path] = set()

    def screen(
        self,
        workload: Workload,
        cases: Iterator[Case],
        rule: Screening,
        on_row: OnRow,
        is_over: Callable[[], bool],
    ) -> None:
        task = self._prepared(workload)
        task.screen(map(task.add_case, cases), rule, lambda done: on_row(self._row(done)), is_over)

    def measure(self, workload: Workload, cases: Sequence[Case], rule: Rule) -> list[Row]:
        task = self._prepared(workload)
        task.measure(candidates := list(map(task.add_case, cases)), rule, lambda *_: None)
        return list(map(self._row, candidates))

    def release(self, workload: Workload) -> None:
        if self._task:
            self._task.close()
        self._task = None

    def _prepared(self, workload: Workload) -> Task:
        request = self._request
        self._task = self._task or self._session.prepare(request.plugin, workload, request.inputs)
        return self._task

    def _row(self, candidate: Candidate) -> Row:
        # An installed package is slow to read, and the environment has the libraries' versions.
        new = candidate.files - self._files
        self._files |= new
        self._environment["files"] |= versions_of(file for file in new if not file.is_dir())
        return candidate.to_row(metric=self._request.metric)


class OnCluster:
    """Screens in rounds, in which each host with the class of device gets a batch."""

    def __init__(
        self, session: Session, request: Request, environment: dict[str, Any], hosts: "Hosts"
    ) -> None:
        from hetbench.cluster.batches import ClusterRun  # imports Dask, which is optional

        self._cluster, self._environment = ClusterRun(session, hosts, request), environment
        self.release = self._cluster.release

    def screen(
        self,
        workload: Workload,
        cases: Iterator[Case],
        rule: Screening,
        on_row: OnRow,
        is_over: Callable[[], bool],
    ) -> None:
        size = 1  # the first trial sets the limits of the others, and gets the reference's answer
        while not is_over() and (batch := list(itertools.islice(cases, size))):
            for row in self._rows(workload, batch, rule, splits=True):
                on_row(row)
            size = MAX_LANES * max(self._cluster.host_counts()[class_of(batch[0])], 1)

    def measure(self, workload: Workload, cases: Sequence[Case], rule: Rule) -> list[Row]:
        return self._rows(workload, cases, rule, splits=False)

    def _rows(
        self, workload: Workload, cases: Sequence[Case], rule: Rule, *, splits: bool
    ) -> list[Row]:
        checkpoint = Checkpoint([workload], cases, self._environment)
        self._cluster.run(checkpoint, rule, splits=splits)
        self._environment |= checkpoint.environment
        rows = checkpoint.rows_of(workload)
        if len(rows) < len(cases) or not any(row.finished for row in rows):
            raise ClusterError(next((row.reason for row in rows if row.reason), "lost its workers"))
        return rows
