"""One call of `tune`: it plans the studies, runs them, and saves what they find."""

import contextlib
import time
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hetbench.cluster.connection import Cluster
from hetbench.plugin.declarations import Variant, Workload
from hetbench.report import units
from hetbench.report.tuning import Tuning
from hetbench.results.row import Row, stored_params
from hetbench.results.tuning import Search, searches_in
from hetbench.session import plan
from hetbench.session.checkpoint import workload_key
from hetbench.session.plan import Case, Request
from hetbench.session.session import Session
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import InputError, InputWarning
from hetbench.tools.resume import describe_request
from hetbench.tools.running import Progress, ResultFile, open_machines, run_to_end
from hetbench.tools.tune.places import Here, OnCluster, Place
from hetbench.tools.tune.space import Space
from hetbench.tools.tune.study import Limits, Study
from hetbench.tools.winners import Winners

SAVE_EVERY_SECONDS = 1.0
SAVING_SHARE = 0.05  # of the time, at most, goes to saving a long run
HINTS = 3  # the winners of this many earlier workloads are among a search's first trials


class Tuner(contextlib.ExitStack):
    """It holds its session, and any cluster, until it is closed."""

    def __init__(
        self,
        request: Request,
        spaces: Mapping[Variant, Space],
        limits: Limits,
        file: ResultFile,
        winners: Winners | None,
        progress: Progress | None,
    ) -> None:
        super().__init__()
        self._request, self._spaces, self._limits = request, spaces, limits
        self._file, self._winners, self._progress = file, winners, progress
        self._studies: list[Study] = []
        self._current: Study | None = None
        self._status = ""
        self._environment: dict[str, Any] = {}
        self._next_save = 0.0
        self._session = self.enter_context(
            Session(
                devices=request.devices,
                threads=request.threads,
                timeout=request.timeout,
                on_activity=self._report,
            )
        )

    def run(self, cluster: "Cluster | None") -> Tuning:
        session, request = self._session, self._request
        cases, self._environment, hosts = open_machines(
            self, session, request, cluster, self._file.resumed
        )
        place: Place = Here(session, request, self._environment)
        if hosts:
            place = OnCluster(session, request, self._environment, hosts)
        self._plan(_one_per_model(plan.with_caches(cases, request.caches)), place)
        return run_to_end(partial(self._run_studies, place), self._to_run, self._end)

    def _plan(self, cases: Sequence[Case], place: Place) -> None:
        """Make the studies, each with what the resumed run has of it."""
        request, environment, resumed = self._request, self._environment, self._file.resumed
        axes = [
            f"tuning {name} in {values}"
            for space in self._spaces.values()
            for name, values in space.axes.items()
        ]
        described = describe_request(request, cases, environment)
        environment["request"] = described | {"the options": axes, "--metric": request.metric}
        rows: list[Row] = []
        earlier: list[Search] = []
        if resumed:
            rows = resumed.reusable_rows(environment["request"], self._session)
            earlier = searches_in(resumed.environment)
            environment |= resumed.continued(environment)
        counts = {variant: space.count() for variant, space in self._spaces.items()}
        for workload in request.workloads:
            for case in (case for case in cases if workload.is_for(case.variant.name)):
                new = self._new_search(case, workload, counts[case.variant])
                search = next((old for old in earlier if _key(old) == _key(new)), new)
                space, limits = self._spaces[case.variant], self._limits
                study = Study(search, case, workload, space, place, limits, self._on_change)
                study.rows = [row for row in rows if _row_key(row) == _key(search)]
                self._studies.append(study)
        if not self._studies:
            raise InputError("none of these workloads is for a variant that has options to tune")

    def _new_search(self, case: Case, workload: Workload, combinations: int | None) -> Search:
        assert case.device
        return Search(
            plugin=self._request.plugin.description.name,
            variant=case.variant.name,
            device=case.device.model,
            workload=workload.name,
            params=stored_params(workload.params),
            input_digest="",
            metric=self._request.metric,
            defaults=case.variant.defaults,
            searched=self._spaces[case.variant].searched,
            combinations=combinations,
        )

    def _run_studies(self, place: Place) -> None:
        for workload in self._request.workloads:
            for study in self._studies:
                if study.workload is workload:
                    self._run_study(study)
            place.release(workload)

    def _run_study(self, study: Study) -> None:
        self._current, winners = study, self._winners
        self._on_change()
        alike = (other.search for other in self._studies if other.case == study.case)
        hints = [search.winner.options for search in alike if search.winner][-HINTS:]
        stored = winners.nearest(study.case, study.workload) if winners else None
        with cache_session():
            study.run([stored, *hints] if stored else hints)
        if winners:
            winners.update(study.search, study.workload)

    def _on_change(self) -> None:
        assert self._current
        search = self._current.search
        self._status = f"{search.workload}, {search.variant}: {len(search.trials):,} tried"
        verified = (trial for trial in search.trials if trial.time)
        if best := min(verified, key=lambda trial: trial.time or 0, default=None):
            self._status += f", best {units.duration(best.time)} with {search.label(best)}"
        if self._current.is_in_final:
            self._status += "; measuring the finalists"
        self._report("")
        if self._file.checkpoint and search.trials:
            self._save_if_due(self._file.checkpoint)

    def _save_if_due(self, draft: Path) -> None:
        if (start := time.monotonic()) >= self._next_save:
            try:
                self._to_run(interrupted=True).save_json(draft)
            except (OSError, InputError) as error:  # the disk may have room again by the end
                message = f"the trials so far could not be saved: {error}"
                warnings.warn(message, InputWarning, stacklevel=1)
            seconds = time.monotonic() - start
            self._next_save = start + max(SAVE_EVERY_SECONDS, seconds / SAVING_SHARE)

    def _end(self, run: Tuning) -> None:
        if run.searches:
            self._file.save(run)

    def _report(self, activity: str) -> None:
        study = self._current
        if self._progress:
            done = self._studies.index(study) + study.share_done if study else 0
            self._progress(done, len(self._studies) or 1, self._status or activity)

    def _to_run(self, *, interrupted: bool) -> Tuning:
        searches = [study.search for study in self._studies if study.search.trials]
        environment = self._environment | {"tuning": msgspec.to_builtins(searches)}
        rows = [row for study in self._studies for row in study.rows]
        return Tuning(rows, environment, interrupted)


def _one_per_model(cases: Sequence[Case]) -> list[Case]:
    """Winners are kept by a device's model, so only the first of several like devices is used."""
    firsts: dict[tuple[str, str], Case] = {}
    for case in cases:
        if case.device:
            firsts.setdefault((case.variant.name, case.device.model), case)
    skipped = [
        f"{case.variant.name} has no device: {case.skip_reason}"
        for case in cases
        if not case.device
    ]
    if not firsts:
        raise InputError("; ".join(skipped) or "--device names none for a variant that has options")
    for message in skipped:
        warnings.warn(message, InputWarning, stacklevel=1)
    return list(firsts.values())


def _key(search: Search) -> tuple[str, str | None, str]:
    return search.variant, search.device, workload_key(search.workload, search.params)


def _row_key(row: Row) -> tuple[str, str | None, str]:
    return row.variant, row.device_name, workload_key(row.workload, row.params)
