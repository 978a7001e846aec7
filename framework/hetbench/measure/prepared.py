"""A prepared workload, which gives the job for a case and the row for its outcome."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hetbench.devices.info import cpu_info
from hetbench.measure import reference_cache
from hetbench.measure.ceilings import known_ceilings
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError
from hetbench.measure.summary import Measured, row_times
from hetbench.plugin.declarations import REFERENCE, Work, Workload
from hetbench.plugin.problem import Problem
from hetbench.plugin.registry import LoadedPlugin
from hetbench.results.row import Row
from hetbench.support.errors import PluginError
from hetbench.worker.main import Job


def prepare_problem(plugin: LoadedPlugin, workload: Workload) -> Problem:
    problem = plugin.owner.call("prepare", workload=workload)
    if not isinstance(problem, Problem):
        raise PluginError(f"prepare returned {type(problem).__name__}, not Problem")
    return problem


class Prepared:
    """`folder` carries the problem to the workers. `threads` is for all but a timed reference."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, threads: int, folder: Path
    ) -> None:
        self._plugin = plugin
        self._workload = workload
        self._threads = threads
        self._folder = folder
        self._summary: str | None = None
        self._work: Work | None = None
        start = time.perf_counter()
        self._problem: Problem | None = prepare_problem(plugin, workload)
        self._prepare_seconds = time.perf_counter() - start
        try:
            self.problem.save(folder)
        except (TypeError, ValueError) as error:
            raise PluginError(
                f"prepare returned a Problem that cannot be saved ({error}); give it arrays of "
                "numbers, and JSON values in params and info"
            ) from None
        self.digest = self.problem.digest()
        self._items = self.problem.items
        self.answer_file = reference_cache.entry_path(plugin.file, self.digest)

    @property
    def problem(self) -> Problem:
        return self._problem or Problem.load(self._folder)

    def unload(self) -> None:
        """Free the problem's memory. From now on it is read from the folder when it is needed."""
        self._problem = None

    def job(self, case: Case, *, writes: bool = False) -> Job:
        return self._job(case, self._threads_of(case), writes)

    def answer_job(self) -> Job:
        """The job that only computes the answer. Untimed, the reference may use every thread."""
        case = Case(self._plugin.description.variant(REFERENCE), cpu_info())
        return self._job(case, self._threads, writes=True)

    def describe_answer(self) -> None:
        """Once the reference has answered, ask the plugin for what rows say of that answer."""
        arguments = {"problem": self.problem, "answer": reference_cache.load(self.answer_file)}
        self._summary = self._plugin.owner.call("summarize", **arguments)
        self._work = self._plugin.owner.call("work", **arguments)
        for hook, value, kind in (("summarize", self._summary, str), ("work", self._work, Work)):
            if value is not None and not isinstance(value, kind):
                raise PluginError(f"{hook} returned {type(value).__name__}, not {kind.__name__}")

    def row(self, case: Case, outcome: Sequence[Measured] | VariantError) -> Row:
        workload, fields = self._workload, dict[str, Any]()
        if case.device:
            fields |= {
                "device": case.device.name,
                "device_name": case.device.model,
                "device_kind": "gpu" if case.device.is_gpu else "cpu",
                "device_id": case.device.identity,
                "threads": self._threads_of(case),
            }
        if isinstance(outcome, VariantError):
            fields |= {"status": outcome.status, "reason": str(outcome)}
        else:
            fields |= {"status": "verified", **row_times(outcome, self._items)}
            if self._work and case.device:
                rate = known_ceilings(case.device, self._threads_of(case)).get(self._work.ceiling)
                fields |= {"ceiling": self._work.ceiling, "work": float(self._work.amount)}
                fields |= {"ceiling_rate": rate}
        return Row(
            plugin=self._plugin.description.name,
            workload=workload.name,
            params={k: str(v) if isinstance(v, Path) else v for k, v in workload.params.items()},
            seed=workload.seed,
            items=self._items,
            unit=self._plugin.description.unit,
            input_digest=self.digest,
            prepare_seconds=self._prepare_seconds,
            summary=self._summary,
            variant=case.variant.name,
            provider=case.variant.provider,
            options=case.options,
            options_given=tuple(name for name, _ in case.given),
            cache=case.cache,
            **fields,
        )

    def _threads_of(self, case: Case) -> int:
        return 1 if case.variant.name == REFERENCE else self._threads

    def _job(self, case: Case, threads: int, writes: bool) -> Job:
        assert case.device
        provider = self._plugin.provider(case.variant)
        return Job(
            origin=self._plugin.origin,
            origin_file=self._plugin.file,
            variant_origin=provider.origin,
            variant_file=provider.file,
            variant=case.variant.name,
            options=case.options,
            device=case.device,
            threads=threads,
            is_cold=case.cache == "cold",
            problem_folder=self._folder,
            answer_file=self.answer_file,
            writes=writes,
        )
