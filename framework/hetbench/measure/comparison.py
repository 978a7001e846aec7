"""Measures the cases of one workload.

Each case is sampled in several fresh processes. The cases take turns in shuffled rounds, so that
drift falls on all alike. One process runs at a time, so variants need never fit in memory together.
"""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hetbench.declarations import REFERENCE, Work, Workload
from hetbench.devices.info import cpu_info
from hetbench.errors import HetbenchError, PluginError
from hetbench.measure import reference_cache
from hetbench.measure.card import CardWatch, exclusive_use
from hetbench.measure.ceilings import known_ceilings
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError, WorkerProcess
from hetbench.measure.sampling import Policy, collect, turns
from hetbench.measure.summary import Measured, row_times
from hetbench.measure.timing import Sample
from hetbench.measure.worker import Job, describe_exception
from hetbench.problem import Problem
from hetbench.registry import LoadedPlugin
from hetbench.results.row import Row


@dataclass(frozen=True)
class Settings:
    threads: int
    timeout: float
    policy: Policy
    on_activity: Callable[
        [float, str], None
    ]  # the share of the workload that is done, and what runs


@dataclass
class _Standing:
    """How far a case has come."""

    case: Case
    processes: list[Measured] = field(default_factory=list)
    seconds_spent: float = 0.0
    verdict: VariantError | None = None


class Comparison:
    """One prepared workload. `folder` carries its problem to the workers."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, settings: Settings, folder: Path
    ) -> None:
        self._plugin = plugin
        self._workload = workload
        self._settings = settings
        self._folder = folder
        self._standings: list[_Standing] = []
        self._summary: str | None = None
        self._work: Work | None = None
        self._report("preparing")
        start = time.perf_counter()
        self._problem = self._call("prepare", workload=workload)
        self._prepare_seconds = time.perf_counter() - start
        if not isinstance(self._problem, Problem):
            raise PluginError(f"prepare returned {type(self._problem).__name__}, not Problem")
        self._problem.save(folder)
        self._digest = self._problem.digest()
        self._answer_file = reference_cache.entry_path(plugin.file, self._digest)

    def measure(self, cases: Sequence[Case]) -> None:
        """The reference, if it is among the cases, comes first."""
        standings = self._standings = [_Standing(case) for case in cases]
        for standing in standings:
            if standing.case.skip_reason:
                standing.verdict = VariantError("skipped", standing.case.skip_reason)
        reference = standings[0] if cases[0].variant.name == REFERENCE else None
        if reference:
            self._take_turn(reference)
        failure = reference.verdict if reference else self._ensure_answer()
        if not failure:
            answer = reference_cache.load(self._answer_file)
            self._summary = self._call("summarize", problem=self._problem, answer=answer)
            self._work = self._call("work", problem=self._problem, answer=answer)
            for number in turns(len(standings), lambda number: self._wants_turn(standings[number])):
                self._take_turn(standings[number])
                if reference and (failure := reference.verdict):
                    break
        for standing in standings if failure else ():
            reason = f"unverifiable, as the reference failed: {failure}"
            standing.verdict = standing.verdict or VariantError("failed", reason)

    def rows(self) -> list[Row]:
        """A row for each case that has a verdict or a finished process."""
        return [self._row(one) for one in self._standings if one.verdict or one.processes]

    def _wants_turn(self, standing: _Standing) -> bool:
        if standing.verdict or not standing.processes:
            return not standing.verdict
        first = standing.processes[0]
        first_run = [*first.warm_up, *first.samples][0].total
        done, spent = len(standing.processes), standing.seconds_spent
        return self._settings.policy.wants_another_process(done, spent, first_run)

    def _take_turn(self, standing: _Standing) -> None:
        case = standing.case
        assert case.device
        writes = case.variant.name == REFERENCE and not standing.processes
        waiting = functools.partial(
            self._report, f"waiting for another run to leave {case.device.name}"
        )
        with exclusive_use(case.device, waiting):
            start = time.monotonic()
            try:
                with self._worker(case, self._threads(case), writes) as worker:
                    measured = self._sample(worker, CardWatch(case.device))
            except VariantError as error:
                standing.verdict = error
                return
        # A first process may compile, which the later ones will not.
        standing.seconds_spent += (time.monotonic() - start) * bool(standing.processes)
        standing.processes.append(measured)

    def _sample(self, worker: WorkerProcess, watch: CardWatch) -> Measured:
        def take() -> Sample:
            sample = worker.sample()
            watch.look()
            return sample

        start_up = worker.start()
        start, joules_before = time.monotonic(), watch.joules()
        warm_up, samples = collect(take, self._settings.policy)
        seconds, joules_after = time.monotonic() - start, watch.joules()
        joules = joules_after - joules_before if joules_after and joules_before else None
        peak_bytes, runs = worker.finish()
        warnings = list(watch.warnings.items())
        return Measured(start_up, warm_up, samples, peak_bytes, joules, runs, seconds, warnings)

    def _ensure_answer(self) -> VariantError | None:
        """Make sure of the answer alone. Untimed, the reference may use every thread."""
        if reference_cache.is_current(self._answer_file):
            return None
        case = Case(self._plugin.description.variant(REFERENCE), cpu_info())
        try:
            with self._worker(case, self._settings.threads, writes=True) as worker:
                worker.start()
                worker.run_once()
                worker.finish()
        except VariantError as error:
            return error
        return None

    def _worker(self, case: Case, threads: int, writes: bool) -> WorkerProcess:
        assert case.device
        heartbeat = functools.partial(self._report, f"{case.variant.name} on {case.device.label}")
        heartbeat()
        job = Job(
            origin=self._plugin.origin,
            origin_file=self._plugin.file,
            variant=case.variant.name,
            device=case.device,
            threads=threads,
            is_cold=case.cache == "cold",
            problem_folder=self._folder,
            answer_file=self._answer_file,
            writes=writes,
        )
        return WorkerProcess(job, self._settings.timeout, heartbeat)

    def _report(self, activity: str) -> None:
        most = self._settings.policy.processes
        done = [
            len(one.processes) / most if self._wants_turn(one) else 1 for one in self._standings
        ]
        self._settings.on_activity(
            sum(done) / max(len(done), 1), f"{self._workload.name}: {activity}"
        )

    def _threads(self, case: Case) -> int:
        return 1 if case.variant.name == REFERENCE else self._settings.threads

    def _row(self, standing: _Standing) -> Row:
        case, workload, fields = standing.case, self._workload, dict[str, Any]()
        if case.device:
            fields |= {
                "device": case.device.name,
                "device_name": case.device.model,
                "device_kind": "gpu" if case.device.is_gpu else "cpu",
                "device_id": case.device.identity,
                "threads": self._threads(case),
            }
        if standing.verdict:
            fields |= {"status": standing.verdict.status, "reason": str(standing.verdict)}
        else:
            fields |= {"status": "verified", **row_times(standing.processes, self._problem.items)}
        if self._work and case.device and not standing.verdict:
            rate = known_ceilings(case.device, self._threads(case)).get(self._work.ceiling)
            fields |= {"ceiling": self._work.ceiling, "work": float(self._work.amount)}
            fields |= {"ceiling_rate": rate}
        return Row(
            plugin=self._plugin.description.name,
            workload=workload.name,
            params={k: str(v) if isinstance(v, Path) else v for k, v in workload.params.items()},
            seed=workload.seed,
            items=self._problem.items,
            unit=self._plugin.description.unit,
            input_digest=self._digest,
            prepare_seconds=self._prepare_seconds,
            summary=self._summary,
            variant=case.variant.name,
            cache=case.cache,
            **fields,
        )

    def _call(self, hook: str, **arguments: object) -> Any:
        try:
            return getattr(self._plugin.hooks, hook)(**arguments)
        except (HetbenchError, OSError):
            raise
        except Exception as error:
            name = self._plugin.description.name
            raise PluginError(f"{hook} of {name} {describe_exception(error)}") from error
