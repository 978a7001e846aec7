"""Measures the cases of one workload, each in a worker process."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetbench.declarations import REFERENCE, Workload
from hetbench.devices.info import DeviceInfo, cpu_info
from hetbench.errors import HetbenchError, PluginError
from hetbench.measure import reference_cache
from hetbench.measure.plan import Case
from hetbench.measure.process import VariantError, WorkerProcess
from hetbench.measure.sampling import Policy, collect, row_times
from hetbench.measure.worker import Job, describe_exception
from hetbench.problem import Problem
from hetbench.registry import LoadedPlugin
from hetbench.results.row import Row


@dataclass(frozen=True)
class Settings:
    threads: int
    timeout: float
    policy: Policy
    on_activity: Callable[[str], None]


class Comparison:
    """One prepared workload. `folder` carries its problem to the workers."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, settings: Settings, folder: Path
    ) -> None:
        self._plugin = plugin
        self._workload = workload
        self._settings = settings
        self._folder = folder
        settings.on_activity(f"{workload.name}: preparing")
        start = time.perf_counter()
        self._problem = self._call("prepare", workload=workload)
        prepare_seconds = time.perf_counter() - start
        if not isinstance(self._problem, Problem):
            raise PluginError(f"prepare returned {type(self._problem).__name__}, not Problem")
        self._problem.save(folder)
        digest = self._problem.digest()
        self._answer_file = reference_cache.entry_path(plugin.file, digest)
        self._row = functools.partial(
            Row,
            plugin=plugin.description.name,
            workload=workload.name,
            params={k: str(v) if isinstance(v, Path) else v for k, v in workload.params.items()},
            seed=workload.seed,
            items=self._problem.items,
            unit=plugin.description.unit,
            input_digest=digest,
            prepare_seconds=prepare_seconds,
        )

    def rows(self, cases: Sequence[Case]) -> Iterator[Row]:
        """A row for each case. The reference, if it is among them, comes first."""
        is_timed = cases[0].variant.name == REFERENCE
        reference = self._measure(cases[0]) if is_timed else self._reference_answer()
        failure = reference.get("reason")
        summary = None if failure else self._summary()
        for case in cases:
            outcome: dict[str, Any]
            if case.device is None:
                outcome = {"status": "skipped", "reason": case.skip_reason}
            elif case.variant.name == REFERENCE:
                outcome = reference
            elif failure:
                reason = f"unverifiable, as the reference failed: {failure}"
                outcome = {"status": "failed", "reason": reason}
            else:
                outcome = self._measure(case)
            yield self._row(summary=summary, **self._placement(case), **outcome)

    def _measure(self, case: Case) -> dict[str, Any]:
        assert case.device
        try:
            with self._worker(case.variant.name, case.device, self._threads(case)) as worker:
                start_up = worker.start()
                warm_up, samples = collect(worker.sample, self._settings.policy)
                worker.finish()
        except VariantError as error:
            return {"status": error.status, "reason": str(error)}
        return {"status": "verified", **row_times(start_up, warm_up, samples)}

    def _reference_answer(self) -> dict[str, Any]:
        """Make sure of the answer alone. Untimed, the reference may use every thread."""
        if reference_cache.is_current(self._answer_file):
            return {}
        try:
            with self._worker(REFERENCE, cpu_info(), self._settings.threads) as worker:
                worker.start()
                worker.run_once()
                worker.finish()
        except VariantError as error:
            return {"reason": str(error)}
        return {}

    def _worker(self, variant: str, device: DeviceInfo, threads: int) -> WorkerProcess:
        activity = f"{self._workload.name}: {variant} on {device.name}"
        self._settings.on_activity(activity)
        job = Job(
            origin=self._plugin.origin,
            origin_file=self._plugin.file,
            variant=variant,
            device=device,
            threads=threads,
            problem_folder=self._folder,
            answer_file=self._answer_file,
            writes=variant == REFERENCE,
        )
        heartbeat = functools.partial(self._settings.on_activity, activity)
        return WorkerProcess(job, self._settings.timeout, heartbeat)

    def _threads(self, case: Case) -> int:
        return 1 if case.variant.name == REFERENCE else self._settings.threads

    def _placement(self, case: Case) -> dict[str, Any]:
        if case.device is None:
            return {"variant": case.variant.name}
        return {
            "variant": case.variant.name,
            "device": case.device.name,
            "device_name": case.device.model,
            "device_kind": "gpu" if case.device.is_gpu else "cpu",
            "device_id": case.device.identity,
            "threads": self._threads(case),
        }

    def _summary(self) -> Any:
        answer = reference_cache.load(self._answer_file)
        return self._call("summarize", problem=self._problem, answer=answer)

    def _call(self, hook: str, **arguments: object) -> Any:
        try:
            return getattr(self._plugin.hooks, hook)(**arguments)
        except (HetbenchError, OSError):
            raise
        except Exception as error:
            name = self._plugin.description.name
            raise PluginError(f"{hook} of {name} {describe_exception(error)}") from error
